"""Inputs and outputs that stay attached from run to run."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from . import _convert, _core, _devices, _dtypes
from ._devices import DeviceTensor
from ._errors import InvalidArgument
from ._options import RunOptions
from ._ort_value import OrtValue

if TYPE_CHECKING:
    from ._session import InferenceSession


def _view(
    name: str, device: str, element_type: int | DTypeLike, shape: Sequence[int], address: int
) -> _convert.Array | DeviceTensor:
    kind = _dtypes.element_type(element_type)
    if kind is _dtypes.STRING:
        raise InvalidArgument(f"'{name}' cannot be bound to strings by address")
    size = math.prod(shape) * kind.numpy.itemsize
    if min(shape, default=0) < 0 or (size > 0 and not address):
        raise InvalidArgument(f"'{name}' cannot be bound to the shape {list(shape)} at the address {address}")
    if device != _devices.HOST:
        return DeviceTensor(_core.Value.borrow_on(device, kind.code, address, shape))
    return np.ndarray(shape, kind.numpy, _core.memory_at(address, size) if size else None)


def _as_buffer(name: str, bound: OrtValue, stream: int) -> _core.Value:
    value = _convert.to_value(bound._tensor(), stream=stream)
    if not bound._is_at(value):
        raise InvalidArgument(f"the buffer for '{name}' must be aligned, and in the machine's own format")
    return value


def _as_result(value: _core.Value) -> Any:
    return _convert.from_value(value) if value.device == _devices.HOST else DeviceTensor(value)


class IOBinding:
    """Inputs are read where they lie, at each run. Outputs go to a device or into a buffer."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | str] = {}
        # What each run would otherwise work out again: the host's buffers among the outputs, and the devices.
        self._destinations: dict[str, str | _core.Value | None] = {}
        self._results: list[OrtValue] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = _convert.share(arr_on_cpu) or arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = _devices.name_of(device_type, device_id)
        tensor = _view(name, device, element_type, shape, buffer_ptr)
        self._inputs[name] = _convert.share(tensor) or OrtValue(tensor)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = _convert.share(ortvalue._contents) or ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        device = _devices.name_of(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = self._destinations[name] = device
        elif element_type is None or shape is None:
            raise InvalidArgument(f"the buffer for '{name}' needs an element_type and a shape")
        else:
            tensor = _view(name, device, element_type, shape, buffer_ptr)
            self.bind_ortvalue_output(name, self._session._value_type(tensor))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name], self._destinations[name] = ortvalue, _convert.share(ortvalue._contents)

    def get_outputs(self) -> list[OrtValue]:
        """The last run's results, in the order of binding."""
        return list(self._last_results())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            np.array(result, copy=True) if result.is_tensor() else result._contents for result in self._last_results()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._destinations.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """A run follows the work in its stream, so there is nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """Waits for runs that were told not to."""
        self._session._core.synchronize()
        for tensor in self._on_device():
            tensor.ready_on(None)

    def _last_results(self) -> list[OrtValue]:
        if self._results is None:
            raise InvalidArgument("the binding has no results yet; call run_with_iobinding first")
        return self._results

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound; call bind_output first")
        destinations = {
            name: known or _as_buffer(name, cast(OrtValue, self._outputs[name]), session._stream)
            for name, known in self._destinations.items()
        }
        values = session._run(list(destinations), self._inputs, run_options, destinations)
        self._results = [
            bound if isinstance(bound, OrtValue) else session._value_type(_as_result(value))
            for bound, value in zip(self._outputs.values(), values, strict=True)
        ]
        if run_options is not None and run_options._is_asynchronous():
            # The run still reads its inputs and writes its outputs, and the session's stream waits for it.
            for tensor in self._on_device():
                tensor.stream = session._stream

    def _on_device(self) -> list[DeviceTensor]:
        bound = [
            each._contents for each in [*self._inputs.values(), *(self._results or [])] if isinstance(each, OrtValue)
        ]
        return [each for each in bound if isinstance(each, DeviceTensor)]
