"""The choice of execution providers, which in ONNX Runtime never fails: the CPU takes over."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import frit
from frit._options import NamedInt
from frit._providers import CPU, CUDA, Chosen, Providers, pair, why_unavailable

from ._devices import OrtDeviceVendorId

# ONNX Runtime's CPU package lists it as available, though it runs no node of an ordinary model.
_AZURE = "AzureExecutionProvider"
_CUDA_DEFAULTS = {"device_id": "0", "use_tf32": "1"}
_FLAGS = {"True": "1", "true": "1", "False": "0", "false": "0"}


class OrtHardwareDeviceType(NamedInt):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtExecutionProviderDevicePolicy(NamedInt):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


@dataclass
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass
class OrtEpDevice:
    ep_name: str
    device: OrtHardwareDevice
    ep_options: dict[str, str] = field(default_factory=dict)
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_vendor: str = "Frit"


def cpu_device() -> OrtEpDevice:
    return OrtEpDevice(CPU, OrtHardwareDevice(OrtHardwareDeviceType.CPU))


def get_ep_devices() -> list[OrtEpDevice]:
    """The CPU, and then each GPU that CUDA can use."""
    devices = [cpu_device()]
    while why_unavailable(CUDA, options := {"device_id": str(len(devices) - 1)}) is None:
        gpu = OrtHardwareDevice(OrtHardwareDeviceType.GPU, "NVIDIA", OrtDeviceVendorId.NVIDIA.value)
        devices.append(OrtEpDevice(CUDA, gpu, options))
    return devices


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
        elif name == CUDA and CPU not in chosen:
            chosen[CUDA] = settings
        else:
            chosen[CPU] = {}
    return chosen | {CPU: {}}
