"""The choices of a quantisation."""

import enum
from typing import Any, TypeVar

from .._missing import missing

_C = TypeVar("_C", bound="_Choice")


def needs_quantizer(name: str) -> Any:
    return missing(name, "quantise with ONNX Runtime itself, in another environment, and run the result here")


class _Choice(enum.Enum):
    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_string(cls: type[_C], name: str) -> _C:
        if name not in cls.__members__:
            raise ValueError(f"the {cls.__name__} is '{name}'; expected one of {', '.join(cls.__members__)}")
        return cls[name]


class QuantizationMode(_Choice):
    IntegerOps = 0
    QLinearOps = 1


class QuantFormat(_Choice):
    QOperator = 0
    QDQ = 1


class QuantType(_Choice):
    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6


write_calibration_table = needs_quantizer("write_calibration_table")
