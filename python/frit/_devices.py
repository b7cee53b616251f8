"""Tensors in a device's memory, and the streams that work on them."""

from dataclasses import dataclass

from . import _core

HOST = "cpu"
# CUDA's legacy default stream, which is also PyTorch's.
DEFAULT_STREAM = 1


def name_of(device_type: str, device_id: int) -> str:
    return HOST if device_type.lower() == HOST else f"{device_type.lower()}:{device_id}"


@dataclass
class DeviceTensor:
    """`stream`, unless None, may hold unfinished work on the elements: an asynchronous run's, or another library's."""

    value: _core.Value
    stream: int | None = None

    def ready_on(self, stream: int | None) -> _core.Value:
        """The value, for work that goes into `stream` from now on. For None, the host waits until it is complete."""
        pending = self.stream
        if pending is None or pending == stream:
            return self.value
        if stream is None:
            _core.synchronize_stream(self.value.device, pending)
            self.stream = None
        else:
            _core.order_streams(self.value.device, pending, stream)
        return self.value
