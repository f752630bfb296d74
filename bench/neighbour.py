"""Measures how each engine shares two cores and holds memory, and prints Markdown tables.

Every figure comes from a fresh process that is confined to two cores, and the engines take turns.
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench.models import DEFAULT_FOLDER, NAMES, Feed, in_fresh_process, make_feed, model_path

ENGINES = {"Tenspeed": "tenspeed", "ONNX Runtime": "onnxruntime"}


def open_session(engine_name: str, path: Path) -> Any:
    engine = importlib.import_module(engine_name)
    options = engine.SessionOptions()
    options.intra_op_num_threads = 2
    return engine.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def latencies(session: Any, feed: Feed, seconds: float) -> list[float]:
    times = [time.perf_counter()]
    while times[-1] < times[0] + seconds:
        session.run(None, feed)
        times.append(time.perf_counter())
    return list(np.diff(times))


def sharing(engine_name: str, path: Path, seconds: float) -> list[float]:
    """The runs a second of two callers, and the mean latency in ms of one, alone and beside a busy process."""
    session = open_session(engine_name, path)
    feed = make_feed(session)
    with ThreadPoolExecutor(2) as callers:
        list(callers.map(lambda _: latencies(session, feed, seconds / 4), range(2)))
        both = list(callers.map(lambda _: latencies(session, feed, seconds), range(2)))
    alone = latencies(session, feed, seconds)
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
    ) as busy:
        try:
            assert busy.stdout is not None
            busy.stdout.readline()
            beside = latencies(session, feed, seconds)
        finally:
            busy.kill()
    return [sum(1 / statistics.mean(one) for one in both), 1e3 * statistics.mean(alone), 1e3 * statistics.mean(beside)]


def resident_mebibytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def write_pooled_convolution(path: Path) -> None:
    """A small network that takes images of any size, so that 10,000 of them are quick."""
    import onnx
    import onnx.parser

    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        pooled (float[1,3,height,width] images) => (float[1,1000] y) {
            a = Conv<pads=[1,1,1,1]>(images, w0)  b = Relu(a)  c = Conv<strides=[2,2], pads=[1,1,1,1]>(b, w1)
            d = GlobalAveragePool(c)  e = Flatten(d)  f = MatMul(e, w2)  y = MatMul(f, w3)
        }""")
    rng = np.random.default_rng(0)
    for i, shape in enumerate([(16, 3, 3, 3), (16, 16, 3, 3), (16, 512), (512, 1000)]):
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.standard_normal(shape, np.float32), f"w{i}"))
    onnx.save(model, path)


def growth(engine_name: str, path: Path) -> list[float]:
    """Resident MiB above the start: after 100, 1,000 and 10,000 different shapes, and after closing."""
    importlib.import_module(engine_name)
    image, order = np.ones((1, 3, 132, 132), np.float32), np.random.default_rng(0).permutation(10_000)
    start, figures = resident_mebibytes(), []
    session = open_session(engine_name, path)
    for count, index in enumerate(order, 1):
        session.run(None, {"images": image[..., : 32 + index // 100, : 32 + index % 100]})
        if count in (100, 1000, 10_000):
            figures.append(resident_mebibytes() - start)
    del session
    return [*figures, resident_mebibytes() - start]


def closing(engine_name: str, path: Path) -> list[float]:
    """Resident MiB above the start: after a run, and after closing."""
    importlib.import_module(engine_name)
    start = resident_mebibytes()
    session = open_session(engine_name, path)
    session.run(None, make_feed(session))
    running = resident_mebibytes() - start
    del session
    return [running, resident_mebibytes() - start]


def print_row(*cells: str | float) -> None:
    print("|", " | ".join(cell if isinstance(cell, str) else f"{cell:.1f}" for cell in cells), "|", flush=True)


def print_heading(*titles: str) -> None:
    print()
    print_row("Model", "Engine", *titles)
    print("|---|---|" + "--:|" * len(titles))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.neighbour", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", default=["resnet50", "mobilenetv3", "minilm"])
    parser.add_argument("--models", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="missing ones are exported")
    parser.add_argument("--seconds", type=float, default=1, metavar="S", help="of each measurement")
    parser.add_argument("--turns", type=int, default=3, metavar="N")
    parser.add_argument("--only", choices=["cores", "memory"])
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"the models are {', '.join(NAMES)}; got {', '.join(unknown)}")
    if arguments.turns < 1 or not arguments.seconds > 0:
        parser.error("--turns must be at least 1, and --seconds above 0")
    paths = [model_path(name, arguments.models) for name in arguments.names]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

    if arguments.only != "memory":
        print_heading("Two callers, runs/s", "Alone, ms", "Beside a busy process, ms", "Slowed by")
        for path in paths:
            turns = [
                [in_fresh_process(sharing, engine, path, arguments.seconds) for engine in ENGINES.values()]
                for _ in range(arguments.turns)
            ]
            for title, (rate, alone, beside) in zip(ENGINES, np.median(turns, axis=0), strict=True):
                print_row(path.stem, title, rate, alone, beside, f"{beside / alone:.2f}x")
    if arguments.only != "cores":
        print_heading("After a run, MiB", "Closed, MiB")
        for path in paths:
            for title, engine in ENGINES.items():
                print_row(path.stem, title, *in_fresh_process(closing, engine, path))
        print_heading("100 shapes, MiB", "1,000", "10,000", "Closed")
        with tempfile.TemporaryDirectory() as folder:
            write_pooled_convolution(path := Path(folder) / "small.onnx")
            for title, engine in ENGINES.items():
                print_row(path.stem, title, *in_fresh_process(growth, engine, path))


if __name__ == "__main__":
    main()
