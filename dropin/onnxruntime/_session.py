"""InferenceSession with ONNX Runtime's defaults, and the private members of it that libraries read."""

import copy
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import frit
import numpy as np
from frit import _core
from frit._options import to_core
from frit._plugins import devices_of
from frit._providers import Chosen, Providers
from frit._session import Feeds

from . import _errors, _options
from ._devices import OrtAllocatorType, OrtDevice, OrtMemoryInfo, OrtMemType, place_of
from ._io_binding import IOBinding, SessionIOBinding
from ._missing import missing
from ._providers import choose
from ._values import OrtValue, OrtValueVector


class InferenceSession(frit.InferenceSession):
    _value_type = OrtValue

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: frit.SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        """The other arguments steer ONNX Runtime's own optimisers and its fallback."""
        super().__init__(path_or_bytes, _options.settled(sess_options), providers, provider_options)
        _keep_freed_memory()
        self._sess_options_initial = self._sess_options
        self._enable_fallback = bool(kwargs.get("enable_fallback", True))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_ortvaluevector(
        self,
        run_options: frit.RunOptions | None,
        feed_names: Sequence[str],
        feeds: OrtValueVector,
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        """Writes into the values of `fetches`, or fills it if it is empty."""
        binding = IOBinding(self)
        for name, value in zip(feed_names, feeds, strict=True):
            binding.bind_ortvalue_input(name, value)
        for index, name in enumerate(fetch_names):
            if fetches and fetches[index].has_value():
                binding.bind_ortvalue_output(name, fetches[index])
            else:
                binding.bind_output(name, *place_of(fetch_devices[index] if fetch_devices else "cpu"))
        self.run_with_iobinding(binding, run_options)
        fetches[:] = binding.get_outputs_as_ortvaluevector()

    create_ortvalue_from_shape_and_type = OrtValue.ortvalue_from_shape_and_type

    # A run takes and gives tensors on the host unless it is told otherwise.

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [_host_memory() for _ in self.get_inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [_host_memory() for _ in self.get_outputs()]

    def get_input_epdevices(self) -> list[frit.OrtEpDevice]:
        return devices_of("cpu") * len(self.get_inputs())

    def enable_fallback(self) -> None:
        """A run that fails is never repeated on another provider."""

    # Frit tunes its kernels and captures CUDA graphs by itself.

    def get_tuning_results(self) -> list[dict[str, Any]]:
        return []

    def set_tuning_results(self, results: object, *, error_on_invalid: bool = False) -> None:
        if results and error_on_invalid:
            raise frit.Unsupported("these tuning results are for ONNX Runtime's kernels, not Frit's")

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None: ...

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None: ...

    get_provider_graph_assignment_info = missing("get_provider_graph_assignment_info", "call explain()")

    @functools.cached_property
    def _sess(self) -> "InnerSession":
        """Made on demand, as the cycle keeps a session's memory until the next garbage collection."""
        return InnerSession(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_sess"}

    def _choose_providers(self, providers: Providers | None, options: Sequence[Mapping[str, Any]] | None) -> Chosen:
        return choose(providers, options)

    def _core_options(self, chosen: Chosen) -> _core.Options:
        # Programs choose a low level for a file that ONNX Runtime has optimised already, and would lose speed by it
        # here. Frit's rewrites keep the result, so the level decides only what is saved.
        options = copy.copy(self._sess_options)
        options.graph_optimization_level = frit.GraphOptimizationLevel.ORT_ENABLE_ALL
        return to_core(options, chosen)

    def _load(self, options: _core.Options) -> _core.Session:
        try:
            return super()._load(options)
        except frit.Fail as error:
            raise _errors.of_loading(error) from None

    def _open(self, chosen: Chosen) -> None:
        super()._open(chosen)
        # Attributes and not properties, as subclasses assign to them. The class's own methods, for the same reason.
        own = frit.InferenceSession
        self._providers, self._provider_options = own.get_providers(self), own.get_provider_options(self)
        self._inputs_meta, self._outputs_meta = own.get_inputs(self), own.get_outputs(self)
        self._overridable_initializers = own.get_overridable_initializers(self)
        self._model_meta = own.get_modelmeta(self)
        vars(self).pop("_sess", None)

    def _run(
        self,
        output_names: Sequence[str] | None,
        feeds: Feeds,
        run_options: frit.RunOptions | None,
        destinations: dict[str, str | _core.Value],
    ) -> list[_core.Value]:
        try:
            return super()._run(output_names, feeds, run_options, destinations)
        except frit.Fail as error:
            raise self._run_error(error) from None

    def _run_error(self, error: frit.Fail) -> Exception:
        return _errors.with_code(error)


def _keep_freed_memory() -> None:
    """Spares the caller's large temporary arrays their page faults, as loading a model in ONNX Runtime happens to.

    glibc gives freed memory back to the system until it has seen a larger block freed, of up to 32 MiB. Frit maps its
    large blocks itself, so it frees one here that was never touched.
    """
    np.empty(31 << 20, np.uint8)


def _host_memory() -> OrtMemoryInfo:
    return OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, OrtMemType.DEFAULT)


class InnerSession:
    """`session._sess`, which programs call to save the time of ONNX Runtime's checks."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self.inputs_meta, self.outputs_meta = session._inputs_meta, session._outputs_meta
        self.overridable_initializers, self.model_meta = session._overridable_initializers, session._model_meta
        self.session_options = session._sess_options

    def run(self, names: Sequence[str], feeds: Feeds, options: frit.RunOptions | None, /) -> list[Any]:
        # A subclass's own run may be the caller.
        return frit.InferenceSession.run(self._session, names, feeds, options)

    def run_with_ort_values(
        self, feeds: Feeds, names: Sequence[str], options: frit.RunOptions | None, /
    ) -> OrtValueVector:
        values = frit.InferenceSession.run_with_ort_values(self._session, names, feeds, options)
        return OrtValueVector(map(OrtValue, values))

    def run_with_iobinding(self, binding: SessionIOBinding, options: frit.RunOptions | None = None, /) -> None:
        binding._binding._run(self._session, options)

    def __getattr__(self, name: str) -> Any:
        """The other methods are the session's."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._session, name)
