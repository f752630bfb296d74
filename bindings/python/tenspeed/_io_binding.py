"""IOBinding, which runs a session on memory that the caller chooses."""

import copy
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tenspeed import _native
from tenspeed._devices import gpu_number
from tenspeed._element_types import onnx_number
from tenspeed._errors import EngineFailure
from tenspeed._ort_value import OrtValue, contents_of, on_host

if TYPE_CHECKING:
    from tenspeed._session import InferenceSession


class IOBinding:
    """Inputs and outputs by name. They may share memory with each other. One thread uses a binding at a time."""

    def __init__(self, session: "InferenceSession") -> None:
        self._output_types = session._output_types
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue] = {}
        self._buffers: dict[str, Any] = {}  # for each output, its tensor, or where each run makes one: a GPU or None

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Takes all that `run` does, and reads it anew at each run."""
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The memory must be contiguous, and last as long as it is bound."""
        self._inputs[name] = _value_at(gpu_number(device_type, device_id), buffer_ptr, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        contents_of(ortvalue, name)
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output."""
        gpu = gpu_number(device_type, device_id)
        if buffer_ptr is None:
            self.bind_ortvalue_output(name, OrtValue(None, self._output_types.get(name, "")))
            self._buffers[name] = gpu
            return
        if element_type is None or shape is None:
            raise ValueError(f"output {name!r} has a buffer_ptr, so it needs an element_type and a shape")
        self.bind_ortvalue_output(name, _value_at(gpu, buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        contents = contents_of(ortvalue, name)
        self._buffers[name] = contents if ortvalue.is_tensor() else None
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound. A later run updates them."""
        return list(self._outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(on_host(value._contents)) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._buffers.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the GPUs that hold inputs. Events and streams order a run without that."""
        _synchronize(self._inputs.values())

    def synchronize_outputs(self) -> None:
        """The same for the outputs. Only an asynchronous run returns before they are written."""
        _synchronize(self._outputs.values())

    def _run(self, session: _native.Session, options: _native.RunOptions | None) -> None:
        if not self._outputs:
            raise RuntimeError(f"no output is bound; the outputs are {list(self._output_types)}")
        feed = {name: value._contents for name, value in self._inputs.items()}
        try:
            results = session.run_into(feed, self._buffers, options)
        except (EngineFailure, ValueError) as error:
            # ONNX Runtime has this one class for all failures of a bound run.
            raise RuntimeError(str(error)) from error
        for value, result in zip(self._outputs.values(), results, strict=True):
            value._contents = result


def _value_at(gpu: int | None, address: int, element_type: Any, shape: Sequence[int]) -> OrtValue:
    buffer = address, onnx_number(element_type), tuple(map(operator.index, shape))
    return OrtValue(_native.array_at(*buffer) if gpu is None else _native.gpu.tensor_at(gpu, *buffer))


def _synchronize(values: Iterable[OrtValue]) -> None:
    for gpu in {value._contents.device for value in values if isinstance(value._contents, _native.gpu.Tensor)}:
        _native.gpu.synchronize(gpu)
