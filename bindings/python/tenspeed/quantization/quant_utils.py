"""The integer types, and the forms that a quantised graph can have."""

from enum import Enum
from typing import TypeVar

_Choice = TypeVar("_Choice", bound="_Named")


class _Named(Enum):
    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_string(cls: type[_Choice], name: str) -> _Choice:
        if name not in cls.__members__:
            raise ValueError(f"a {cls.__name__} must be one of {', '.join(cls.__members__)}, got {name!r}")
        return cls[name]


class QuantType(_Named):
    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6

    @property
    def tensor_type(self) -> int:
        """ONNX's number for the element type."""
        return (3, 2, 17, 5, 4, 22, 21)[self.value]


class QuantFormat(_Named):
    QOperator = 0
    """Integer operators, such as QLinearConv."""
    QDQ = 1
    """Float operators between DequantizeLinear and QuantizeLinear."""


class QuantizationMode(_Named):
    """Libraries name dynamic and static quantisation by these. No function here takes one."""

    IntegerOps = 0
    QLinearOps = 1
