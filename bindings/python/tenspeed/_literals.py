"""Turns feeds that are not arrays into arrays. The native module calls this."""

import contextlib
import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenspeed._element_types import dtype_named


def to_array(value: Any, dtype_name: str | None) -> NDArray[Any]:
    """Python lists and scalars take the declared type; what has an element type of its own keeps it.

    Raises ValueError with a message that starts with "got".
    """
    if hasattr(value, "__array__"):
        return np.asarray(value)
    if dtype_name == "string":
        return np.array(value, dtype=object)
    try:
        natural = np.asarray(value)
    except ValueError:
        raise ValueError("got nested lists of unequal lengths") from None
    if dtype_name is None:
        return natural
    if natural.dtype.kind in "OSU" or (natural.dtype.kind == "c" and "complex" not in dtype_name):
        raise ValueError(f"got {reprlib.repr(value)}")
    if natural.dtype.kind == "f" and dtype_name in ("int64", "uint64"):
        # NumPy makes floats of a mix such as [2**64 - 1, 1], and so drops digits.
        with contextlib.suppress(OverflowError, ValueError):
            if np.array_equal(whole := np.array(value, dtype_name), natural):
                return whole
    with np.errstate(invalid="ignore", over="ignore"):
        converted = natural.astype(dtype_named(dtype_name))
    is_exact_type = dtype_name == "bool" or "int" in dtype_name
    if is_exact_type and (changed := converted != natural).any():
        raise ValueError(f"got the number {natural[changed].flat[0]}, which {dtype_name} cannot hold")
    return converted
