"""The stage itself."""

import json
import operator
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from tenspeed._element_types import numpy_dtype, onnx_number
from tenspeed._errors import InvalidArgument
from tenspeed._native import stage as native
from tenspeed._options import encode_path
from tenspeed.stage._packets import FramePacket, OutputPacket
from tenspeed.stage._telemetry import Percentiles, Span, SpanSummary, Telemetry
from tenspeed.stage._tensor_view import TensorView, view_of

_MOST_FRAMES_IN_FLIGHT = 16
_ON_HOST = -1


class Stage:
    """Any thread may call it; frames take turns. After a bad frame the next one runs."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        on_span: Callable[[Span], object] | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> None:
        """Makes the caches' folders, loads the model and warms up.

        `on_span` gets a frame's spans once it is done, and `on_progress` hears how far the building of an engine is.
        """
        for name, listener in (("on_span", on_span), ("on_progress", on_progress)):
            if listener is not None and not callable(listener):
                raise TypeError(f"{name} must be a function, got {type(listener).__name__}")
        self._on_span, self._on_progress = on_span, on_progress
        # The collector cannot see what the native stage holds, and a listener often leads back to its stage.
        itself = weakref.ref(self)

        def tell_span(*fields: Any) -> None:
            if (stage := itself()) and stage._on_span:
                stage._on_span(Span(*fields))

        def tell_progress(done: int, total: int) -> None:
            if (stage := itself()) and stage._on_progress:
                stage._on_progress(done, total)

        # First, so that it is also the first to go, and waits for the GPU while the frames are still there.
        self._native = native.Stage(encode_path(path), on_span and tell_span, on_progress and tell_progress)
        self._in_flight: deque[tuple[native.OutputPacket, TensorView]] = deque()
        self._lock = threading.Lock()

        about = self._native.describe()
        self.input_name: str = about["input_name"]
        self.input_dtype = numpy_dtype(about["input_type"])
        self.warmup_shape: tuple[int, ...] = tuple(about["warmup_shape"])
        self.output_names: tuple[str, ...] = tuple(about["output_names"])
        self.provider: str = about["provider"]
        self.device: int | None = None if about["device"] == _ON_HOST else about["device"]
        self._gpu: int = about["gpu"]
        self._report: str = about["report"]

    @classmethod
    def from_path(
        cls,
        path: str | os.PathLike[str],
        *,
        on_span: Callable[[Span], object] | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> "Stage":
        return cls(path, on_span=on_span, on_progress=on_progress)

    def report(self) -> dict[str, Any]:
        """The session's. It says why any provider before the one in use was passed over."""
        return dict(json.loads(self._report))

    def process(self, packet: FramePacket) -> OutputPacket:
        """On a GPU it returns once the work is queued, and keeps the frame's tensor alive until that is done."""
        if not isinstance(packet, FramePacket):
            raise TypeError(f"expected a FramePacket, got {type(packet).__name__}")
        view = view_of(packet.tensor, self._gpu, bool(packet.ready_event))
        outputs = self._native.process(
            _unsigned("frame_id", packet.metadata.frame_id, 64),
            _unsigned("source_id", packet.metadata.source_id, 32),
            onnx_number(view.dtype),
            tuple(_unsigned("a size", size, 63) for size in view.shape),
            _unsigned("pointer", view.pointer, 64),
            _unsigned("nbytes", view.nbytes, 63),
            _ON_HOST if view.device is None else _unsigned("device", view.device, 31),
            _unsigned("ready_event", packet.ready_event or 0, 64),
            bool(packet.outputs_on_host),
        )
        if view.device is not None:
            self._keep_until_done(outputs, view)
        return OutputPacket(outputs, packet.metadata, self.output_names)

    def telemetry(self) -> Telemetry:
        """It does not wait for the frames that a GPU is still working on, and leaves them out."""
        frames, failed_frames, spans = self._native.telemetry()
        summaries = {
            name: SpanSummary(Percentiles(*wall), Percentiles(*device) if device else None)
            for name, wall, device in spans
        }
        return Telemetry(frames, failed_frames, summaries)

    def reset_telemetry(self) -> None:
        self._native.reset_telemetry()

    def _keep_until_done(self, outputs: native.OutputPacket, frame: TensorView) -> None:
        with self._lock:
            self._in_flight.append((outputs, frame))
            if len(self._in_flight) > _MOST_FRAMES_IN_FLIGHT:
                self._in_flight[0][0].wait()
            while self._in_flight and self._in_flight[0][0].is_done():
                self._in_flight.popleft()


def _unsigned(name: str, number: int, bits: int) -> int:
    if not 0 <= operator.index(number) < 2**bits:
        raise InvalidArgument(f"{name} must be from 0 to {2**bits - 1}, got {number}")
    return operator.index(number)
