"""Quantising the weights of MatMul in blocks."""

from frit.quantization import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

from .quant_utils import QuantFormat, needs_quantizer

GPTQWeightOnlyQuantConfig = needs_quantizer("GPTQWeightOnlyQuantConfig")
HQQWeightOnlyQuantConfig = needs_quantizer("HQQWeightOnlyQuantConfig")
KQuantWeightOnlyQuantConfig = needs_quantizer("KQuantWeightOnlyQuantConfig")
RTNWeightOnlyQuantConfig = needs_quantizer("RTNWeightOnlyQuantConfig")
