"""Answers to "why is it wrong?", "why is it slow?" and "what should I set?"."""

from tenspeed.diagnose._tune import tune

__all__ = ["tune"]
