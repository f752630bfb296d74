"""Runs one program on both engines, each in a process of its own."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_LAUNCHERS = {"tenspeed": ["-m", "tenspeed.alias"], "onnxruntime": []}


@dataclass
class Outcome:
    results: dict[str, Any]
    seconds: float


@contextlib.contextmanager
def _worker(python: Path, engine: str, name: str, *arguments: object) -> Iterator[Callable[[], float]]:
    command = [str(python), *_LAUNCHERS[engine], "-m", "bench.clients.worker", name, *map(str, arguments)]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    pipe, root = subprocess.PIPE, Path(__file__).parents[2]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, 1, None, pipe, pipe, log, cwd=root, env=environment, text=True) as process,
    ):

        def answer() -> str:
            assert process.stdout is not None
            if not (line := process.stdout.readline()):
                log.seek(0)
                raise RuntimeError(f"{name} failed on {engine}:\n{log.read()}")
            return str(line.strip())

        def take_turn() -> float:
            time.sleep(0.3)  # the other's threads may still be spinning
            print(file=process.stdin)
            return float(answer())

        if (used := answer()) != engine:
            raise RuntimeError(f"{name} should have run on {engine}, but ran on {used}")
        yield take_turn


def compare(python: Path, name: str, folder: Path, turns: int, threads: int = 0) -> tuple[Outcome, Outcome]:
    """Tenspeed's outcome, and ONNX Runtime's. Tenspeed goes first, so the export runs on it too."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {engine: folder / f"{name}.{engine}.npz" for engine in _LAUNCHERS}
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(_worker(python, engine, name, folder, path, threads)) for engine, path in paths.items()
        ]
        times = [[take_turn() for take_turn in workers] for _ in range(turns)]
    ours, theirs = (
        Outcome(dict(np.load(path)), statistics.median(seconds))
        for path, seconds in zip(paths.values(), zip(*times, strict=True), strict=True)
    )
    return ours, theirs


def largest_error(ours: Outcome, theirs: Outcome) -> float:
    """Relative, in the L2 norm. It is infinite if a shape, token, label or text differs."""
    errors = [0.0]
    for key, expected in theirs.results.items():
        actual = ours.results[key]
        if expected.dtype.kind == "f" and actual.shape == expected.shape:
            errors.append(float(np.linalg.norm(actual - expected) / np.linalg.norm(expected)))
        elif not np.array_equal(actual, expected):
            errors.append(np.inf)
    return float(np.max(errors))
