"""I/O binding, and the inner form of it that takes an OrtDevice."""

from typing import TYPE_CHECKING, Any

import frit

from ._devices import OrtDevice, place_of
from ._values import OrtValue, OrtValueVector

if TYPE_CHECKING:
    from ._session import InnerSession


class IOBinding(frit.IOBinding):
    def get_outputs(self) -> list[frit.OrtValue]:
        """Before a run, the values that are bound, and empty ones for the other outputs."""
        if self._results is not None:
            return list(self._results)
        return [OrtValue(None) if isinstance(bound, str) else bound for bound in self._outputs.values()]

    def get_outputs_as_ortvaluevector(self) -> OrtValueVector:
        return OrtValueVector(map(OrtValue, self.get_outputs()))

    @property
    def _iobinding(self) -> "SessionIOBinding":
        return SessionIOBinding(self)


class SessionIOBinding:
    def __init__(self, source: "InnerSession | IOBinding", /) -> None:
        self._binding = source if isinstance(source, IOBinding) else IOBinding(source._session)

    def bind_input(self, name: str, source: Any, /, *buffer: Any) -> None:
        """Takes an array; or a device, and the element type, shape and address of a buffer on it."""
        if isinstance(source, OrtDevice):
            self._binding.bind_input(name, *place_of(source), *buffer)
        else:
            self._binding.bind_cpu_input(name, source)

    def bind_output(self, name: str, device: OrtDevice, /, *buffer: Any) -> None:
        self._binding.bind_output(name, *place_of(device), *buffer)

    def get_outputs(self) -> OrtValueVector:
        return self._binding.get_outputs_as_ortvaluevector()

    def __getattr__(self, name: str) -> Any:
        """The other methods are IOBinding's."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._binding, name)
