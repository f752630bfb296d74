"""The threads that serve run_async. They start with its first call."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any


@cache
def _executor(process_id: int) -> ThreadPoolExecutor:
    """A child of fork has none of its parent's threads, so it gets its own."""
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)), "tenspeed")


def run_in_background(
    run: Callable[[], list[Any]], callback: Callable[[list[Any], Any, str], object], user_data: Any
) -> None:
    def work() -> None:
        try:
            outputs, message = run(), ""
        except Exception as error:
            outputs, message = [], str(error) or type(error).__name__
        try:
            callback(outputs, user_data, message)
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)

    _executor(os.getpid()).submit(work)
