"""The array API's `__dlpack__` protocol, on both sides. libfrit reads and writes the tensors in the capsules."""

from enum import IntEnum
from typing import Any

from . import _core, _devices
from ._devices import HOST, DeviceTensor
from ._errors import InvalidArgument, Unsupported

Device = tuple[int, int]

VERSION = (1, 3)
# As a stream, it asks for no synchronisation.
_NO_STREAM = -1


class DeviceType(IntEnum):
    """Those of DLPack's that Frit can reach. EXTENSION is any provider with its own memory, other than CUDA."""

    CPU = 1
    CUDA = 2
    CUDA_HOST = 3
    EXTENSION = 12
    CUDA_MANAGED = 13


def device_of(name: str) -> Device:
    if name == HOST:
        return DeviceType.CPU, 0
    provider, ordinal = name.split(":")
    return DeviceType.__members__.get(provider.upper(), DeviceType.EXTENSION), int(ordinal)


def consume(producer: Any, stream: int) -> _core.Value | DeviceTensor:
    """Shares the elements of an exporter or a capsule, unless they are on the host and not contiguous.

    A tensor on a device is ready for the work that goes into `stream`.
    """
    if not hasattr(producer, "__dlpack__"):
        value = _core.Value.from_capsule(producer)
        return value if value.device == HOST else DeviceTensor(value, stream)
    kind, _ = producer.__dlpack_device__() if hasattr(producer, "__dlpack_device__") else device_of(HOST)
    if kind not in list(DeviceType):
        raise Unsupported(f"Frit cannot reach the device {getattr(producer, 'device', kind)}; pass tensor.cpu()")
    on_host = kind in (DeviceType.CPU, DeviceType.CUDA_HOST)
    if hasattr(producer, "resolve_conj"):
        # PyTorch exports neither autograd's history nor a lazy conjugate or negation.
        producer = producer.detach().resolve_conj().resolve_neg()
        producer = producer if on_host else producer.contiguous()
    order = {} if on_host else {"stream": stream}
    try:
        capsule = producer.__dlpack__(max_version=VERSION, **order)
    except TypeError:  # The protocol's way to find a producer that is older than DLPack 1.0.
        capsule = producer.__dlpack__(**order)
    return consume(capsule, stream)


def produce(
    tensor: DeviceTensor,
    is_copy: bool,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: Device | None,
    copy: bool | None,
) -> Any:
    """The result of `__dlpack__`. `is_copy` says that the tensor is already a copy of what the caller exports."""
    source = tensor.value.device
    target = source if dl_device is None else _name_of(tuple(dl_device), source)
    _check_stream(stream, target)
    if copy is not None and not copy and (is_copy or target != source):
        reason = "is misaligned or byte-swapped" if is_copy else f"is on {source}, not {target}"
        raise BufferError(f"the tensor {reason}, and copy=False forbids a copy")
    if target != source or (copy and not is_copy):
        value, is_copy = tensor.ready_on(None).copy_to(target), True
    elif stream == _NO_STREAM:
        value = tensor.value
    else:
        value = tensor.ready_on(stream or _devices.DEFAULT_STREAM)
    return value.to_capsule(max_version is not None and max_version[0] >= VERSION[0], is_copy)


def _name_of(device: tuple[int, ...], own: str) -> str:
    for name in (own, HOST, f"cuda:{device[1]}"):
        if device_of(name) == device:
            return name
    raise BufferError(f"Frit cannot export to DLPack's device {device}; it knows the CPU and CUDA")


def _check_stream(stream: int | None, device: str) -> None:
    if stream is None:
        return
    if device == HOST:
        raise InvalidArgument(f"the stream is {stream}; a tensor on the CPU takes only None")
    if not isinstance(stream, int) or (stream < 1 and stream != _NO_STREAM):
        raise InvalidArgument(f"the stream is {stream}; expected its address, 1 or 2 for a default stream, or -1")
