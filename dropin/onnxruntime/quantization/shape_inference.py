"""Preparing a model for quantisation."""

from .quant_utils import needs_quantizer

quant_pre_process = needs_quantizer("quant_pre_process")
