"""ONNX Runtime's lists of execution providers."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _core, _devices, _plugins
from ._cuda_libraries import preload_dlls
from ._errors import Fail, InvalidArgument, Unsupported, warn

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
# The providers that are built in. Any other name is a plugin's.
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
    """An option of the first built-in provider that is given it; zero if none is."""
    for name, settings in chosen.items():
        if name not in OWN_NAMES or key not in settings:
            continue
        if not settings[key].isdecimal():
            raise InvalidArgument(f"the option '{key}' of {name} is '{settings[key]}'; expected a whole number")
        return int(settings[key])
    return 0


def add(core: _core.Options, name: str, settings: dict[str, str], entries: Mapping[str, str]) -> None:
    """A plugin gets its options, and the session's configuration entries. Those of the others are the session's."""
    if name in OWN_NAMES:
        core.add_provider(_devices.name_of(OWN_NAMES[name], number({name: settings}, "device_id")).encode(), {})
    else:
        shared = {key: value for key, value in entries.items() if key.startswith(("ep.", "session."))}
        core.add_provider(os.fsencode(name), shared | settings)


def public_name(name: str) -> str:
    return name if name in OWN_NAMES else _plugins.provider_of(name)


def portable(chosen: Chosen) -> Providers:
    """Without the options that mean nothing in another process."""
    return [(name, {key: each[key] for key in each.keys() - _STREAM_OPTIONS}) for name, each in chosen.items()]


def _load(name: str, settings: dict[str, str]) -> None:
    """Looks among pip's packages for what Frit does not find by itself."""
    try:
        add(_core.Options(), name, settings, {})
        return
    except InvalidArgument:
        if name in OWN_NAMES or not _plugins.register_from_pip(name):
            raise
    except Unsupported as error:
        if "a library that it needs is missing" not in str(error):
            raise
        preload_dlls()
    add(_core.Options(), name, settings, {})


def why_unavailable(name: str, settings: dict[str, str]) -> str | None:
    number({name: settings}, "device_id")  # A bad option is an error, and no reason to go on without the provider.
    try:
        _load(name, settings)
    except Fail as error:
        is_unknown = isinstance(error, InvalidArgument) and name.endswith("ExecutionProvider")
        return f"Frit has no {name}" if is_unknown else str(error)
    return None


def _available_built_in() -> list[str]:
    return [name for name in OWN_NAMES if why_unavailable(name, {}) is None]


def _with_plugins(built_in: list[str]) -> list[str]:
    *first, last = built_in
    return list(dict.fromkeys([*first, *(device.ep_name for device in _plugins.registered_devices()), last]))


def get_all_providers() -> list[str]:
    return _with_plugins(list(OWN_NAMES))


def get_available_providers() -> list[str]:
    return _with_plugins(_available_built_in())


def get_device() -> str:
    return "GPU" if len(_available_built_in()) > 1 else "CPU"


def get_ep_devices() -> list[_plugins.OrtEpDevice]:
    """The CPU, the devices of the other built-in providers, and then those of the plugins that are registered."""
    built_in = [device for name in reversed(_available_built_in()) for device in _plugins.devices_of(OWN_NAMES[name])]
    return built_in + _plugins.registered_devices()


def of_devices(devices: Sequence[_plugins.OrtEpDevice], options: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The entry in a list of providers that chooses these."""
    if len({device.ep_name for device in devices}) != 1:
        raise InvalidArgument("expected one or more devices of one provider, from get_ep_devices()")
    first, *others = devices
    if not first.ep_metadata.get("library_path"):
        return first.ep_name, {**first.ep_options, **options}
    return ",".join([first.name, *(device.name.rpartition(":")[2] for device in others)]), dict(options)


def pair(providers: Providers, options: Sequence[Mapping[str, Any]] | None) -> Chosen:
    if isinstance(providers, str):
        raise InvalidArgument(f"providers is a list, such as ['{providers}']")
    if options and len(options) != len(providers):
        raise InvalidArgument(f"there are {len(providers)} providers, but {len(options)} provider_options")
    pairs: Chosen = {}
    for index, entry in enumerate(providers):
        name, settings = (entry, options[index] if options else {}) if isinstance(entry, str) else entry
        kind, _, ordinal = name.partition(":")
        if long := next((long for long, short in OWN_NAMES.items() if short == kind), None):
            name, settings = long, {"device_id": ordinal, **settings} if ordinal else settings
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
        for key in sorted(settings.keys() - _HONOURED_OPTIONS - _NEEDLESS_OPTIONS) if name in OWN_NAMES else ():
            warn(f"Frit ignores the option '{key}' of {name}")
    chosen.setdefault(CPU, {})
    return chosen
