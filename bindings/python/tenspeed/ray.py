"""Batch inference with Ray Data: `dataset.map_batches(Predictor, fn_constructor_args=["model.onnx"], ...)`."""

import contextlib
import copy
import fcntl
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tenspeed import InferenceSession, SessionOptions
from tenspeed._providers import Providers

__all__ = ["Predictor"]

_CACHE_ENTRY = "tenspeed.cache_dir"


class Predictor:
    """One session for each actor. A batch's columns that feed the model give way to its outputs; the others stay."""

    def __init__(
        self,
        model: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        output_names: Sequence[str] | None = None,
    ) -> None:
        """`columns` names the column of each input whose own name is not that."""
        options = copy.copy(sess_options) if sess_options is not None else SessionOptions()
        options.intra_op_num_threads = options.intra_op_num_threads or _cpus_of_actor()
        folder = options._config.setdefault(_CACHE_ENTRY, os.environ.get("TENSPEED_CACHE_DIR", "~/.cache/tenspeed"))
        with _one_at_a_time(os.path.expanduser(folder)):
            self.session = InferenceSession(model, options, providers)
            # The session that writes an entry keeps weights of its own.
            if self.session.report()["cache"]["status"] == "miss":
                del self.session
                self.session = InferenceSession(model, options, providers)

        self._columns = {port.name: port.name for port in self.session.get_inputs()} | dict(columns or {})
        self._output_names = list(output_names or (port.name for port in self.session.get_outputs()))

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if missing := [column for column in self._columns.values() if column not in batch]:
            raise ValueError(f"the model needs the columns {missing}, got {list(batch)}")
        feed = {name: _dense(batch[column], column) for name, column in self._columns.items()}
        outputs = dict(zip(self._output_names, self.session.run(self._output_names, feed), strict=True))
        rows = len(batch[next(iter(batch))])
        for name, output in outputs.items():
            shape = output.shape if isinstance(output, np.ndarray) else (len(output),)
            if shape[:1] != (rows,):
                raise ValueError(f"output {name!r} must have the batch's {rows} rows, got the shape {list(shape)}")
        return {column: batch[column] for column in batch if column not in self._columns.values()} | outputs


def _cpus_of_actor() -> int:
    """Outside an actor it is 0, which means all."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized() or ray.get_runtime_context().get_actor_id() is None:
        return 0
    return max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))


@contextlib.contextmanager
def _one_at_a_time(folder: str) -> Iterator[None]:
    """Actors start together, and each would otherwise write an entry of its own. A death releases the lock."""
    with contextlib.ExitStack() as stack:
        # Without a usable cache there is nothing to share, and the session's report says why.
        with contextlib.suppress(OSError):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _dense(values: Any, column: str) -> Any:
    """Ray gives a column of lists as an array of arrays."""
    values = np.asarray(values)
    if values.dtype != object or values.ndim != 1 or not values.size or not isinstance(values[0], np.ndarray):
        return values
    rows = [_dense(row, column) for row in values]
    if len(shapes := {row.shape for row in rows}) > 1:
        raise ValueError(f"the rows of column {column!r} must have one shape, got {sorted(shapes)[:4]}")
    return np.stack(rows)
