"""InferenceSession, and what it says about its model."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenspeed import _native
from tenspeed._devices import CPU_MEMORY, OrtEpDevice, OrtMemoryInfo
from tenspeed._io_binding import IOBinding
from tenspeed._options import RunOptions, SessionOptions, encode_path, native_settings
from tenspeed._ort_value import OrtValue, contents_of
from tenspeed._providers import ProviderOptions, Providers, read_choices


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or output, as the model declares it."""

    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[int | str | None]
    """For each dimension its size, its name or None."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class OrtEpAssignedNode:
    name: str
    domain: str
    op_type: str


@dataclass(frozen=True)
class OrtEpAssignedSubgraph:
    """The nodes of the optimised graph that one provider runs."""

    ep_name: str
    _nodes: list[OrtEpAssignedNode]

    def get_nodes(self) -> list[OrtEpAssignedNode]:
        return list(self._nodes)


class InferenceSession:
    """A loaded model. Any number of threads may run it at once, and a failed run leaves it usable."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        """`providers` lists names or (name, options) pairs by preference. One that is missing is passed over.

        The other keywords steer ONNX Runtime's own optimisers and retries, and have no effect.
        """
        self._model_path: str | None = None
        self._model_bytes = b""
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)
        elif isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._model_bytes = bytes(path_or_bytes)
        else:
            raise TypeError(f"the model must be a path or bytes, got {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be a SessionOptions, got {type(sess_options).__name__}")
        self._sess_options = sess_options or SessionOptions()
        self._load_model(read_choices(providers, provider_options))

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None or an empty list."""
        return self._sess.run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: contents_of(value, name) for name, value in input_dict_ort_values.items()}
        outputs = self._sess.run(output_names, feed, run_options)
        types = [self._output_types[name] for name in output_names or (port.name for port in self._outputs_meta)]
        return list(map(OrtValue, outputs, types))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error)`, where "" is no error."""
        from tenspeed._background import run_in_background  # here, since it imports much

        feed = dict(input_feed)
        run_in_background(lambda: self._sess.run(output_names, feed, run_options), callback, user_data)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self._sess, run_options)

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: str, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id, vendor_id)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, which a feed may override."""
        return [NodeArg(*port) for port in self._sess.overridable_initializers()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._sess.metadata())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The providers in use, in order."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._provider_options.items()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again for other providers. If that fails, the session stays as it was."""
        self._load_model(read_choices(providers, provider_options))

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [CPU_MEMORY] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [CPU_MEMORY] * len(self._outputs_meta)

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self._inputs_meta]

    def get_provider_graph_assignment_info(self) -> list[OrtEpAssignedSubgraph]:
        nodes: dict[str, list[OrtEpAssignedNode]] = {}
        for node in self.report()["nodes"]:
            domain, _, op_type = node["op"].rpartition(".")
            nodes.setdefault(node["provider"], []).append(OrtEpAssignedNode(node["name"], domain, op_type))
        return [OrtEpAssignedSubgraph(*item) for item in nodes.items()]

    def disable_fallback(self) -> None:
        """Has no effect: a failed run is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """Has no effect: a failed run is never tried again on another provider."""

    def end_profiling(self) -> str:
        """Writes the trace, stops recording and returns the file's path. Returns "" if it is not recording."""
        return os.fsdecode(self._sess.end_profiling())

    def get_profiling_start_time_ns(self) -> int:
        """When recording began, as time.time_ns gives it; 0 without enable_profiling."""
        return self._sess.profiling_start_time_ns()

    def report(self) -> dict[str, Any]:
        """Where each node runs, with which kernel, and why not on an earlier provider."""
        import json  # here, since most programs never ask and importing it slows every start

        report: dict[str, Any] = json.loads(self._sess.report())
        return report

    def __getstate__(self) -> dict[str, Any]:
        """Holds the model's bytes or its absolute path, whichever it was given, and the options as they were then."""
        if self._file is not None and _identify(self._file[0]) != self._file:
            raise RuntimeError(f"{self._model_path}: the file has changed since the session loaded it")
        state = {name: value for name, value in vars(self).items() if name != "_sess"}
        state["_sess_options"] = options = copy.copy(self._loaded_options)
        options.optimized_model_filepath = ""
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._model_path = None if self._file is None else self._file[0]
        self._load_model(self._choices)

    def _load_model(self, choices: dict[str, dict[str, str]]) -> None:
        options = copy.copy(self._sess_options)
        choices = choices or options._providers
        path = self._model_path
        source = self._model_bytes if path is None else encode_path(path)
        file = None if path is None else _identify(os.path.abspath(path))
        self._sess = _native.Session(source, path is not None, native_settings(options, choices))
        self._file, self._loaded_options, self._choices = file, options, choices
        # Programs ask for these at every run.
        self._inputs_meta = [NodeArg(*port) for port in self._sess.inputs()]
        self._outputs_meta = [NodeArg(*port) for port in self._sess.outputs()]
        self._output_types = {port.name: port.type for port in self._outputs_meta}
        self._providers = self._sess.providers()
        self._provider_options = {name: choices.get(name, {}) for name in self._providers}


def _identify(path: str) -> tuple[str, int, int]:
    """The path, and what changes when the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return path, -1, -1
    return path, status.st_size, status.st_mtime_ns
