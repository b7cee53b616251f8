"""The names of ONNX Runtime's binding."""

from frit import (
    ExecutionMode,
    ExecutionOrder,
    Fail,
    GraphOptimizationLevel,
    InvalidArgument,
    ModelMetadata,
    NodeArg,
    NoSuchFile,
    OrtEpDevice,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    get_ep_devices,
    register_execution_provider_library,
    set_default_logger_severity,
    set_default_logger_verbosity,
    unregister_execution_provider_library,
)
from frit import Unsupported as NotImplemented

from .._devices import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from .._errors import (
    DeviceReset,
    EngineError,
    EPFail,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NotFound,
    RuntimeException,
)
from .._io_binding import SessionIOBinding
from .._missing import OrtSparseFormat, SparseTensor, missing
from .._options import RunOptions, SessionOptions
from .._process import (
    create_and_register_allocator,
    create_and_register_allocator_v2,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    set_global_thread_pool_sizes,
    set_seed,
)
from .._session import InnerSession as InferenceSession
from .._values import OrtValue, OrtValueVector

get_default_session_options = SessionOptions
get_all_operator_schema = missing("get_all_operator_schema", "ONNX's are in onnx.defs")
get_all_opkernel_def = missing("get_all_opkernel_def", "its documentation lists the operators")
