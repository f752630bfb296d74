"""InferenceSession, and what it says about its model."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenspeed import _native
from tenspeed._options import GraphOptimizationLevel, RunOptions, SessionOptions, effective_severity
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


class InferenceSession:
    """A loaded model. Any number of threads may run it at once, and a failed run leaves it usable."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
    ) -> None:
        """`providers` lists names or (name, options) pairs by preference. One that is missing is passed over."""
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

    def _load_model(self, choices: dict[str, dict[str, str]]) -> None:
        options = self._sess_options
        self._sess = _native.Session(
            source=self._model_bytes if self._model_path is None else _encode_path(self._model_path),
            is_path=self._model_path is not None,
            level=GraphOptimizationLevel(options.graph_optimization_level).value,
            threads=_checked_threads(options.intra_op_num_threads),
            log_severity=effective_severity(options.log_severity_level),
            optimized_model_path=_encode_path(options.optimized_model_filepath),
            providers=list(choices.items()),
            config=options._config,
            enable_profiling=bool(options.enable_profiling),
            profile_file_prefix=_encode_path(options.profile_file_prefix),
        )
        # Programs ask for these at every run.
        self._inputs_meta = [NodeArg(*port) for port in self._sess.inputs()]
        self._outputs_meta = [NodeArg(*port) for port in self._sess.outputs()]
        self._providers = self._sess.providers()
        self._provider_options = {name: choices.get(name, {}) for name in self._providers}


def _encode_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("a path cannot hold a null byte")
    return encoded


def _checked_threads(threads: int) -> int:
    if not 0 <= operator.index(threads) < 2**31:
        raise ValueError(f"intra_op_num_threads must be a number of threads, or 0 for all, got {threads}")
    return threads
