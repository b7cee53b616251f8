"""Execution providers that were made as plugins for ONNX Runtime, and the devices of every provider."""

import importlib
import importlib.util
import json
import os
import pkgutil
from dataclasses import dataclass, field
from typing import Any

from . import _core
from ._enums import NamedInt
from ._errors import InvalidArgument, Unsupported

_PACKAGE_PREFIX = "onnxruntime_ep_"

# The names that this process has registered. To ask Frit would load the plugins' host for those who use none.
_registered: list[str] = []


class OrtHardwareDeviceType(NamedInt):
    CPU = 0
    GPU = 1
    NPU = 2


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
    ep_options: dict[str, str]
    ep_metadata: dict[str, str]
    ep_vendor: str
    name: str  # Frit's own: it chooses this device in a list of providers.


def register_execution_provider_library(registration_name: str, library_path: str | os.PathLike[str]) -> None:
    """Loads a plugin, which runs its code. `get_ep_devices` then lists its devices."""
    if b"\0" in (path := os.fsencode(library_path)):
        raise InvalidArgument(f"the path {library_path!r} holds a zero byte")
    _core.register_plugin(registration_name, path)
    _registered.append(registration_name)


def unregister_execution_provider_library(registration_name: str) -> None:
    """Sessions that have the plugin keep working."""
    _core.unregister_plugin(registration_name)
    if registration_name in _registered:
        _registered.remove(registration_name)


def _to_device(listed: dict[str, Any]) -> OrtEpDevice:
    hardware = OrtHardwareDevice(
        OrtHardwareDeviceType[listed["type"].upper()],
        *(listed[key] for key in ("hardware_vendor", "vendor_id", "device_id", "hardware_metadata")),
    )
    rest = (listed[key] for key in ("options", "metadata", "vendor", "name"))
    return OrtEpDevice(listed["provider"], hardware, *rest)


def devices_of(name: str) -> list[OrtEpDevice]:
    return [_to_device(listed) for listed in json.loads(_core.describe_provider(os.fsencode(name)))["devices"]]


def registered_devices() -> list[OrtEpDevice]:
    return [device for name in _registered for device in devices_of(name)]


def provider_of(name: str) -> str:
    """ONNX Runtime's name for the provider that a plugin's name, or a device's, chooses."""
    ordinal = name.rpartition(":")[2].partition(",")[0] if ":" in name else ""
    return devices_of(name)[int(ordinal) if ordinal.isdecimal() else 0].ep_name


def _packages() -> list[str]:
    return sorted({module.name for module in pkgutil.iter_modules() if module.name.startswith(_PACKAGE_PREFIX)})


def pip_folders() -> list[str]:
    """Those of the plugins that pip has installed. Imports none."""
    specs = map(importlib.util.find_spec, _packages())
    return [folder for spec in specs if spec for folder in spec.submodule_search_locations or []]


def register_from_pip(name: str) -> bool:
    """Registers the package onnxruntime_ep_NAME, if there is one, as its import may prepare its libraries."""

    def plain(text: str) -> str:
        return text.lower().replace("executionprovider", "").replace("_", "").replace("-", "")

    for package in _packages():
        short = package.removeprefix(_PACKAGE_PREFIX)
        if plain(short) != plain(name.partition(":")[0]) or short in _registered:
            continue
        try:
            path = importlib.import_module(package).get_library_path()
        except (ImportError, OSError, AttributeError, RuntimeError) as error:
            raise Unsupported(f"the package {package} gives no plugin: {error}") from error
        register_execution_provider_library(short, path)
        return True
    return False
