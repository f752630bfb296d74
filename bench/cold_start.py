"""Times a fresh process from importing the engine to its first answer, and prints a Markdown table.

The engines take turns, and each turn is compared only with those next to it. The model is in the page cache. NumPy is
imported before the clock starts, as the inputs need it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from bench.models import DEFAULT_FOLDER, NAMES, make_feed, model_path

# It imports nothing that the engines might need, and getrusage would count the parent's memory.
PROCESS = """
import sys, time
import numpy
engine_name, path, threads, folder, *names = sys.argv[1:]
feed = {name: numpy.load(f"{folder}/{name}.npy") for name in names}
start = time.perf_counter()
engine = __import__(engine_name)
imported = time.perf_counter()
options = engine.SessionOptions()
options.intra_op_num_threads = int(threads)
session = engine.InferenceSession(path, options, providers=["CPUExecutionProvider"])
loaded = time.perf_counter()
outputs = session.run(None, feed)
end = time.perf_counter()
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
numpy.save(f"{folder}/output.npy", outputs[0])
print([imported - start, loaded - imported, end - loaded, peak / 1024])
"""

TOLERANCE = 1e-4


@dataclass
class Start:
    importing: float
    loading: float
    running: float
    peak_mebibytes: float

    @property
    def seconds(self) -> float:
        return self.importing + self.loading + self.running


def measure(path: Path, threads: int, turns: int, folder: Path) -> dict[str, list[Start]]:
    peer = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feed = make_feed(peer)
    expected = peer.run(None, feed)[0]
    del peer
    for name, value in feed.items():
        np.save(folder / f"{name}.npy", value)

    def start(engine: str, cache: str) -> Start:
        command = [sys.executable, "-c", PROCESS, engine, str(path), str(threads), str(folder), *feed]
        # NumPy's own threads spin for a while after it is imported. An installed package has its bytecode.
        changes = {"TENSPEED_CACHE_DIR": cache, "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
        figures = json.loads(subprocess.check_output(command, env=os.environ | changes))
        if not np.linalg.norm(np.load(folder / "output.npy") - expected) <= TOLERANCE * np.linalg.norm(expected):
            sys.exit(f"{engine} gave a wrong answer for {path}.")
        return Start(*figures)

    cache = str(folder / "cache")
    contestants = {
        "ONNX Runtime": ("onnxruntime", ""),
        "Tenspeed": ("tenspeed", ""),
        "Tenspeed, cached": ("tenspeed", cache),
    }
    starts: dict[str, list[Start]] = {name: [] for name in contestants}
    starts["Tenspeed, filling the cache"] = [start("tenspeed", cache)]
    for _ in range(turns):
        for name, contestant in contestants.items():
            starts[name].append(start(*contestant))
    return starts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cold_start", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", default=["resnet50", "minilm", "bert"])
    parser.add_argument("--models", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="missing ones are exported")
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="0, the default, leaves it to each engine")
    parser.add_argument("--turns", type=int, default=9, metavar="N")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"the models are {', '.join(NAMES)}; got {', '.join(unknown)}")
    if arguments.turns < 1 or arguments.threads < 0:
        parser.error("--turns must be at least 1, and --threads at least 0")

    print("| Model | Engine | Import, ms | Load, ms | Run, ms | Total, ms | Speed-up | Peak, MiB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.names:
        path = model_path(name, arguments.models)
        # Beside the models, since /tmp may be a file system in memory.
        with tempfile.TemporaryDirectory(dir=arguments.models) as folder:
            starts = measure(path, arguments.threads, arguments.turns, Path(folder))
        for engine, turns in starts.items():
            phases = [(turn.importing, turn.loading, turn.running, turn.seconds) for turn in turns]
            times = " | ".join(f"{1e3 * seconds:.0f}" for seconds in np.median(phases, axis=0))
            pairs = zip(starts["ONNX Runtime"], turns, strict=False)
            speedup = statistics.median(theirs.seconds / ours.seconds for theirs, ours in pairs)
            peak = max(turn.peak_mebibytes for turn in turns)
            print(f"| {name} | {engine} | {times} | {speedup:.2f}x | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
