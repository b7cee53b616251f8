"""Quantising a model to 8 bits."""

from frit.quantization import quantize_dynamic, quantize_static

from .quant_utils import QuantFormat, QuantizationMode, QuantType, needs_quantizer

DynamicQuantConfig = needs_quantizer("DynamicQuantConfig")
StaticQuantConfig = needs_quantizer("StaticQuantConfig")
get_qdq_config = needs_quantizer("get_qdq_config")
quantize = needs_quantizer("quantize")
