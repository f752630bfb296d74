"""Quantises real models with Tenspeed and with ONNX Runtime, and prints a Markdown table. Fails if ours are worse."""

import argparse
import contextlib
import logging
import sys
from pathlib import Path

from bench.accuracy.comparisons import COMPARISONS, Setting
from bench.models import DEFAULT_FOLDER


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"of {', '.join(COMPARISONS)}; all by default")
    parser.add_argument("--engine", choices=["onnxruntime", "tenspeed"], default="onnxruntime", help="runs the models")
    parser.add_argument("--threads", type=int, default=0, metavar="N")
    parser.add_argument("--models", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="missing ones are exported")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in COMPARISONS]:
        parser.error(f"the models are {', '.join(COMPARISONS)}; got {', '.join(unknown)}")
    arguments.models.mkdir(parents=True, exist_ok=True)
    setting = Setting(arguments.models, arguments.engine, arguments.threads)

    print("| Model | Arguments | Measure | Tenspeed's | ONNX Runtime's |\n|---|---|---|--:|--:|")
    table, worse = sys.stdout, []
    # ONNX Runtime's quantiser both logs and prints.
    logging.disable(logging.WARNING)
    with contextlib.redirect_stdout(sys.stderr):
        for name in arguments.names or COMPARISONS:
            for row in COMPARISONS[name](setting):
                figures = f"{row.ours:.5g} | {row.theirs:.5g}"
                print(f"| {name} | {row.arguments} | {row.measure} | {figures} |", file=table, flush=True)
                if not row.is_no_worse:
                    worse.append(f"{name} ({row.arguments})")
    if worse:
        sys.exit(f"Tenspeed's result is worse for {', '.join(worse)}.")


if __name__ == "__main__":
    main()
