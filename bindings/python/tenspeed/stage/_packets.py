"""What goes into a stage, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tenspeed._element_types import numpy_dtype
from tenspeed._native import stage as native
from tenspeed.stage._tensor_view import TensorView


@dataclass(frozen=True, slots=True)
class FrameMetadata:
    """The stage hands it on unchanged."""

    frame_id: int = 0
    timestamp_ns: int = 0
    source_id: int = 0
    width: int = 0
    """Of the picture before it was scaled."""
    height: int = 0
    user_data: Any = None


@dataclass(frozen=True, slots=True, eq=False)
class FramePacket:
    tensor: Any
    """An array, a TensorView, an OrtValue, or anything that has `__cuda_array_interface__`."""
    metadata: FrameMetadata = field(default_factory=FrameMetadata)
    ready_event: int | None = None
    """The address of a cudaEvent_t that is done once the tensor is written."""
    outputs_on_host: bool = False
    """Makes `process` wait for the outputs, and bring them over."""


class OutputPacket:
    """One frame's outputs. Their memory serves a later frame once this, its views and their arrays are all gone."""

    __slots__ = ("_native", "metadata", "outputs")

    def __init__(self, packet: native.OutputPacket, metadata: FrameMetadata, names: Sequence[str]) -> None:
        self._native = packet
        self.metadata = metadata
        self.outputs: dict[str, TensorView] = {}
        for name, (pointer, length, shape, number, device) in zip(names, packet.outputs(), strict=True):
            place = None if device < 0 else device
            self.outputs[name] = TensorView(pointer, length, tuple(shape), numpy_dtype(number), place, packet)

    @property
    def done_event(self) -> int | None:
        """The address of a cudaEvent_t that is done once the outputs are written; None on the CPU."""
        return self._native.done_event() or None

    def is_done(self) -> bool:
        return self._native.is_done()

    def wait(self) -> None:
        self._native.wait()
