"""Times two engines fairly on a machine whose speed drifts.

Each engine lives in a process of its own, which is suspended between its turns so that spinning threads take nothing
from the other. Turns are short and alternate, and each is compared only with the one next to it.
"""

import importlib
import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.models import Feed, make_feed

TURN_SECONDS = 0.08


@dataclass
class Course:
    path: Path
    threads: int
    sizes: dict[str, int] = field(default_factory=dict)
    precision: str = "fp32"
    make_feed: Callable[..., Feed] = make_feed


@dataclass
class Turn:
    seconds: float
    """The median of its runs."""
    output: NDArray[Any] | None


@dataclass
class Result:
    tenspeed_seconds: float
    ort_seconds: float
    speedup: float
    tenspeed_output: NDArray[Any]
    ort_output: NDArray[Any]

    @property
    def error(self) -> float:
        return distance(self.tenspeed_output, self.ort_output)

    @property
    def cells(self) -> str:
        return f"{1e3 * self.tenspeed_seconds:.3g} | {1e3 * self.ort_seconds:.3g} | {self.speedup:.2f}x"


def distance(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """Relative, in the L2 norm."""
    if actual.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def _take_turn(session: Any, feed: Feed, wants_output: bool) -> Turn:
    samples = []
    deadline = time.perf_counter() + TURN_SECONDS
    while True:
        start = time.perf_counter()
        outputs = session.run(None, feed)
        stop = time.perf_counter()
        samples.append(stop - start)
        if stop > deadline:
            return Turn(statistics.median(samples), outputs[0] if wants_output else None)


def _work(connection: Connection, engine_name: str, course: Course) -> None:
    engine = importlib.import_module(engine_name)
    options = engine.SessionOptions()
    options.intra_op_num_threads = course.threads
    options.add_session_config_entry("tenspeed.precision", course.precision)
    session = engine.InferenceSession(course.path, options, providers=["CPUExecutionProvider"])
    feed = course.make_feed(session, **course.sizes)
    while True:
        connection.send(_take_turn(session, feed, wants_output=connection.recv()))


@contextmanager
def _contestant(engine_name: str, course: Course) -> Iterator[Callable[[bool], Turn]]:
    near_end, far_end = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_work, args=(far_end, engine_name, course))

    def take_turn(wants_output: bool) -> Turn:
        assert process.pid is not None
        try:
            os.kill(process.pid, signal.SIGCONT)
            near_end.send(wants_output)
            turn: Turn = near_end.recv()
        except (EOFError, OSError):
            raise RuntimeError(f"{engine_name} failed on {course.path}") from None
        os.kill(process.pid, signal.SIGSTOP)
        return turn

    process.start()
    far_end.close()
    try:
        yield take_turn
    finally:
        process.kill()
        process.join()


def race(course: Course, turns: int) -> Result:
    with _contestant("tenspeed", course) as ours, _contestant("onnxruntime", course) as theirs:
        # These first turns also warm the engines up.
        actual, expected = np.asarray(ours(True).output, np.float64), np.asarray(theirs(True).output, np.float64)
        pairs = [(ours(False).seconds, theirs(False).seconds) for _ in range(turns)]
    return Result(
        tenspeed_seconds=statistics.median(mine for mine, _ in pairs),
        ort_seconds=statistics.median(other for _, other in pairs),
        speedup=statistics.median(other / mine for mine, other in pairs),
        tenspeed_output=actual,
        ort_output=expected,
    )
