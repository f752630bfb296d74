"""Answers to "why is it wrong?", "why is it slow?" and "what should I set?"."""

from tenspeed.diagnose._check import CheckResult, check
from tenspeed.diagnose._explain import explain
from tenspeed.diagnose._tune import tune

__all__ = ["CheckResult", "check", "explain", "tune"]
