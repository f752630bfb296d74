"""Streams and events for programs that have no other CUDA library. Their `handle`s are CUDA's own."""

from tenspeed._native.gpu import Event, Stream, device_count, synchronize

__all__ = ["Event", "Stream", "device_count", "synchronize"]
