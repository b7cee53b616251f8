"""Quantising with integer operators."""

from .quant_utils import needs_quantizer

ONNXQuantizer = needs_quantizer("ONNXQuantizer")
