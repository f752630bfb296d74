"""ONNX's backend interface, for its test runner and for tools written against it. Needs the `onnx` package."""

import os
from collections.abc import Mapping
from typing import Any

import onnx
from onnx.backend.base import Backend, BackendRep

from tenspeed._session import InferenceSession


class TenspeedBackendRep(BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a mapping by name, a list in the model's order, or the only input. Keywords are ignored."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.session.get_inputs()]
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(names):
                raise ValueError(f"the model has the inputs {names}, got {len(values)} values")
            inputs = dict(zip(names, values, strict=True))
        return tuple(self.session.run(None, inputs))


class TenspeedBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | str | bytes | os.PathLike[str], device: str = "CPU", **kwargs: Any
    ) -> TenspeedBackendRep:
        """Of the keywords, `sess_options` goes to the session. ONNX's runner passes others, which are ignored."""
        if not cls.supports_device(device):
            raise ValueError(f"the device must be CPU, got {device!r}")
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return TenspeedBackendRep(InferenceSession(source, kwargs.get("sess_options")))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """`inputs` lists an array for each input that the node names. `opset_version` is that of the node's domain."""
        feed = dict(zip(filter(None, node.input), inputs, strict=True))
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feed.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
        opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", newest.get(node.domain, 1)))
        graph = onnx.helper.make_graph([node], node.op_type, declared, results)
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(feed)


is_compatible = TenspeedBackend.is_compatible
prepare = TenspeedBackend.prepare
run = run_model = TenspeedBackend.run_model
run_node = TenspeedBackend.run_node
supports_device = TenspeedBackend.supports_device
