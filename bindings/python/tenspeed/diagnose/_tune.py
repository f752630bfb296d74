"""The answer to "what should I set?"."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from tenspeed._native import tune as native
from tenspeed._options import SessionOptions, encode_path
from tenspeed._providers import Providers
from tenspeed.diagnose._common import Inputs, Model, Progress, Shapes, by_name, describe_subject


def tune(
    model: Model,
    output: str | os.PathLike[str] | None = None,
    *,
    goal: Literal["latency", "throughput", "memory"] = "latency",
    seconds: float = 60,
    max_error: float | None = None,
    samples: Iterable[Inputs] = (),
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    sess_options: SessionOptions | None = None,
    providers: Providers | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Searches for the best settings, and writes them to `output`, or beside the model, for `Settings.from_path`.

    Lower precision is tried only with `max_error`, which needs real `samples`. The result is the command's JSON.
    """
    if isinstance(samples, Mapping):
        raise TypeError("samples must be a list of feeds, got one dict")
    answer = native.run(
        describe_subject(model, inputs, shapes, sess_options, providers, progress),
        goal,
        float(seconds),
        None if max_error is None else float(max_error),
        (by_name("a sample", sample) for sample in samples),
        bool(inputs or shapes),
        encode_path(output or ""),
    )
    return dict(json.loads(answer))
