"""Frit's fusions name no model, so one class serves all."""

from .onnx_model import OnnxModel

BertOnnxModel = OnnxModel
