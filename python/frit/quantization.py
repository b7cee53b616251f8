"""Quantises models: `quantize_model` is Frit's own call, and the rest is ONNX Runtime's interface to the same code."""

import abc
import enum
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ._errors import InvalidArgument, Unsupported
from ._quantize import StrPath, draft_of, quantize_model, save_proto

__all__ = [
    "CalibrationDataReader",
    "CalibrationMethod",
    "DefaultWeightOnlyQuantConfig",
    "MatMulNBitsQuantizer",
    "QuantFormat",
    "QuantType",
    "QuantizationMode",
    "quant_pre_process",
    "quantize_dynamic",
    "quantize_model",
    "quantize_static",
]

_C = TypeVar("_C", bound="_Choice")
_OPERATORS = ("Conv", "Gather", "Gemm", "MatMul")
# The extra options that say what Frit does anyway.
_ALWAYS = {"EnableSubgraph": True, "MatMulConstBOnly": True, "WeightSymmetric": True}
_NEVER = ("AddQDQPairToWeight", "CalibMovingAverage", "DedicatedQDQPair", "ForceQuantizeNoInputCheck", "SmoothQuant")


class _Choice(enum.Enum):
    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_string(cls: type[_C], name: str) -> _C:
        if name not in cls.__members__:
            raise ValueError(f"the {cls.__name__} is '{name}'; expected one of {', '.join(cls.__members__)}")
        return cls[name]


class QuantizationMode(_Choice):
    IntegerOps = 0
    QLinearOps = 1


class QuantFormat(_Choice):
    QOperator = 0
    QDQ = 1


class QuantType(_Choice):
    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6


class CalibrationMethod(enum.Enum):
    MinMax = 0
    Entropy = 1
    Percentile = 2
    Distribution = 3


class _Reader(Protocol):
    def get_next(self) -> Mapping[str, Any] | None: ...


class CalibrationDataReader(abc.ABC):
    @abc.abstractmethod
    def get_next(self) -> dict[str, Any] | None:
        """The inputs of the next run, or None after the last."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self

    def __next__(self) -> dict[str, Any]:
        if (feeds := self.get_next()) is None:
            raise StopIteration
        return feeds


def _require(name: str, given: object, *implemented: object) -> None:
    if given not in implemented:
        choices = " or ".join(map(str, implemented))
        raise Unsupported(f"Frit's quantiser does not implement {name}={given}; it takes {choices}")


def _is_signed(name: str, given: QuantType) -> bool:
    _require(name, given, QuantType.QInt8, QuantType.QUInt8)
    return given == QuantType.QInt8


def _extra_settings(options: Mapping[str, Any] | None, **settings_by_option: str) -> dict[str, Any]:
    given = dict(options or {})
    settings = {setting: given.pop(option) for option, setting in settings_by_option.items() if option in given}
    fixed = _ALWAYS | dict.fromkeys((*_NEVER, "ActivationSymmetric"), False)
    for option, value in given.items():
        if option not in fixed:
            raise Unsupported(f"Frit's quantiser does not implement the extra option {option}")
        _require(option, value, fixed[option])
    return settings


def _operators(op_types: Iterable[str] | None) -> list[str]:
    operators = list(op_types or ())
    for operator in operators:
        _require("op_types_to_quantize", operator, *_OPERATORS)
    return operators


def _samples(reader: _Reader) -> Iterator[Mapping[str, Any]]:
    while feeds := reader.get_next():
        yield feeds


def _quantize(model: Any, output: StrPath, samples: Iterable[Mapping[str, Any]] = (), **settings: Any) -> None:
    """Unlike Frit's own call, ONNX Runtime's may be asked to replace their input."""
    if isinstance(model, str | os.PathLike) and os.path.exists(output) and os.path.samefile(model, output):
        with draft_of(output) as draft:
            quantize_model(model, draft, samples, measure=False, **settings)
    else:
        quantize_model(model, output, samples, measure=False, **settings)


def quantize_dynamic(
    model_input: Any,
    model_output: StrPath,
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, Any] | None = None,
) -> None:
    """8-bit weights, with activations that each run quantises."""
    operators = _operators(op_types_to_quantize)
    _quantize(
        model_input,
        model_output,
        operators=[*operators, "Gemm"] if "MatMul" in operators else operators,
        per_channel=bool(per_channel),
        reduce_range=bool(reduce_range),
        signed_weights=_is_signed("weight_type", weight_type),
        nodes=nodes_to_quantize,
        exclude=nodes_to_exclude,
        external_data=bool(use_external_data_format),
        **_extra_settings(extra_options),
    )


def quantize_static(
    model_input: Any,
    model_output: StrPath,
    calibration_data_reader: _Reader | None = None,
    quant_format: QuantFormat = QuantFormat.QDQ,
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    activation_type: QuantType = QuantType.QInt8,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    calibration_providers: Sequence[str] | None = None,
    extra_options: Mapping[str, Any] | None = None,
    calibration_cache_path: StrPath | None = None,
) -> None:
    """8-bit weights and activations in QDQ form, with ranges from the reader's samples."""
    _require("quant_format", quant_format, QuantFormat.QDQ)
    _require("calibrate_method", calibrate_method, *list(CalibrationMethod)[:3])
    _require("calibration_providers", list(calibration_providers or ()), [], ["CPUExecutionProvider"])
    _require("calibration_cache_path", calibration_cache_path, None)
    if calibration_data_reader is None:
        raise InvalidArgument("static quantisation needs a calibration_data_reader")
    _quantize(
        model_input,
        model_output,
        _samples(calibration_data_reader),
        method="static",
        calibration=calibrate_method.name.lower(),
        operators=_operators(op_types_to_quantize),
        per_channel=bool(per_channel),
        reduce_range=bool(reduce_range),
        signed_activations=_is_signed("activation_type", activation_type),
        signed_weights=_is_signed("weight_type", weight_type),
        nodes=nodes_to_quantize,
        exclude=nodes_to_exclude,
        external_data=bool(use_external_data_format),
        **_extra_settings(extra_options, ActivationSymmetric="symmetric_activations", CalibPercentile="percentile"),
    )


def quant_pre_process(
    input_model: Any, output_model_path: StrPath, *hints: object, save_as_external_data: bool = False, **more: object
) -> None:
    """Copies the model. Frit's quantiser infers shapes and folds constants itself, so no hint for those matters."""
    import onnx

    model = onnx.load(input_model) if isinstance(input_model, str | os.PathLike) else input_model
    save_proto(model, output_model_path, save_as_external_data)


class DefaultWeightOnlyQuantConfig:
    def __init__(
        self,
        block_size: int = 128,
        is_symmetric: bool = False,
        accuracy_level: int | None = None,
        quant_format: QuantFormat = QuantFormat.QOperator,
        op_types_to_quantize: Sequence[str] | None = None,
        quant_axes: Sequence[tuple[str, int]] | None = None,
        bits: int = 4,
        channel_wised_quantize: bool = False,
    ) -> None:
        _require("quant_format", quant_format, QuantFormat.QOperator)
        _require("bits", bits, 4, 8)
        _require("channel_wised_quantize", channel_wised_quantize, False)
        for axis in quant_axes or ():
            _require("quant_axes", tuple(axis), ("MatMul", 0), ("Gather", 1))
        self.block_size, self.is_symmetric, self.accuracy_level = block_size, is_symmetric, accuracy_level
        self.op_types_to_quantize, self.bits = set(_operators(op_types_to_quantize or ["MatMul"])), bits


class _QuantizedModel:
    def __init__(self, model: Any) -> None:
        self.model = model

    def save_model_to_file(self, output_path: StrPath, use_external_data_format: bool = False) -> None:
        save_proto(self.model, output_path, use_external_data_format)


class MatMulNBitsQuantizer:
    """Weights in blocks. After `process()`, `model.model` is the result, and `model.save_model_to_file` saves it."""

    model: _QuantizedModel

    def __init__(
        self,
        model: Any,
        bits: int = 4,
        block_size: int = 128,
        is_symmetric: bool = False,
        accuracy_level: int | None = None,
        nodes_to_exclude: Sequence[str] | None = None,
        nodes_to_include: Sequence[str] | None = None,
        quant_format: QuantFormat = QuantFormat.QOperator,
        op_types_to_quantize: Sequence[str] | None = None,
        quant_axes: Sequence[tuple[str, int]] | None = None,
        channel_wised_quantize: bool = False,
        algo_config: DefaultWeightOnlyQuantConfig | None = None,
    ) -> None:
        _require("nodes_to_include", nodes_to_include or None, None)
        self._source, self.nodes_to_exclude = model, set(nodes_to_exclude or ())
        self.algo_config = algo_config or DefaultWeightOnlyQuantConfig(
            block_size,
            is_symmetric,
            accuracy_level,
            quant_format,
            op_types_to_quantize,
            quant_axes,
            bits,
            channel_wised_quantize,
        )
        _require("algo_config", type(self.algo_config).__name__, DefaultWeightOnlyQuantConfig.__name__)

    def process(self) -> None:
        import onnx

        config = self.algo_config
        with tempfile.TemporaryDirectory() as folder:
            quantize_model(
                self._source,
                result := Path(folder, "model.onnx"),
                method="blocks",
                bits=config.bits,
                block_size=config.block_size,
                symmetric_blocks=bool(config.is_symmetric),
                accuracy_level=config.accuracy_level or 0,
                operators=config.op_types_to_quantize,
                exclude=self.nodes_to_exclude,
            )
            self.model = _QuantizedModel(onnx.load(result))
