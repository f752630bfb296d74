"""Races Tenspeed against ONNX Runtime, and prints a Markdown table. Fails if their outputs differ."""

import argparse
import sys
from pathlib import Path

from bench.models import DEFAULT_FOLDER, NAMES, OTHER_NAMES, SIZES, model_path
from bench.race import Course, race

TOLERANCES = {"fp32": 1e-4, "bf16": 2e-2}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", default=NAMES, help=f"of {', '.join(NAMES + OTHER_NAMES)}")
    parser.add_argument("--others", action="store_true", help="all the models from convnext_tiny on")
    parser.add_argument("--batch", type=int, default=SIZES["batch"], metavar="N")
    parser.add_argument("--tokens", type=int, default=SIZES["seq"], metavar="N")
    parser.add_argument("--precision", choices=TOLERANCES, default="fp32", help="Tenspeed's; the peer stays in fp32")
    parser.add_argument("--models", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="missing ones are exported")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--turns", type=int, default=21, metavar="N", help="for each engine, model and thread count")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES + OTHER_NAMES]:
        parser.error(f"the models are {', '.join(NAMES + OTHER_NAMES)}; got {', '.join(unknown)}")
    if min(arguments.turns, arguments.batch, arguments.tokens, *arguments.threads) < 1:
        parser.error("--threads, --turns, --batch and --tokens must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    paths = [model_path(name, arguments.models) for name in (OTHER_NAMES if arguments.others else arguments.names)]
    tolerance = TOLERANCES[arguments.precision]
    sizes = {"batch": arguments.batch, "seq": arguments.tokens}
    print("| Model | Threads | Tenspeed, ms | ONNX Runtime, ms | Speed-up | Relative error |")
    print("|---|--:|--:|--:|--:|--:|")
    wrong = []
    for path in paths:
        for threads in arguments.threads:
            result = race(Course(path, threads, sizes, arguments.precision), arguments.turns)
            print(f"| {path.stem} | {threads} | {result.cells} | {result.error:.0e} |", flush=True)
            if not result.error <= tolerance:
                wrong.append(f"{path.stem} (threads: {threads})")
    if wrong:
        sys.exit(f"The error is over {tolerance} for {', '.join(wrong)}.")


if __name__ == "__main__":
    main()
