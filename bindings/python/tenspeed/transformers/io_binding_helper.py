"""Translates between the types that a session names and those of NumPy, ONNX and PyTorch."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tenspeed import InferenceSession, NodeArg
from tenspeed._element_types import dtype_named, number_of_tensor_type, numpy_dtype


def _type_of(ports: list[NodeArg], name: str) -> str:
    for port in ports:
        if port.name == name:
            return port.type
    raise ValueError(f"expected one of {[port.name for port in ports]}, got {name!r}")


def _by_port(session: InferenceSession, translate: Callable[[str], Any]) -> dict[str, Any]:
    return {port.name: translate(port.type) for port in session.get_inputs() + session.get_outputs()}


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_outputs(), name)

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return number_of_tensor_type(ort_type)

    # Decoders ask for each of their dozens of inputs at every token.
    @staticmethod
    @cache
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return numpy_dtype(number_of_tensor_type(ort_type)).type

    @staticmethod
    @cache
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(TypeHelper.ort_type_to_numpy_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        import torch

        dtype = getattr(torch, np.dtype(numpy_type).name, None)
        if not isinstance(dtype, torch.dtype):
            raise ValueError(f"PyTorch has no type for {np.dtype(numpy_type)}")
        return dtype

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        return dtype_named(str(torch_type).removeprefix("torch.")).type

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return _by_port(ort_session, TypeHelper.ort_type_to_onnx_type)

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _by_port(ort_session, TypeHelper.ort_type_to_numpy_type)

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _by_port(ort_session, TypeHelper.ort_type_to_torch_type)
