"""Why is it slow?"""

import json
import os
from typing import Any

from tenspeed import _native
from tenspeed._options import SessionOptions, encode_path
from tenspeed._providers import Providers
from tenspeed.diagnose._common import Inputs, Model, Progress, Shapes, describe_subject


def explain(
    model: Model,
    output: str | os.PathLike[str] | None = None,
    *,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    sess_options: SessionOptions | None = None,
    providers: Providers | None = None,
    seconds: float = 2.0,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Times the model for about `seconds`, and says where the time goes.

    Inputs that are not given are made up. With `output`, it also writes a page there that works offline. Returns what
    `tenspeed explain` prints as JSON; its "findings" are the place to start.
    """
    if not isinstance(output, str | os.PathLike | None):
        raise TypeError(f"output must be a path, got {type(output).__name__}")
    subject = describe_subject(model, inputs, shapes, sess_options, providers, progress)
    result: dict[str, Any] = json.loads(_native.explain(subject, encode_path(output or ""), float(seconds)))
    return result
