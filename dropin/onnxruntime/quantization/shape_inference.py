"""Preparing a model for quantisation."""

from frit.quantization import quant_pre_process
