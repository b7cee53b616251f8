"""The choice of execution providers, which in ONNX Runtime never fails: the CPU takes over."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import frit
from frit._enums import NamedInt
from frit._providers import CPU, CUDA, Chosen, Providers, pair, why_unavailable

# ONNX Runtime's CPU package lists it as available, though it runs no node of an ordinary model.
_AZURE = "AzureExecutionProvider"
_CUDA_DEFAULTS = {"device_id": "0", "use_tf32": "1"}
_FLAGS = {"True": "1", "true": "1", "False": "0", "false": "0"}


class OrtExecutionProviderDevicePolicy(NamedInt):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def choose(providers: Providers | None, options: Sequence[Mapping[str, Any]] | None) -> Chosen:
    """Those of the providers that will run, ending with the CPU."""
    try:
        listed = pair(providers or [], options)
    except (frit.Fail, AttributeError, LookupError, TypeError, ValueError) as error:
        _warn(f"Running on the CPU, as the providers are not a list of names, each with a dict of options: {error}")
        listed = {}
    chosen: Chosen = {}
    for name, settings in listed.items():
        if name == CUDA:
            settings = _CUDA_DEFAULTS | {key: _FLAGS.get(text, text) for key, text in settings.items()}
        if name == _AZURE:
            continue
        if reason := why_unavailable(name, settings):
            # Programs filter this warning by its first words.
            _warn(f"Specified provider '{name}' is not in available provider names: {reason}")
        elif name != CPU and CPU not in chosen:
            chosen[name] = settings
        else:
            chosen[CPU] = {}
    return chosen | {CPU: {}}
