"""ONNX Runtime's Python package, served by Frit. It keeps ONNX Runtime's defaults where `frit` has others."""

from frit import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    ModelMetadata,
    NodeArg,
    OrtEpDevice,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    get_ep_devices,
    preload_dlls,
    register_execution_provider_library,
    set_default_logger_severity,
    set_default_logger_verbosity,
    unregister_execution_provider_library,
)

from ._devices import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from ._io_binding import IOBinding, SessionIOBinding
from ._missing import (
    AdapterFormat,
    LoraAdapter,
    ModelCompiler,
    OrtCompileApiFlags,
    OrtSparseFormat,
    OrtSyncStream,
    SparseTensor,
)
from ._options import RunOptions, SessionOptions
from ._process import (
    create_and_register_allocator,
    create_and_register_allocator_v2,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    print_debug_info,
    set_default_logger_callback,
    set_global_thread_pool_sizes,
    set_seed,
)
from ._providers import OrtExecutionProviderDevicePolicy
from ._session import InferenceSession
from ._values import OrtValue, copy_tensors

# isort: split
# Programs reach these as attributes, without importing them.
from .capi import _pybind_state, onnxruntime_inference_collection
from .capi.build_and_package_info import __version__, package_name

version = __version__
cuda_version = ""
