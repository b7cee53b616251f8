"""Frit on Ray: a predictor for Ray Data and a deployment for Ray Serve. Install with `pip install frit[ray]`.

Each actor holds one session, with a thread for each CPU that it was given, and on the GPU if it was given one.
"""

import asyncio
import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any

import ray

from . import _providers, _serving
from ._convert import Array
from ._errors import Fail, InvalidArgument
from ._options import SessionOptions
from ._serving import Tensors
from ._session import InferenceSession

Model = str | bytes | os.PathLike[str]


def _load(model: Model, sess_options: SessionOptions | None) -> InferenceSession:
    if not (ray.is_initialized() and ray.get_runtime_context().get_actor_id()):
        return InferenceSession(model, sess_options)
    resources = ray.get_runtime_context().get_assigned_resources()
    options = copy.deepcopy(sess_options) if sess_options else SessionOptions()
    options.intra_op_num_threads = options.intra_op_num_threads or max(1, int(resources.get("CPU", 1)))
    return InferenceSession(model, options, [_providers.CUDA if resources.get("GPU") else _providers.CPU])


class Predictor:
    """For `Dataset.map_batches`. It feeds the columns that are named as inputs, and adds a column for each output."""

    def __init__(
        self, model: Model, sess_options: SessionOptions | None = None, output_names: Sequence[str] | None = None
    ) -> None:
        self.session = _load(model, sess_options)
        self._output_names = list(output_names or (output.name for output in self.session.get_outputs()))

    def __call__(self, batch: Mapping[str, Array]) -> Tensors:
        return _serving.predict(self.session, self._output_names, batch)


def deployment(
    model: Model,
    sess_options: SessionOptions | None = None,
    max_batch_size: int | None = None,
    batch_wait_timeout_s: float = 0.005,
    **deployment_options: Any,
) -> Any:
    """An application for `serve.run`, which answers `handle.run.remote(feeds)` and POST requests of JSON.

    Each request runs alone. With `max_batch_size`, up to that many are joined along their first axis, which is right
    only if the model treats its rows independently. `deployment_options` go to `serve.deployment`.
    """
    from ray import serve
    from starlette.responses import Response

    if max_batch_size is not None:
        if max_batch_size < 1:
            raise InvalidArgument(f"max_batch_size is {max_batch_size}; expected 1 or more, or None")
        # The next batch gathers while one runs.
        deployment_options.setdefault("max_ongoing_requests", 2 * max_batch_size)

    @serve.deployment(**deployment_options)
    class FritModel:
        def __init__(self, model: Model) -> None:
            self._server = _serving.Server(_load(model, sess_options), max_batch_size)

        async def _answer(self, requests: list[Tensors]) -> list[Tensors | Fail]:
            return await asyncio.to_thread(self._server.answer, requests)

        @serve.batch(max_batch_size=max_batch_size or 1, batch_wait_timeout_s=batch_wait_timeout_s)  # type: ignore[untyped-decorator]
        async def _answer_in_batch(self, requests: list[Tensors]) -> list[Tensors | Fail]:
            return await self._answer(requests)

        async def run(self, feeds: Mapping[str, Any]) -> Tensors:
            request = self._server.tensors(feeds)
            answer: Tensors | Fail
            answer = await self._answer_in_batch(request) if self._server.joins else (await self._answer([request]))[0]
            if isinstance(answer, Fail):
                raise answer
            return answer

        async def __call__(self, request: Any) -> Any:
            reply: Mapping[str, Any]
            try:
                reply, status = await self.run(await request.json()), 200
            except (ValueError, Fail) as error:
                reply, status = {"error": str(error)}, 400 if isinstance(error, ValueError) else 500
            return Response(_serving.to_json(reply), status, media_type="application/json")

    # A replica has a working folder of its own.
    return FritModel.bind(model if isinstance(model, bytes) else os.path.abspath(model))  # type: ignore[attr-defined]
