"""Finding the ranges of a model's activations."""

import abc
import enum
from collections.abc import Iterator
from typing import Any

from .quant_utils import needs_quantizer


class CalibrationMethod(enum.Enum):
    MinMax = 0
    Entropy = 1
    Percentile = 2
    Distribution = 3


class CalibrationDataReader(abc.ABC):
    @abc.abstractmethod
    def get_next(self) -> dict[str, Any] | None:
        """The inputs of the next run, or None after the last."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self

    def __next__(self) -> dict[str, Any]:
        if (feeds := self.get_next()) is None:
            raise StopIteration
        return feeds


CalibraterBase = needs_quantizer("CalibraterBase")
MinMaxCalibrater = needs_quantizer("MinMaxCalibrater")
TensorData = needs_quantizer("TensorData")
TensorsData = needs_quantizer("TensorsData")
create_calibrator = needs_quantizer("create_calibrator")
