"""ONNX Runtime's lists of execution providers."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import _core
from ._cuda_libraries import preload_dlls
from ._errors import Fail, InvalidArgument, Unsupported, warn

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
OWN_NAMES = {CUDA: "cuda", CPU: "cpu"}

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
# Each provider's options, in order of priority.
Chosen = dict[str, dict[str, str]]

_STREAM_OPTIONS = {"has_user_compute_stream", "user_compute_stream"}
_HONOURED_OPTIONS = {"device_id", "gpu_mem_limit", "use_tf32", *_STREAM_OPTIONS}
# These tune ONNX Runtime's allocator, kernel search and launches, which Frit arranges for itself.
_NEEDLESS_OPTIONS = {
    "arena_extend_strategy",
    "cudnn_conv1d_pad_to_nc1d",
    "cudnn_conv_algo_search",
    "cudnn_conv_use_max_workspace",
    "do_copy_in_default_stream",
    "enable_cuda_graph",
    "enable_skip_layer_norm_strict_mode",
    "fuse_conv_bias",
    "prefer_nhwc",
    "sdpa_kernel",
    "tunable_op_enable",
    "tunable_op_max_tuning_duration_ms",
    "tunable_op_tuning_enable",
    "use_arena",
    "use_ep_level_unified_stream",
}


def number(chosen: Chosen, key: str) -> int:
    """An option of the CUDA provider; zero if it is not given."""
    text = chosen.get(CUDA, {}).get(key, "0")
    if not text.isdecimal():
        raise InvalidArgument(f"the option '{key}' of {CUDA} is '{text}'; expected a whole number")
    return int(text)


def device_name(name: str, chosen: Chosen) -> str:
    return f"{OWN_NAMES[name]}:{number(chosen, 'device_id')}" if name == CUDA else OWN_NAMES[name]


def portable(chosen: Chosen) -> Providers:
    """Without the options that mean nothing in another process."""
    return [(name, {key: each[key] for key in each.keys() - _STREAM_OPTIONS}) for name, each in chosen.items()]


def _why_not_loaded(device: str) -> str | None:
    try:
        _core.Options().add_provider(device)
    except Fail as error:
        return str(error)
    return None


def why_unavailable(name: str, settings: dict[str, str]) -> str | None:
    if name not in OWN_NAMES:
        return f"Frit has no {name}"
    device = device_name(name, {name: settings})
    reason = _why_not_loaded(device)
    if reason and "a library that it needs is missing" in reason:
        preload_dlls()
        return _why_not_loaded(device)
    return reason


def get_all_providers() -> list[str]:
    return list(OWN_NAMES)


def get_available_providers() -> list[str]:
    return [name for name in OWN_NAMES if why_unavailable(name, {}) is None]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def pair(providers: Providers, options: Sequence[Mapping[str, Any]] | None) -> Chosen:
    if isinstance(providers, str):
        raise InvalidArgument(f"providers is a list, such as ['{providers}']")
    if options and len(options) != len(providers):
        raise InvalidArgument(f"there are {len(providers)} providers, but {len(options)} provider_options")
    pairs: Chosen = {}
    for index, entry in enumerate(providers):
        name, settings = (entry, options[index] if options else {}) if isinstance(entry, str) else entry
        name = next((long for long, short in OWN_NAMES.items() if short == name), name)
        pairs.setdefault(name, {key: str(value) for key, value in settings.items()})
    return pairs


def choose(providers: Providers | None, options: Sequence[Mapping[str, Any]] | None = None) -> Chosen:
    """Those of the providers that will run, ending with the CPU."""
    chosen: Chosen = {}
    missing = []
    for name, settings in pair(providers or [CPU], options).items():
        if reason := why_unavailable(name, settings):
            missing.append(reason)
        elif CPU not in chosen:
            chosen[name] = settings
    if not chosen:
        raise Unsupported(f"{'; '.join(missing)}. Add '{CPU}' to the providers to fall back on it")
    if missing:
        warn(f"{'; '.join(missing)}. Going on with {', '.join(chosen)}")
    for name, settings in chosen.items():
        for key in sorted(settings.keys() - _HONOURED_OPTIONS - _NEEDLESS_OPTIONS):
            warn(f"Frit ignores the option '{key}' of {name}")
    chosen.setdefault(CPU, {})
    return chosen
