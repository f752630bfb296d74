"""Times libraries written for ONNX Runtime on both engines, and prints a Markdown table."""

import argparse
import sys
from pathlib import Path

from bench.clients.compare import compare, largest_error
from bench.clients.programs import PROGRAMS
from bench.models import DEFAULT_FOLDER


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.clients", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROGRAM", default=list(PROGRAMS), help=f"of {', '.join(PROGRAMS)}")
    parser.add_argument("--models", type=Path, default=DEFAULT_FOLDER / "clients", metavar="DIR")
    parser.add_argument("--turns", type=int, default=11, metavar="N", help="for each engine")
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="by default, what each client chooses")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in PROGRAMS]:
        parser.error(f"the programs are {', '.join(PROGRAMS)}; got {', '.join(unknown)}")
    if arguments.turns < 1 or arguments.threads < 0:
        parser.error("--turns must be at least 1, and --threads at least 0")
    folder = arguments.models.resolve()
    print("| Program | Tenspeed, ms | ONNX Runtime, ms | Speed-up | Relative error |")
    print("|---|--:|--:|--:|--:|")
    for name in arguments.names:
        ours, theirs = compare(Path(sys.executable), name, folder, arguments.turns, arguments.threads)
        times = f"{1e3 * ours.seconds:.0f} | {1e3 * theirs.seconds:.0f} | {theirs.seconds / ours.seconds:.2f}x"
        print(f"| {name} | {times} | {largest_error(ours, theirs):.0e} |", flush=True)


if __name__ == "__main__":
    main()
