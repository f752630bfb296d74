"""Races both engines on a 4-bit language model, and reports the bandwidth and memory that decoding takes."""

import argparse
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.llama import LLAMAS, llama_path, make_llama_feed
from bench.models import DEFAULT_FOLDER, in_fresh_process
from bench.race import Course, race

PHASES = {"decode": {"seq": 1, "past": 128}, "prompt": {"seq": 128, "past": 0}}
# Both engines round the activations to 8 bits, each in its own way.
TOLERANCE = 0.1


def read_bandwidth(threads: int) -> float:
    """The most bytes a second at which NumPy scans 1 GiB."""
    parts = np.array_split(np.ones(2**28, np.int32), threads)
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(9):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            times.append(time.perf_counter() - start)
    return 2**30 / min(times)


def peak_while_decoding(path: Path, threads: int) -> int:
    """Resident bytes, with Python's own."""
    import tenspeed

    options = tenspeed.SessionOptions()
    options.intra_op_num_threads = threads
    session = tenspeed.InferenceSession(path, options)
    session.run(None, make_llama_feed(session, **PHASES["decode"]))
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.decoder", description=__doc__)
    parser.add_argument("name", nargs="?", choices=LLAMAS, default="llama_1b")
    parser.add_argument("--models", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="a missing one is written")
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=list(PHASES))
    parser.add_argument("--threads", type=int, default=2, metavar="N")
    parser.add_argument("--turns", type=int, default=11, metavar="N")
    arguments = parser.parse_args()
    if min(arguments.turns, arguments.threads) < 1:
        parser.error("--threads and --turns must be at least 1")
    llama, path = LLAMAS[arguments.name], in_fresh_process(llama_path, arguments.name, arguments.models)
    file_bytes = Path(f"{path}.data").stat().st_size
    peak = in_fresh_process(peak_while_decoding, path, arguments.threads)

    print("| Phase | Tenspeed, ms | ONNX Runtime, ms | Speed-up | Relative error |")
    print("|---|--:|--:|--:|--:|")
    results = {}
    for phase in arguments.phases:
        course = Course(path, arguments.threads, PHASES[phase], make_feed=make_llama_feed)
        result = results[phase] = race(course, arguments.turns)
        print(f"| {phase} | {result.cells} | {result.error:.0e} |", flush=True)
    print(f"\nThe files have {file_bytes / 1e9:.2f} GB, and decoding peaks at {peak / 1e9:.2f} GB of memory.")
    if "decode" in results:
        # A token reads all weights but the embedding.
        rate = (file_bytes - 4 * llama.vocabulary * llama.width) / results["decode"].tenspeed_seconds
        bandwidth = read_bandwidth(arguments.threads)
        print(f"It reads {rate / 1e9:.1f} GB/s, which is {rate / bandwidth:.0%} of a plain scan's rate.")
    if wrong := [phase for phase, result in results.items() if not result.error <= TOLERANCE]:
        sys.exit(f"The error is over {TOLERANCE} for {', '.join(wrong)}.")


if __name__ == "__main__":
    main()
