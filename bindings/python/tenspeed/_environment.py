"""What holds for the whole process."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from tenspeed import _native

ONNXRUNTIME_VERSION = "1.32.0"
"""The release whose interface this is."""


@dataclass
class _Defaults:
    severity: int = 2
    log_callback: Callable[[int, str, str, str, str], object] | None = None
    shared_threads: int = 0


defaults = _Defaults()


def checked_severity(severity: int) -> int:
    if severity not in range(5):
        raise ValueError(f"a log severity must be from 0 (verbose) to 4 (silence), got {severity!r}")
    return severity


def set_default_logger_severity(severity: int) -> None:
    """Sets the severity for later sessions that name none: 0 verbose, 1 info, 2 warning, 3 error, 4 silence."""
    defaults.severity = checked_severity(severity)


def set_default_logger_callback(
    callback: Callable[[int, str, str, str, str], object] | None, severity: int = 2
) -> None:
    """Later sessions call `callback(severity, category, logid, location, message)` in place of writing to stderr."""
    checked_severity(severity)
    if callback is not None:
        defaults.severity = severity
    defaults.log_callback = callback


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Has no effect: verbose messages have one level."""


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Sets the threads of later sessions whose `use_per_session_threads` is off."""
    defaults.shared_threads = intra_op_num_threads


def set_seed(seed: int, /) -> None:
    """Makes the random operators that have no seed of their own repeatable from here on."""
    _native.set_seed(seed)


def get_version_string() -> str:
    return ONNXRUNTIME_VERSION


def get_build_info() -> str:
    return f"Tenspeed {_native.version()}, with the interface of ONNX Runtime {ONNXRUNTIME_VERSION}"


def print_debug_info() -> None:
    print(get_build_info(), f"Python {sys.version}", f"Providers: {_native.available_providers()}", sep="\n")


def has_collective_ops() -> bool:
    return False


def enable_telemetry_events() -> None:
    """Has no effect: Tenspeed has no telemetry."""


def disable_telemetry_events() -> None:
    """Has no effect: Tenspeed has no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Has no effect: no provider needs a library to be loaded beforehand."""
