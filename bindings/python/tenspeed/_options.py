"""Options for sessions and runs."""

import copy
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from tenspeed import _native
from tenspeed._devices import OrtEpDevice
from tenspeed._environment import checked_severity, defaults
from tenspeed._ort_value import OrtValue, contents_of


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


class ExecutionOrder(IntEnum):
    """All mean the same here."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(IntEnum):
    """All mean the CPU, the only device."""

    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """A session reads its options when it loads the model."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    intra_op_num_threads: int = 0
    """The most threads that one run uses; 0 means all that the process may use."""
    log_severity_level: int = -1
    """As for set_default_logger_severity; -1 means that default."""
    optimized_model_filepath: str | os.PathLike[str] = ""
    """Where to write the optimised graph; empty for nowhere. It is ONNX, unless the path ends in ".ort"."""
    use_per_session_threads: bool = True
    """If off, the number of threads is that of set_global_thread_pool_sizes."""
    enable_profiling: bool = False
    """Records the load and each run, until end_profiling or the session's end writes them as a Chrome trace."""
    profile_file_prefix: str | os.PathLike[str] = "onnxruntime_profile_"
    """The trace's path is this, then "_", the date and time, and ".json"."""
    on_progress: Callable[[int, int], object] | None = None
    """Hears how many of a GPU engine's steps have been built, and how many there are."""

    # Programs written for ONNX Runtime set these. They have no effect.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_deterministic_compute: bool = False
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_verbosity_level: int = 0
    logid: str = ""

    _config: dict[str, str] = field(default_factory=dict, init=False)
    _dimensions_by_name: dict[str, int] = field(default_factory=dict, init=False)
    _dimensions_by_denotation: dict[str, int] = field(default_factory=dict, init=False)
    _initializers: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    _external_files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    _custom_libraries: list[bytes] = field(default_factory=list, init=False)
    _providers: dict[str, dict[str, str]] = field(default_factory=dict, init=False)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], /) -> "SessionOptions":
        """From a TOML file of settings, with its providers. `tenspeed.Settings` also has the file's model."""
        from tenspeed._settings import Settings

        return Settings.from_path(path).session_options

    def add_session_config_entry(self, key: str, value: str) -> None:
        _add_entry(self._config, key, value)

    def get_session_config_entry(self, key: str) -> str:
        return _get_entry(self._config, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fixes the size of the inputs' dimensions of that name."""
        self._dimensions_by_name[name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._dimensions_by_denotation[denotation] = operator.index(size)

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the model's initializer of that name, which must have the same type and shape."""
        contents_of(value, name)
        self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue], /) -> None:
        """The same for several. The files in which the model keeps them need not exist."""
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Supplies the bytes of external data files, by the locations that the model gives."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._external_files[os.path.normpath(name)] = bytes(buffer)[:length]

    def register_custom_ops_library(self, path: str | os.PathLike[str], /) -> None:
        """Adds the operators of a shared library that was written for ONNX Runtime."""
        _native.check_custom_library(encode_path(path))
        self._custom_libraries.append(encode_path(path))

    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        """For a session that is given no providers."""
        self._providers.setdefault(name, {str(key): str(value) for key, value in options.items()})

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str], /) -> None:
        for device in devices:
            self.add_provider(device.ep_name, options)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        OrtExecutionProviderDevicePolicy(policy)
        self.add_provider_for_devices([OrtEpDevice()], {})

    def has_providers(self) -> bool:
        return bool(self._providers)

    def __copy__(self) -> "SessionOptions":
        """Later changes of either leave the other as it is."""
        twin = SessionOptions()
        for name in self.__dataclass_fields__:
            setattr(twin, name, copy.copy(getattr(self, name)))
        return twin


class RunOptions(_native.RunOptions):
    """Set `terminate`, from any thread, to make the runs that use these options fail soon."""

    __slots__ = ("_config", "log_severity_level", "log_verbosity_level", "logid", "only_execute_path_to_fetches")

    def __init__(self) -> None:
        super().__init__()
        # Programs written for ONNX Runtime set these. They have no effect.
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._config: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        entry: dict[str, str] = {}
        _add_entry(entry, key, value)
        self._apply_entry(key, value)
        self._config |= entry

    def get_run_config_entry(self, key: str, /) -> str:
        return _get_entry(self._config, key)

    def __reduce__(self) -> tuple[Any, ...]:
        return RunOptions, (), (None, {name: getattr(self, name) for name in ("terminate", *RunOptions.__slots__)})


def _add_entry(entries: dict[str, str], key: str, value: str) -> None:
    if not isinstance(key, str) or not isinstance(value, str):
        raise TypeError(f"a config entry is a pair of strings, got {key!r} and {value!r}")
    entries[key] = value


def _get_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no config entry {key!r}; the entries are {list(entries)}")
    return entries[key]


def encode_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("a path cannot hold a null byte")
    return encoded


def native_settings(options: SessionOptions, providers: dict[str, dict[str, str]]) -> dict[str, Any]:
    """The options, checked, as the native module reads them."""
    threads = options.intra_op_num_threads if options.use_per_session_threads else defaults.shared_threads
    if not 0 <= operator.index(threads) < 2**31:
        raise ValueError(f"intra_op_num_threads must be a number of threads, or 0 for all, got {threads}")
    severity, log = options.log_severity_level, defaults.log_callback

    def on_log(level: int, message: str) -> None:
        if log is not None:
            log(level, "tenspeed", options.logid, "", message)

    return {
        "level": GraphOptimizationLevel(options.graph_optimization_level).value,
        "threads": operator.index(threads),
        "log_severity": int(defaults.severity if severity == -1 else checked_severity(severity)),
        "on_log": None if log is None else on_log,
        "on_progress": options.on_progress,
        "optimized_model_path": encode_path(options.optimized_model_filepath),
        "providers": providers,
        "config": options._config,
        "enable_profiling": bool(options.enable_profiling),
        "profile_file_prefix": encode_path(options.profile_file_prefix),
        "dimensions_by_name": options._dimensions_by_name,
        "dimensions_by_denotation": options._dimensions_by_denotation,
        "initializers": options._initializers,
        "custom_libraries": options._custom_libraries,
        "external_files": options._external_files,
    }
