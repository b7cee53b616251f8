"""Options for sessions and runs."""

import enum
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import DTypeLike

from . import _core, _dtypes, _providers
from ._errors import InvalidArgument, Unsupported, warn


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_STRICT = "session.disable_cpu_ep_fallback"
_ASYNCHRONOUS = "disable_synchronize_execution_providers"
_SHRINK = "memory.enable_memory_arena_shrinkage"
# These tune ONNX Runtime's threads, allocators and loader.
_NEEDLESS_ENTRIES = {
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op.allow_spinning",
    "session.intra_op.allow_spinning",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
}


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """A session copies its options, so later changes do not reach it."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""

    # Frit's own.
    precision: DTypeLike = "float32"
    keep_float32: list[str] = field(default_factory=list)
    disabled_passes: list[str] = field(default_factory=list)
    skip_padding: bool = False
    memory_limit: int = 0  # In bytes, on the host. Zero is no limit.
    max_autotune: bool = False

    # Accepted for ONNX Runtime's sake.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _dims: dict[str, int] = field(default_factory=dict, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_free_dimension_override_by_name(self, name: str, value: int, /) -> None:
        self._dims[name] = value

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int, /) -> None:
        warn(f"Frit leaves the dimension '{denotation}' free; use add_free_dimension_override_by_name")

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        if key not in (EXTERNAL_DATA_FOLDER, _STRICT) and key not in _NEEDLESS_ENTRIES:
            warn(f"Frit ignores the session configuration entry '{key}'")
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _look_up(self._entries, key)

    def register_custom_ops_library(self, path: str, /) -> None:
        warn(f"Frit cannot load ONNX Runtime's operator library {path}; a model that needs it will not load")

    def add_initializer(self, name: str, value: Any, /) -> None:
        # Going on with the file's own weights could give a wrong answer.
        raise Unsupported(f"Frit cannot replace the initializer '{name}'; save it in the model, or make it an input")

    def add_external_initializers(self, names: list[str], values: list[Any], /) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)


class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that were given these options."""

    def __init__(self) -> None:
        self.timeout: float | None = None  # Frit's own: the seconds after which a run stops.
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._stop = _core.Flag()

    @property
    def terminate(self) -> bool:
        return self._stop.raised

    @terminate.setter
    def terminate(self, raised: bool) -> None:
        self._stop.raised = bool(raised)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        if key not in ("gpu_graph_id", _ASYNCHRONOUS, _SHRINK):
            warn(f"Frit ignores the run configuration entry '{key}'")
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _look_up(self._entries, key)

    def _trims(self) -> bool:
        return bool(self._entries.get(_SHRINK))

    def _is_asynchronous(self) -> bool:
        return self._entries.get(_ASYNCHRONOUS) == "1"


def _look_up(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgument(f"there is no configuration entry '{key}'")
    return entries[key]


def precision_of(options: SessionOptions) -> _dtypes.ElementType:
    short_names = {"fp32": "float32", "tf32": "float32", "fp16": "float16", "bf16": "bfloat16"}
    given = options.precision
    try:
        return _dtypes.element_type(short_names.get(given, given) if isinstance(given, str) else given)
    except TypeError:
        raise InvalidArgument(f"the precision is {given!r}; expected float32, tf32, float16 or bfloat16") from None


def uses_tf32(options: SessionOptions, providers: _providers.Chosen) -> bool:
    named = isinstance(options.precision, str) and options.precision == "tf32"
    return named or _providers.number(providers, "use_tf32") != 0


def to_core(options: SessionOptions, providers: _providers.Chosen) -> _core.Options:
    core = _core.Options()
    for name in providers:
        core.add_provider(_providers.device_name(name, providers))
    if options.memory_limit < 0:
        raise InvalidArgument(f"the memory limit is {options.memory_limit}; expected zero or more")
    core.set_memory_limit(options.memory_limit, _providers.number(providers, "gpu_mem_limit"))
    core.set_strict(options._entries.get(_STRICT) == "1")
    core.set_max_autotune(options.max_autotune)
    core.set_skip_padding(options.skip_padding)
    core.set_threads(options.intra_op_num_threads)
    core.set_precision(precision_of(options).code)
    core.set_tf32(uses_tf32(options, providers))
    core.set_fusion(options.graph_optimization_level > GraphOptimizationLevel.ORT_ENABLE_BASIC)
    plain = options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
    for name in _core.pass_names() if plain else options.disabled_passes:
        core.disable_pass(name)
    for name in options.keep_float32:
        core.keep_float32(name)
    for name, extent in options._dims.items():
        core.set_dim(name, extent)
    return core
