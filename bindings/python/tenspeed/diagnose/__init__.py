"""Answers to "why is it wrong?", "why is it slow?" and "what should I set?"."""

from tenspeed.diagnose._explain import explain
from tenspeed.diagnose._tune import tune

__all__ = ["explain", "tune"]
