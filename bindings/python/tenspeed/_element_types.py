"""ONNX's element types, and their NumPy counterparts."""

from functools import cache
from typing import Any

import numpy as np

# In the order of ONNX's numbers, from 1.
_ONNX_NAMES = """float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 complex64 complex128
bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2 float6e2m3
float6e3m2""".split()  # noqa: SIM905
_NUMPY_NAMES = {
    "float": "float32",
    "double": "float64",
    "string": "object",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float4e2m1": "float4_e2m1fn",
    "float8e8m0": "float8_e8m0fnu",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
}
_NUMBERS = {_NUMPY_NAMES.get(name, name): number for number, name in enumerate(_ONNX_NAMES, 1)}


@cache
def onnx_number(element_type: Any) -> int:
    """Of anything that numpy.dtype takes, or of a number of ONNX's."""
    if isinstance(element_type, int | np.integer):
        if not 1 <= element_type <= len(_ONNX_NAMES):
            raise ValueError(f"an ONNX element type must be from 1 to {len(_ONNX_NAMES)}, got {element_type}")
        return int(element_type)
    dtype = np.dtype(element_type)
    name = "object" if dtype.kind in "UST" else dtype.name
    if name not in _NUMBERS:
        raise ValueError(f"ONNX has no element type for {dtype}")
    return _NUMBERS[name]


def onnx_name(element_type: Any) -> str:
    """Such as "float"."""
    return _ONNX_NAMES[onnx_number(element_type) - 1]


def number_of_tensor_type(name: str) -> int:
    """Of a name such as "tensor(float)"."""
    names = [f"tensor({element})" for element in _ONNX_NAMES]
    if name not in names:
        raise ValueError(f"expected a tensor type such as 'tensor(float)', got {name!r}")
    return names.index(name) + 1


def numpy_dtype(element_type: Any) -> np.dtype[Any]:
    name = onnx_name(element_type)
    return dtype_named(_NUMPY_NAMES.get(name, name))


def dtype_named(name: str) -> np.dtype[Any]:
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype
