"""The arguments that check, explain and tune share."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tenspeed._options import SessionOptions, encode_path, native_settings
from tenspeed._providers import Providers, read_choices

Model: TypeAlias = str | bytes | os.PathLike[str]
Inputs: TypeAlias = Mapping[str, Any]
Shapes: TypeAlias = Mapping[str, Sequence[int]]
Progress: TypeAlias = Callable[[str, int, int], object]
"""Hears the task's name, how much of it is done, and how much there is. What it raises ends the work."""


def describe_subject(
    model: Model,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    sess_options: SessionOptions | None = None,
    providers: Providers | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """The arguments, checked, as the native module reads them."""
    if not isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"the model must be a path or bytes, got {type(model).__name__}")
    if not isinstance(sess_options, SessionOptions | None):
        raise TypeError(f"sess_options must be a SessionOptions, got {type(sess_options).__name__}")
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function, got {type(progress).__name__}")
    options = sess_options or SessionOptions()
    return {
        "model": encode_path(model) if isinstance(model, str | os.PathLike) else bytes(model),
        "is_path": isinstance(model, str | os.PathLike),
        "settings": native_settings(options, read_choices(providers, None) or options._providers),
        "inputs": by_name("inputs", inputs),
        "shapes": {name: _read_shape(name, shape) for name, shape in by_name("shapes", shapes).items()},
        "progress": progress,
    }


def by_name(argument: str, mapping: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(mapping, Mapping | None):
        raise TypeError(f"{argument} must be a dict whose keys are names, got {type(mapping).__name__}")
    return dict(mapping or {})


def _read_shape(name: str, shape: Sequence[int]) -> list[int]:
    try:
        sizes = [operator.index(size) for size in shape]
    except TypeError:
        raise TypeError(f"the shape of {name!r} must be like (1, 3, 224, 224), got {shape!r}") from None
    if not all(0 <= size < 2**63 for size in sizes):
        raise ValueError(f"the shape of {name!r} must hold sizes from 0 up, got {shape!r}")
    return sizes
