from collections.abc import Iterable
from typing import Any

def run(
    subject: dict[str, Any],
    goal: str,
    seconds: float,
    max_error: float | None,
    samples: Iterable[dict[str, Any]],
    times_inputs: bool,
    output: bytes,
    /,
) -> str: ...
