"""Frit, an ONNX inference runtime. `import frit as ort` runs code that was written for ONNX Runtime."""

from . import _core, quantization
from ._completion import Completion, Piece, TokenLogprob
from ._cuda_libraries import preload_dlls
from ._errors import Fail, InvalidArgument, NoSuchFile, OutOfMemory, PromptTooLong, Unsupported
from ._generator import Generator
from ._io_binding import IOBinding
from ._metadata import ModelMetadata, NodeArg
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._ort_value import OrtValue
from ._plugins import (
    OrtEpDevice,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from ._providers import get_all_providers, get_available_providers, get_device, get_ep_devices
from ._session import InferenceSession
from ._token_generator import Generated
from ._transcriber import Segment, Transcriber, Transcription

__all__ = [
    "Completion",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "Generated",
    "Generator",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "OrtEpDevice",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtValue",
    "OutOfMemory",
    "Piece",
    "PromptTooLong",
    "RunOptions",
    "Segment",
    "SessionOptions",
    "TokenLogprob",
    "Transcriber",
    "Transcription",
    "Unsupported",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_ep_devices",
    "preload_dlls",
    "quantization",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "unregister_execution_provider_library",
]
__version__ = _core.version()


def set_default_logger_severity(severity: int, /) -> None:
    """Frit keeps no log. Its warnings are Python's."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Frit keeps no log."""


def disable_telemetry_events() -> None:
    """Frit sends nothing anywhere."""
