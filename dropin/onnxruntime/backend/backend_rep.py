"""A model that the backend has prepared."""

from typing import Any

from frit.backend import FritRep


class OnnxRuntimeBackendRep(FritRep):
    def run(self, inputs: Any, **kwargs: Any) -> Any:
        return list(super().run(inputs))
