"""frit.quantization, under ONNX Runtime's module names. What it lacks can be imported, but a call is an error."""

from .calibrate import (
    CalibraterBase,
    CalibrationDataReader,
    CalibrationMethod,
    MinMaxCalibrater,
    TensorData,
    TensorsData,
    create_calibrator,
)
from .qdq_quantizer import QDQQuantizer
from .quant_utils import QuantFormat, QuantizationMode, QuantType, write_calibration_table
from .quantize import DynamicQuantConfig, StaticQuantConfig, get_qdq_config, quantize, quantize_dynamic, quantize_static
from .shape_inference import quant_pre_process
