"""OrtValue, a value that stays in one place from run to run."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenspeed import _native
from tenspeed._devices import OrtMemoryInfo, gpu_number
from tenspeed._element_types import numpy_dtype, onnx_name, onnx_number

_DLPACK_CPU = 1
_DLPACK_CUDA = 2
_ON_HOST = -1


class OrtValue:
    """A tensor, sequence or map, or nothing. Make one with a class method."""

    __slots__ = ("__weakref__", "_contents", "_declared_type")

    def __init__(self, contents: Any, declared_type: str = "") -> None:
        self._contents = contents
        self._declared_type = declared_type

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the CPU, shares the array's memory if that is contiguous and aligned. Otherwise it is copied."""
        gpu = gpu_number(device_type, device_id)
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"expected a NumPy array, got {type(numpy_obj).__name__}")
        array = np.require(numpy_obj, numpy_dtype(numpy_obj.dtype), ["C", "A"])
        if gpu is None:
            return cls(array)
        tensor = _native.gpu.allocate(gpu, onnx_number(array.dtype), array.shape)
        _copy(array, tensor)
        return cls(tensor)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as another type of the same width."""
        dtype = numpy_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize or any(bits in dtype.name for bits in ("int2", "int4", "float4", "float6")):
            raise ValueError(f"the elements of {data.dtype} cannot be read as {dtype}, whose width is another")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """Zeros. `element_type` is NumPy's, or a number of ONNX's."""
        if memory_info is not None:
            device_type, device_id = memory_info.name, memory_info.device_id
        dtype, sizes = numpy_dtype(element_type), tuple(map(operator.index, shape))
        zeros = np.full(sizes, "", dtype) if dtype.kind == "O" else np.zeros(sizes, dtype)
        return cls.ortvalue_from_numpy(zeros, device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of a capsule, or of an object that has `__dlpack__`. A read-only array is copied."""
        return cls(_native.array_from_dlpack(data))

    def __dlpack__(self, *, stream: Any = None) -> Any:
        return _native.array_to_dlpack(self._tensor())

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CUDA, self._contents.device) if self.device_name() == "cuda" else (_DLPACK_CPU, 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype) if copy is None else np.array(self.numpy(), dtype, copy=copy)

    def _tensor(self) -> "NDArray[Any] | _native.gpu.Tensor":
        if not isinstance(self._contents, np.ndarray | _native.gpu.Tensor):
            raise RuntimeError(f"the value must be a tensor, got {self._declared_type or 'nothing'}")
        return self._contents

    def numpy(self) -> NDArray[Any]:
        """On the CPU the tensor itself, and from a GPU a copy."""
        array: NDArray[Any] = on_host(self._tensor())
        return array

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Copies in as many elements of the same type."""
        source, target = data._tensor() if isinstance(data, OrtValue) else np.asarray(data), self._tensor()
        given, wanted = (f"{math.prod(x.shape)} elements of {_dtype_of(x)}" for x in (source, target))
        if given != wanted:
            raise RuntimeError(f"expected {wanted}, got {given.replace(' elements', '')}")
        if isinstance(source, np.ndarray) and isinstance(target, np.ndarray):
            np.copyto(target, source.reshape(target.shape))
        else:
            _copy(np.ascontiguousarray(source) if isinstance(source, np.ndarray) else source, target)

    def data_ptr(self) -> int:
        return _place_of(self._tensor())[0] if self.tensor_size_in_bytes() else 0

    def device_name(self) -> str:
        return "cuda" if isinstance(self._contents, _native.gpu.Tensor) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return f"tensor({onnx_name(_dtype_of(self._contents))})" if self.is_tensor() else self._declared_type

    def element_type(self) -> int:
        """ONNX's number for the elements of the tensor, or of the sequence's tensors."""
        if self.is_tensor_sequence() and self._contents:
            return onnx_number(self._contents[0].dtype)
        return onnx_number(_dtype_of(self._tensor()))

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray | _native.gpu.Tensor)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list) and "map(" not in self._declared_type


def _dtype_of(tensor: "NDArray[Any] | _native.gpu.Tensor") -> np.dtype[Any]:
    return tensor.dtype if isinstance(tensor, np.ndarray) else numpy_dtype(tensor.onnx_type)


def _place_of(tensor: "NDArray[Any] | _native.gpu.Tensor") -> tuple[int, int]:
    return (tensor.ctypes.data, _ON_HOST) if isinstance(tensor, np.ndarray) else (tensor.pointer, tensor.device)


def _copy(source: "NDArray[Any] | _native.gpu.Tensor", target: "NDArray[Any] | _native.gpu.Tensor") -> None:
    _native.gpu.copy(*_place_of(target), *_place_of(source), target.nbytes)


def on_host(contents: Any) -> Any:
    if not isinstance(contents, _native.gpu.Tensor):
        return contents
    array = np.empty(contents.shape, _dtype_of(contents))
    _copy(contents, array)
    return array


def contents_of(value: OrtValue, name: str) -> Any:
    if not isinstance(value, OrtValue):
        raise TypeError(f"{name!r} must be an OrtValue, got {type(value).__name__}")
    return value._contents


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
