"""The choices of a quantisation."""

from typing import Any

from frit.quantization import QuantFormat, QuantizationMode, QuantType

from .._missing import missing


def needs_quantizer(name: str) -> Any:
    return missing(name, "use quantize_dynamic, quantize_static or MatMulNBitsQuantizer")


write_calibration_table = needs_quantizer("write_calibration_table")
