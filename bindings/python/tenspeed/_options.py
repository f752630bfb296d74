"""Options for sessions and runs."""

import os
from dataclasses import dataclass, field
from enum import IntEnum

from tenspeed import _native

_default_severity = 2


def set_default_logger_severity(severity: int) -> None:
    """Sets the severity for later sessions that name none: 0 verbose, 1 info, 2 warning, 3 error, 4 silence."""
    global _default_severity
    _default_severity = _checked_severity(severity)


def effective_severity(severity: int) -> int:
    return _default_severity if severity == -1 else _checked_severity(severity)


def _checked_severity(severity: int) -> int:
    if severity not in range(5):
        raise ValueError(f"a log severity must be from 0 (verbose) to 4 (silence), got {severity!r}")
    return severity


class GraphOptimizationLevel(IntEnum):
    """Each level includes the ones before it."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Both mean the same here: nodes run one after another, each on all the threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """A session reads its options when it loads the model."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    intra_op_num_threads: int = 0
    """The most threads that one run uses; 0 means all that the process may use."""
    log_severity_level: int = -1
    """As for set_default_logger_severity; -1 means that default."""
    optimized_model_filepath: str | os.PathLike[str] = ""
    """Where to write the optimised graph as ONNX; empty for nowhere."""
    enable_profiling: bool = False
    """Records the load and each run, until end_profiling or the session's end writes them as a Chrome trace."""
    profile_file_prefix: str | os.PathLike[str] = "onnxruntime_profile_"
    """The trace's path is this, then "_", the date and time, and ".json"."""

    # Programs written for ONNX Runtime set these. They have no effect.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_verbosity_level: int = 0
    logid: str = ""

    _config: dict[str, str] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"a config entry is a pair of strings, got {key!r} and {value!r}")
        self._config[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._config:
            raise RuntimeError(f"there is no config entry {key!r}; the entries are {list(self._config)}")
        return self._config[key]


class RunOptions(_native.RunOptions):
    """Set `terminate`, from any thread, to make the runs that use these options fail soon."""

    __slots__ = ("log_severity_level", "log_verbosity_level", "logid")

    def __init__(self) -> None:
        super().__init__()
        # Programs written for ONNX Runtime set these. They have no effect.
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
