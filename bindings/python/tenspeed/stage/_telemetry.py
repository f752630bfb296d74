"""What a stage says about its time."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """A part of the work on one frame."""

    name: str
    frame_id: int
    source_id: int
    start_ns: int
    """On the clock of time.monotonic_ns."""
    wall_seconds: float
    device_seconds: float | None
    """From the ready event to the done event, for the spans in which a GPU works."""


@dataclass(frozen=True, slots=True)
class Percentiles:
    """In seconds. The percentiles are right to 1%, and the others exact."""

    min: float
    p50: float
    p90: float
    p99: float
    max: float
    mean: float


@dataclass(frozen=True, slots=True)
class SpanSummary:
    wall: Percentiles
    device: Percentiles | None


@dataclass(frozen=True, slots=True)
class Telemetry:
    frames: int
    """That are done, without those of the warm-up."""
    failed_frames: int
    spans: dict[str, SpanSummary]
