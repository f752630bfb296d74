"""OrtValue, a value that stays in one place from run to run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenspeed import _native
from tenspeed._devices import OrtMemoryInfo, require_cpu
from tenspeed._element_types import numpy_dtype, onnx_name, onnx_number

_DLPACK_CPU = 1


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
        """Shares the array's memory if that is contiguous and aligned, and copies it otherwise."""
        require_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"expected a NumPy array, got {type(numpy_obj).__name__}")
        return cls(np.require(numpy_obj, numpy_dtype(numpy_obj.dtype), ["C", "A"]))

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
        require_cpu(device_type if memory_info is None else memory_info.name)
        dtype = numpy_dtype(element_type)
        return cls(np.full(shape, "", dtype) if dtype.kind == "O" else np.zeros(shape, dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of a capsule, or of an object that has `__dlpack__`. A read-only one is copied."""
        return cls(_native.array_from_dlpack(data))

    def __dlpack__(self, *, stream: Any = None) -> Any:
        return _native.array_to_dlpack(self.numpy())

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype) if copy is None else np.array(self.numpy(), dtype, copy=copy)

    def numpy(self) -> NDArray[Any]:
        """The tensor itself, not a copy."""
        if not isinstance(self._contents, np.ndarray):
            raise RuntimeError(f"the value must be a tensor, got {self._declared_type or 'nothing'}")
        return self._contents

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Copies in as many elements of the same type."""
        source, target = np.asarray(data), self.numpy()
        if source.dtype != target.dtype or source.size != target.size:
            raise RuntimeError(
                f"expected {target.size} elements of {target.dtype}, got {source.size} of {source.dtype}"
            )
        np.copyto(target, source.reshape(target.shape))

    def data_ptr(self) -> int:
        return int(self.numpy().ctypes.data) if self.numpy().size else 0

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return f"tensor({onnx_name(self._contents.dtype)})" if self.is_tensor() else self._declared_type

    def element_type(self) -> int:
        """ONNX's number for the elements of the tensor, or of the sequence's tensors."""
        if self.is_tensor_sequence() and self._contents:
            return onnx_number(self._contents[0].dtype)
        return onnx_number(self.numpy().dtype)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list) and "map(" not in self._declared_type


def contents_of(value: OrtValue, name: str) -> Any:
    if not isinstance(value, OrtValue):
        raise TypeError(f"{name!r} must be an OrtValue, got {type(value).__name__}")
    return value._contents


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
