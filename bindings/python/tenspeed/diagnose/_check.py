"""Whether an answer is wrong, and where."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenspeed import _native
from tenspeed._options import SessionOptions, encode_path
from tenspeed._providers import Providers
from tenspeed.diagnose._common import Inputs, Model, Progress, Shapes, describe_subject


@dataclass(frozen=True)
class CheckResult:
    """What `check` found. It is true if nothing fails. The fields hold what those of the command's JSON do."""

    ok: bool
    inputs: list[dict[str, Any]]
    runs: list[dict[str, Any]]
    expected: list[dict[str, Any]]
    against: dict[str, Any] | None
    findings: list[dict[str, Any]]
    repro: str | None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = []
        for finding in self.findings:
            lines.append(f"{'Fault' if finding['fails'] else 'Note'}: {finding['message']}")
            if finding["option"]:
                lines.append(f"  To avoid it: {finding['option']}")
        return "\n".join([*lines, "No fault was found."] if self.ok else lines)


def check(
    model: Model,
    inputs: Inputs | None = None,
    *,
    shapes: Shapes | None = None,
    against: Model | None = None,
    expect: Mapping[str, Any] | Sequence[Any] | None = None,
    tolerance: float | None = None,
    repro: str | os.PathLike[str] | None = None,
    sess_options: SessionOptions | None = None,
    providers: Providers | None = None,
    progress: Progress | None = None,
) -> CheckResult:
    """Compares the plain kernels' answer with that at each level, precision and provider; finds NaN and overflow.

    Inputs that are not given are made up, in `shapes` where those are given. `against` is a quantised or converted form
    of the model, or its original, to compare layer by layer. `expect` holds outputs or inner tensors from elsewhere, by
    name or as a list of all outputs. `tolerance` is the relative error that those two may show. `repro` is where to
    write the smallest model that shows a fault.
    """
    if not isinstance(expect, Mapping | list | tuple | None):
        raise TypeError(f"expect must be a dict by name or a list of outputs, got {type(expect).__name__}")
    if tolerance is not None and against is None and expect is None:
        raise ValueError("tolerance needs against or expect")
    arguments = {
        "against": None if against is None else describe_subject(against),
        "expect": list(expect) if isinstance(expect, list | tuple) else dict(expect or {}),
        "tolerance": None if tolerance is None else float(tolerance),
        "repro": b"" if repro is None else encode_path(repro),
    }
    text = _native.check(describe_subject(model, inputs, shapes, sess_options, providers, progress), arguments)
    return CheckResult(**json.loads(text, object_hook=_with_float_errors))


def _with_float_errors(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, so it comes as text."""
    return fields | {key: float(fields[key]) for key in ("error", "own_error", "tolerance") if key in fields}
