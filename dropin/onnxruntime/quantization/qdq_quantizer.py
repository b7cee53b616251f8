"""Quantising with QuantizeLinear and DequantizeLinear."""

from .quant_utils import needs_quantizer

QDQQuantizer = needs_quantizer("QDQQuantizer")
