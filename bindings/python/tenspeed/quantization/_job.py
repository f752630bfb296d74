"""What every method does before and after its own work."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

from tenspeed import _native
from tenspeed._errors import InvalidArgument
from tenspeed._options import encode_path
from tenspeed.quantization.calibrate import CalibrationDataReader


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


FilePath: TypeAlias = str | os.PathLike[str]
ModelInput: TypeAlias = FilePath | bytes | ModelProto
Names: TypeAlias = Iterable[str] | None
Progress: TypeAlias = Callable[[str, int, int], object] | None
Samples: TypeAlias = CalibrationDataReader | Iterable[Mapping[str, Any]]

_Choice = TypeVar("_Choice", bound=Enum)


def one_of(argument: str, given: object, *choices: _Choice) -> _Choice:
    """Members go by name, so that those of ONNX Runtime's enumerations serve too."""
    for choice in choices:
        if isinstance(given, Enum) and given.name == choice.name:
            return choice
    raise ValueError(
        f"{argument} must be {' or '.join(f'{type(c).__name__}.{c.name}' for c in choices)}, got {given!r}"
    )


def name_list(argument: str, names: Names) -> list[str]:
    listed = list(names or ())
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{argument} must be a list of names, got {names!r}")
    return listed


class Job:
    """One model, from reading to saving. Its warnings point at the caller of the method that made it."""

    def __init__(self, model: ModelInput, progress: Progress, output: FilePath | None = None) -> None:
        """An `output` that cannot be written is refused now, and not after the work."""
        if progress is not None and not callable(progress):
            raise TypeError(f"progress must be a function of (task, done, total), got {progress!r}")
        if isinstance(model, str | os.PathLike):
            self.native = _native.Quantizer(encode_path(model), True, progress)
        elif isinstance(model, bytes):
            self.native = _native.Quantizer(model, False, progress)
        elif hasattr(model, "SerializeToString"):
            self.native = _native.Quantizer(model.SerializeToString(), False, progress)
        else:
            raise TypeError(f"the model must be a path, bytes or a ModelProto, got {type(model).__name__}")
        if output is not None:
            self.native.prepare_to_save(encode_path(output))

    def nodes(self, argument: str, names: Names) -> list[str]:
        """One list often serves several models, so a name that is missing is no error."""
        listed = name_list(argument, names)
        if missing := sorted(set(listed).difference(self.native.node_names())):
            warnings.warn(f"{argument} names nodes that the model lacks: {missing}", stacklevel=3)
        return listed

    def add_samples(self, samples: Samples | None) -> None:
        if isinstance(samples, CalibrationDataReader):
            samples = _read_all(samples)
        elif isinstance(samples, Mapping) or not isinstance(samples, Iterable):
            raise TypeError(f"the samples must be a CalibrationDataReader or a list, got {type(samples).__name__}")
        count = 0
        for count, sample in enumerate(samples, 1):
            if not isinstance(sample, Mapping):
                raise TypeError(f"sample {count - 1} must be a dict from names to arrays, got {type(sample).__name__}")
            self.native.add_sample(dict(sample))
        if count == 0:
            raise InvalidArgument("sample 0 is missing: the calibration data is empty, or was read to its end before")

    def expect_changes(self, count: int) -> None:
        if count == 0:
            warnings.warn("no node was converted: this method and its filters apply to none", stacklevel=3)

    def save(self, path: FilePath, external_data: bool) -> None:
        self.native.save(encode_path(path), bool(external_data))

    def as_proto(self) -> Any:
        import onnx  # only a caller who wants a ModelProto needs the package

        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, "model.onnx"), False)
            return onnx.load(Path(folder, "model.onnx"))


def _read_all(reader: CalibrationDataReader) -> Iterable[Mapping[str, Any]]:
    """Some readers end with an empty dict."""
    while (sample := reader.get_next()) is not None and not (isinstance(sample, Mapping) and not sample):
        yield sample
