"""Static quantisation by ONNX Runtime, for the benchmark."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from common import Feeds


def quantize_statically(source: Callable[[], Path], feeds: Callable[[], Feeds], path: Path) -> None:
    """QDQ with a scale for each filter. Activations are unsigned, which ONNX Runtime prefers on x86."""
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
    from onnxruntime.quantization.shape_inference import quant_pre_process

    quant_pre_process(source(), path, skip_symbolic_shape=True)
    calibration = SimpleNamespace(get_next=partial(next, iter([feeds()]), None))
    quantize_static(path, path, calibration, QuantFormat.QDQ, per_channel=True, activation_type=QuantType.QUInt8)
