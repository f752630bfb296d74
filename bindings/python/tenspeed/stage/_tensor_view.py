"""Tensors on the host or on a GPU, as a pointer with a description."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenspeed._element_types import numpy_dtype
from tenspeed._errors import InvalidArgument
from tenspeed._native import stage as native
from tenspeed._ort_value import OrtValue

# In the CUDA array interface: no work is pending, or it is on the default stream, which a session waits for.
_STREAMS_IN_ORDER = (None, 1)


@dataclass(frozen=True, slots=True, eq=False)
class TensorView:
    """A dense row-major array in memory that `owner` keeps alive."""

    pointer: int
    nbytes: int
    shape: Sequence[int]
    dtype: Any
    """NumPy's."""
    device: int | None = None
    """A GPU's number, or None for the host."""
    owner: object = field(default=None, repr=False)

    def numpy(self) -> NDArray[Any]:
        """On the host, the memory itself. From a GPU a copy, for which it waits until an output is done."""
        if self.nbytes == 0:
            return np.empty(self.shape, self.dtype)
        if self.device is None:
            shared: NDArray[Any] = np.asarray(_HostMemory(self)).view(self.dtype)
            return shared
        if isinstance(self.owner, native.OutputPacket):
            self.owner.wait()
        array = np.empty(self.shape, self.dtype)
        native.download(array.ctypes.data, self.pointer, self.device, array.nbytes)
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """It names no stream: make yours wait for the packet's done event."""
        if self.device is None:
            raise AttributeError("a tensor on the host has no __cuda_array_interface__")
        return _interface(self)


def _interface(view: TensorView) -> dict[str, Any]:
    dtype = np.dtype(view.dtype)
    # The types of ml_dtypes have no letter of their own.
    letters = dtype.str if dtype.type.__module__ == "numpy" else f"<u{dtype.itemsize}"
    return {"version": 3, "shape": tuple(view.shape), "typestr": letters, "data": (view.pointer, False)}


class _HostMemory:
    """An array that NumPy makes of this keeps it alive, and so the view's owner."""

    def __init__(self, view: TensorView) -> None:
        self._view = view
        self.__array_interface__ = _interface(view)


def view_of(tensor: Any, gpu: int, has_ready_event: bool) -> TensorView:
    """`gpu` is where a tensor is taken to lie that says only that it is on one."""
    if isinstance(tensor, TensorView):
        return tensor
    if isinstance(tensor, OrtValue) and tensor.device_name() != "cpu":
        dtype, (_, gpu) = numpy_dtype(tensor.element_type()), tensor.__dlpack_device__()
        return TensorView(tensor.data_ptr(), tensor.tensor_size_in_bytes(), tensor.shape(), dtype, gpu, tensor)
    if (interface := getattr(tensor, "__cuda_array_interface__", None)) is not None:
        return _view_on_gpu(tensor, interface, gpu, has_ready_event)
    if not hasattr(tensor, "__array__"):
        raise TypeError(f"a frame's tensor must be an array or a TensorView, got {type(tensor).__name__}")
    array = np.asarray(tensor)
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    return TensorView(array.ctypes.data, array.nbytes, array.shape, array.dtype, None, array)


def _view_on_gpu(tensor: object, interface: dict[str, Any], gpu: int, has_ready_event: bool) -> TensorView:
    shape, dtype = interface["shape"], np.dtype(interface["typestr"])
    for axis, stride in enumerate(interface.get("strides") or ()):
        if shape[axis] > 1 and stride != math.prod(shape[axis + 1 :]) * dtype.itemsize:
            raise InvalidArgument(f"a frame on a GPU must be contiguous, got the strides {interface['strides']}")
    if interface.get("stream") not in _STREAMS_IN_ORDER and not has_ready_event:
        raise InvalidArgument("a frame that is written on a stream of its own needs a ready_event, got none")
    return TensorView(interface["data"][0], math.prod(shape) * dtype.itemsize, shape, dtype, gpu, tensor)
