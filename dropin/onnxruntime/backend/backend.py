"""ONNX's backend interface, on this package's sessions."""

from typing import Any

import onnx
from frit.backend import FritBackend

from .._options import SessionOptions
from .._session import InferenceSession
from .backend_rep import OnnxRuntimeBackendRep


class OnnxRuntimeBackend(FritBackend):
    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str | None = None, **kwargs: Any) -> bool:
        return cls.supports_device(device or "CPU")

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return super().supports_device(device.replace("GPU", "CUDA"))

    @classmethod
    def prepare(cls, model: Any, device: str | None = None, **kwargs: Any) -> OnnxRuntimeBackendRep:
        """`model` may be a session too. The keywords are members of SessionOptions."""
        if isinstance(model, OnnxRuntimeBackendRep):
            return model
        if isinstance(model, InferenceSession):
            return OnnxRuntimeBackendRep(model)
        options = SessionOptions(**{name: kwargs[name] for name in kwargs if hasattr(SessionOptions, name)})
        kind, _, index = (device or "CPU").replace("GPU", "CUDA").partition(":")
        providers = [(f"{kind}ExecutionProvider", {"device_id": index or 0})]
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return OnnxRuntimeBackendRep(InferenceSession(source, options, providers))

    @classmethod
    def run_model(cls, model: Any, inputs: Any, device: str | None = None, **kwargs: Any) -> Any:
        return cls.prepare(model, device, **kwargs).run(inputs)


is_compatible = OnnxRuntimeBackend.is_compatible
prepare = OnnxRuntimeBackend.prepare
run = OnnxRuntimeBackend.run_model
supports_device = OnnxRuntimeBackend.supports_device
