"""The command for preparing a model for quantisation."""

from .shape_inference import quant_pre_process
