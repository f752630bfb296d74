"""A model as one stage of a real-time pipeline, set up from a TOML file."""

from tenspeed.stage._packets import FrameMetadata, FramePacket, OutputPacket
from tenspeed.stage._stage import Stage
from tenspeed.stage._telemetry import Percentiles, Span, SpanSummary, Telemetry
from tenspeed.stage._tensor_view import TensorView

__all__ = [
    "FrameMetadata",
    "FramePacket",
    "OutputPacket",
    "Percentiles",
    "Span",
    "SpanSummary",
    "Stage",
    "Telemetry",
    "TensorView",
]
