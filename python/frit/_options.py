"""Options for sessions and runs."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _convert, _core, _dtypes, _providers
from ._enums import NamedInt
from ._errors import InvalidArgument, warn
from ._plugins import OrtEpDevice


class GraphOptimizationLevel(NamedInt):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(NamedInt):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(NamedInt):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_STRICT = "session.disable_cpu_ep_fallback"
_FLUSH_DENORMALS = "session.set_denormal_as_zero"
_WEIGHT_CACHE = "frit.weight_cache"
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


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """A session copies its options, so later changes do not reach it."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str | os.PathLike[str] = ""
    enable_profiling: bool = False
    profile_file_prefix: str | os.PathLike[str] = "onnxruntime_profile_"

    # Frit's own.
    precision: DTypeLike = "float32"
    keep_float32: list[str] = field(default_factory=list)
    disabled_passes: list[str] = field(default_factory=list)
    skip_padding: bool = False
    memory_limit: int = 0  # In bytes, on the host. Zero is no limit.
    kv_cache_limit: int = 0  # In bytes, for a Generator. Zero takes what memory allows.
    max_autotune: bool = False
    flush_denormals: bool = False
    weight_cache: str | os.PathLike[str] | None = None  # A folder.
    seed: int | None = None  # For the random operators that have none of their own.

    # Accepted for ONNX Runtime's sake.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _dims: dict[tuple[str, bool], int] = field(default_factory=dict, repr=False)  # With whether it is a denotation.
    _shared_initializers: dict[str, Any] = field(default_factory=dict, repr=False)
    _external_initializers: dict[str, Any] = field(default_factory=dict, repr=False)
    _external_files: dict[str, tuple[Any, int]] = field(default_factory=dict, repr=False)
    _operator_libraries: list[bytes] = field(default_factory=list, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    # For a session that is given none.
    _providers: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list, repr=False)

    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        self._providers.append((name, dict(options)))

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str], /) -> None:
        self.add_provider(*_providers.of_devices(devices, options))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_free_dimension_override_by_name(self, name: str, value: int, /) -> None:
        self._dims[name, False] = value

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int, /) -> None:
        self._dims[denotation, True] = value

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        is_honoured = key in (EXTERNAL_DATA_FOLDER, _STRICT, _FLUSH_DENORMALS, _WEIGHT_CACHE) or key.startswith("ep.")
        if not is_honoured and key not in _NEEDLESS_ENTRIES:
            warn(f"Frit ignores the session configuration entry '{key}'")
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _look_up(self._entries, key)

    def register_custom_ops_library(self, path: str | os.PathLike[str], /) -> None:
        """Loads a custom-operator library that was made for ONNX Runtime, which runs its code."""
        _core.Options().add_operator_library(encode_path(path))  # A bad library fails here, and not with the model.
        self._operator_libraries.append(encode_path(path))

    def add_initializer(self, name: str, value: Any, /) -> None:
        """Replaces the initializer of this name in models that have one. Sessions share the tensor, so it must stay."""
        self._shared_initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any], /) -> None:
        """Replaces initializers that the model must have, and whose data it may lack. A session copies the tensors."""
        _require_equal_lengths(names=names, values=values)
        self._external_initializers.update(zip(names, values, strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Takes the external data at these locations from the start of each buffer. A session copies all but bytes."""
        _require_equal_lengths(names=names, buffers=buffers, lengths=lengths)
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            if not 0 <= length <= (size := memoryview(buffer).nbytes):
                raise InvalidArgument(f"the length of '{name}' is {length}, but its buffer has {size} bytes")
            self._external_files[name] = buffer, length

    def __deepcopy__(self, memo: object) -> "SessionOptions":
        """The copy has lists and dictionaries of its own, but shares the weights in them."""
        duplicate = copy.copy(self)
        for each in fields(self):
            setattr(duplicate, each.name, copy.copy(getattr(self, each.name)))
        return duplicate


class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that were given these options."""

    timeout: float | None = None  # Frit's own: the seconds after which a run stops.

    # Accepted for ONNX Runtime's sake.
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    only_execute_path_to_fetches = False

    def __init__(self) -> None:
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


def _require_equal_lengths(**lists: Sequence[object]) -> None:
    if len({len(each) for each in lists.values()}) > 1:
        counts = ", ".join(f"{len(each)} {name}" for name, each in lists.items())
        raise InvalidArgument(f"there are {counts}; expected as many of each")


def encode_path(path: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise InvalidArgument(f"the path {path!r} holds a zero byte")
    return encoded


def precision_of(options: SessionOptions) -> _dtypes.ElementType:
    short_names = {"fp32": "float32", "tf32": "float32", "fp16": "float16", "bf16": "bfloat16"}
    given = options.precision
    try:
        return _dtypes.element_type(short_names.get(given, given) if isinstance(given, str) else given)
    except TypeError:
        raise InvalidArgument(f"the precision is {given!r}; expected float32, tf32, float16 or bfloat16") from None


def compiled_path(options: SessionOptions, providers: _providers.Chosen, model_path: str | None) -> bytes:
    """Where the model is to be saved with its EPContext nodes; empty if it is not."""
    if options._entries.get("ep.context_enable") != "1" or providers.keys() <= _providers.OWN_NAMES.keys():
        return b""
    if path := options._entries.get("ep.context_file_path"):
        return encode_path(path)
    if model_path is None:
        raise InvalidArgument("to compile a model that is in memory, set the entry ep.context_file_path")
    return encode_path(f"{Path(model_path).with_suffix('')}_ctx.onnx")


def uses_tf32(options: SessionOptions, providers: _providers.Chosen) -> bool:
    named = isinstance(options.precision, str) and options.precision == "tf32"
    return named or _providers.number(providers, "use_tf32") != 0


def _replace_weights(core: _core.Options, options: SessionOptions) -> None:
    # The caller may reuse external data once the session is made, but a session may read its model again.
    for name, value in _convert.to_values(options._external_initializers, {}).items():
        core.set_initializer(name, value if value.dtype == _dtypes.STRING.code else value.copy_to("cpu"), True)
    for name, value in _convert.to_values(options._shared_initializers, {}).items():
        core.set_initializer(name, value, name in options._external_initializers)
    for location, (buffer, length) in options._external_files.items():
        contents = np.frombuffer(buffer, np.uint8, length)
        core.set_external_file(location, _convert.to_value(contents if isinstance(buffer, bytes) else contents.copy()))


def to_core(options: SessionOptions, providers: _providers.Chosen) -> _core.Options:
    core = _core.Options()
    for name, settings in providers.items():
        _providers.add(core, name, settings, options._entries)
    for name, limit in (("the memory limit", options.memory_limit), ("the KV cache's limit", options.kv_cache_limit)):
        if limit < 0:
            raise InvalidArgument(f"{name} is {limit}; expected zero or more")
    core.set_memory_limit(options.memory_limit, _providers.number(providers, "gpu_mem_limit"))
    core.set_strict(options._entries.get(_STRICT) == "1")
    core.set_kv_cache_limit(options.kv_cache_limit)
    core.set_max_autotune(options.max_autotune)
    core.set_flush_denormals(bool(options.flush_denormals) or options._entries.get(_FLUSH_DENORMALS) == "1")
    core.set_weight_cache(encode_path(options.weight_cache or options._entries.get(_WEIGHT_CACHE, "")))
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
    for (key, is_denotation), extent in options._dims.items():
        core.override_dims(key, is_denotation, extent)
    if options.seed is not None:
        core.set_seed(int(options.seed) % 2**64)
    if options.enable_profiling:
        core.set_profiling(encode_path(options.profile_file_prefix))
    for path in options._operator_libraries:
        core.add_operator_library(path)
    _replace_weights(core, options)
    return core
