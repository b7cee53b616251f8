"""Finding the ranges of a model's activations."""

from frit.quantization import CalibrationDataReader, CalibrationMethod

from .quant_utils import needs_quantizer

CalibraterBase = needs_quantizer("CalibraterBase")
MinMaxCalibrater = needs_quantizer("MinMaxCalibrater")
TensorData = needs_quantizer("TensorData")
TensorsData = needs_quantizer("TensorsData")
create_calibrator = needs_quantizer("create_calibrator")
