"""Quantising the weights of MatMul in blocks."""

from .quant_utils import QuantFormat, needs_quantizer

DefaultWeightOnlyQuantConfig = needs_quantizer("DefaultWeightOnlyQuantConfig")
GPTQWeightOnlyQuantConfig = needs_quantizer("GPTQWeightOnlyQuantConfig")
HQQWeightOnlyQuantConfig = needs_quantizer("HQQWeightOnlyQuantConfig")
KQuantWeightOnlyQuantConfig = needs_quantizer("KQuantWeightOnlyQuantConfig")
MatMulNBitsQuantizer = needs_quantizer("MatMulNBitsQuantizer")
RTNWeightOnlyQuantConfig = needs_quantizer("RTNWeightOnlyQuantConfig")
