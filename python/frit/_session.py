"""ONNX Runtime's InferenceSession, and what Frit adds to it."""

import copy
import dataclasses
import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _convert, _core, _devices, _options, _providers
from ._errors import Fail, InvalidArgument, warn
from ._io_binding import IOBinding
from ._metadata import ModelMetadata, NodeArg, Port, describe_model, describe_port
from ._options import GraphOptimizationLevel, RunOptions, SessionOptions, encode_path
from ._ort_value import OrtValue
from ._providers import Providers

Feeds = Mapping[str, Any]

# Well above what rounding adds up to over a deep model.
_TOLERANCES = {"float": 1e-3, "float16": 2e-2, "bfloat16": 1e-1}
_MADE_BY_OPEN = {"_core", "_stream", "_input_ports", "_output_ports", "_input_types", "_output_indices", "_all_outputs"}


class InferenceSession:
    """A model, ready to run from any number of threads. It pickles as its path or bytes, with its options."""

    _value_type: type[OrtValue] = OrtValue

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        # Libraries read these two, which ONNX Runtime's sessions have.
        self._model_path: str | None = None
        self._model_bytes: bytes | None = None
        if isinstance(path_or_bytes, bytes):
            self._model_bytes = path_or_bytes
        elif isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = str(Path(path_or_bytes).absolute())
        else:
            raise TypeError(f"the model is a path or bytes, not {type(path_or_bytes).__name__}")
        self._sess_options = copy.deepcopy(sess_options) if sess_options else SessionOptions()
        for name in sorted(kwargs.keys() - {"enable_fallback"}):
            warn(f"Frit ignores the argument '{name}'")
        if not providers:
            providers, provider_options = self._sess_options._providers, None
        self._open(self._choose_providers(providers, provider_options))
        if self._sess_options.optimized_model_filepath:
            self._save(encode_path(self._sess_options.optimized_model_filepath), _core.optimize, _core.optimize_bytes)
        if compiled := _options.compiled_path(self._sess_options, self._chosen, self._model_path):
            self._save(compiled, _core.precompile, _core.precompile_bytes)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feeds, run_options: RunOptions | None = None
    ) -> list[Any]:
        """The outputs of these names, or all of them: an array for a tensor, a list for a sequence, a dict for a map.

        An input is an array, anything that exports DLPack, an OrtValue, or Python's own lists and numbers.
        """
        # A tiny model takes less time than the general way, so the usual call is made in one step.
        wants_all = output_names is None or (type(output_names) is list and output_names == self._all_outputs)
        if wants_all and run_options is None and type(input_feed) is dict:
            try:
                results = self._core.run_arrays(input_feed, _convert.CONVERTER)
            except Fail as error:
                raise self._run_error(error) from None
            if results is not None:
                return results
        return [_convert.from_value(each) for each in self._run(output_names, input_feed, run_options, {})]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Feeds,
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = self._run(output_names, input_dict_ort_values, run_options, {})
        return [self._value_type(_convert.from_value(each)) for each in results]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feeds,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which calls `callback(results, user_data, error)`. The error is empty on success."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                results, message = self.run(output_names, feeds, run_options), ""
            except Fail as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return [describe_port(port) for port in self._input_ports if not port.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [describe_port(port) for port in self._input_ports if port.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [describe_port(port) for port in self._output_ports]

    def get_modelmeta(self) -> ModelMetadata:
        return describe_model(self._core)

    def get_session_options(self) -> SessionOptions:
        return copy.deepcopy(self._sess_options)

    def get_providers(self) -> list[str]:
        return list(self._provider_names)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return dict(zip(self._provider_names, map(dict, self._chosen.values()), strict=True))

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Loads the model anew."""
        self._open(self._choose_providers(providers, provider_options))

    def disable_fallback(self) -> None:
        """A run that fails is never repeated on another provider."""

    def enable_fallback(self) -> None:
        warn("Frit does not repeat a failed run on another provider")

    def end_profiling(self) -> str:
        """Writes the profile that `enable_profiling` asks for, and gives its path. Empty if there is none."""
        return os.fsdecode(self._core.end_profiling())

    def get_profiling_start_time_ns(self) -> int:
        return self._core.profiling_start()

    def explain(self) -> dict[str, Any]:
        """What was fused and refused, where the nodes run and the memory taken, as `frit explain --json` gives it."""
        return dict(json.loads(self._core.explain()))

    def profile(self, input_feed: Feeds) -> dict[str, Any]:
        """Runs once, timing each node, and gives a Chrome trace. Its "nodes" has each one's shapes, time and rate."""
        return dict(json.loads(self._core.profile(self._to_values(input_feed))))

    def compare(self, input_feed: Feeds, tolerance: float | None = None) -> dict[str, Any]:
        """Holds a run against the file's own nodes in float32 on the CPU, as `frit compare --json` does."""
        plain = dataclasses.replace(
            self._sess_options,
            graph_optimization_level=GraphOptimizationLevel.ORT_DISABLE_ALL,
            precision="float32",
            memory_limit=0,
            enable_profiling=False,
        )
        if tolerance is None:
            tolerance = _TOLERANCES[_options.precision_of(self._sess_options).name]
            if _options.uses_tf32(self._sess_options, self._chosen):  # It has the mantissa of float16.
                tolerance = max(tolerance, _TOLERANCES["float16"])
        reference = self._load(_options.to_core(plain, {_providers.CPU: {}}))
        return dict(json.loads(self._core.compare(reference, self._to_values(input_feed), tolerance)))

    def memory_used(self) -> dict[str, int]:
        """The bytes that count against the memory limits, as "host" and "device"."""
        return dict(zip(("host", "device"), self._core.memory_used(), strict=True))

    def trim(self) -> None:
        """Releases the arenas and plans that no run is using."""
        self._core.trim()

    def __getstate__(self) -> dict[str, Any]:
        """With the attributes that a subclass or the caller has added."""
        state = {name: value for name, value in vars(self).items() if name not in _MADE_BY_OPEN}
        return state | {"_chosen": _providers.portable(self._chosen)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(self._choose_providers(state["_chosen"], None))

    def _choose_providers(
        self, providers: Providers | None, options: Sequence[Mapping[str, Any]] | None
    ) -> _providers.Chosen:
        return _providers.choose(providers, options)

    def _open(self, chosen: _providers.Chosen) -> None:
        self._core = core = self._load(self._core_options(chosen))
        self._chosen = chosen
        self._provider_names = [_providers.public_name(name) for name in chosen]
        self._stream = _providers.number(chosen, "user_compute_stream") or _devices.DEFAULT_STREAM
        self._input_ports = [Port(*port) for port in core.inputs()]
        self._output_ports = [Port(*port) for port in core.outputs()]
        self._input_types = {port.name: (port.kind, port.dtype) for port in self._input_ports}
        self._output_indices = {port.name: index for index, port in enumerate(self._output_ports)}
        self._all_outputs = [port.name for port in self._output_ports]

    def _core_options(self, chosen: _providers.Chosen) -> _core.Options:
        return _options.to_core(self._sess_options, chosen)

    def _run(
        self,
        output_names: Sequence[str] | None,
        feeds: Feeds,
        run_options: RunOptions | None,
        destinations: dict[str, str | _core.Value],
    ) -> list[_core.Value]:
        indices = self._output_indices
        try:
            wanted = [indices[name] for name in output_names] if output_names else None
        except KeyError as name:
            raise InvalidArgument(f"the model has no output {name}; it gives {', '.join(indices)}") from None
        inputs, options = _convert.to_values(feeds, self._input_types, self._stream), _core.RunOptions()
        if wanted is not None and len(set(wanted)) < len(indices):
            options.request_outputs(list(output_names or ()))
        if destinations:
            options.set_destinations(destinations)
        # Host tensors alone need no order with the caller's stream.
        if destinations or not _core.are_on_host(inputs):
            options.set_stream(self._stream, run_options is not None and run_options._is_asynchronous())
        if run_options is not None and run_options.timeout is not None:
            options.set_timeout(run_options.timeout)
        results = self._core.run(inputs, options, run_options._stop if run_options else None)
        if run_options is not None and run_options._trims():
            self.trim()
        return results if wanted is None else [results[index] for index in wanted]

    def _run_error(self, error: Fail) -> Exception:
        """What to raise for a failed run."""
        return error

    def _load(self, options: _core.Options) -> _core.Session:
        if self._model_path is not None:
            return _core.Session.load(encode_path(self._model_path), options)
        return _core.Session.load_bytes(self._model_bytes or b"", self._external_folder(), options)

    def _external_folder(self) -> bytes:
        return encode_path(self._sess_options._entries.get(_options.EXTERNAL_DATA_FOLDER, ""))

    def _save(self, output: bytes, save: Callable[..., None], save_bytes: Callable[..., None]) -> None:
        options = _options.to_core(self._sess_options, self._chosen)
        if self._model_path is not None:
            save(encode_path(self._model_path), output, options)
        else:
            save_bytes(self._model_bytes or b"", self._external_folder(), output, options)

    def _to_values(self, feeds: Feeds) -> dict[str, _core.Value]:
        return _convert.to_values(feeds, self._input_types)
