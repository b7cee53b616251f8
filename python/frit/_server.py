"""OpenAI's API for one generator, as an ASGI application. The engine does the batching."""

import asyncio
import hmac
import json
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from . import _openai_request
from ._completion import Completion, Piece
from ._errors import InvalidArgument, OutOfMemory, PromptTooLong, Unsupported
from ._generator import Generator
from ._openai_reply import Json, Reply, error_body
from ._openai_request import ApiError, Call
from ._options import RunOptions


class Server:
    def __init__(
        self,
        generator: Generator,
        model: str,
        *,
        chat_template: str | None,
        api_key: str | None,
        hosts: Collection[str] | None,
        max_request_bytes: int,
        max_running: int,
        max_queued: int,
    ) -> None:
        """`hosts` are the names that a request may call the server by. None allows any."""
        self._generator, self._chat_template, self._api_key, self._hosts = generator, chat_template, api_key, hosts
        self._model: Json = {"id": model, "object": "model", "created": int(time.time()), "owned_by": "frit"}
        self._max_request_bytes, self._max_admitted = max_request_bytes, max_running + max_queued
        self._admitted = 0
        self._turns = asyncio.Semaphore(max_running)
        self._threads = ThreadPoolExecutor(max_running)
        self._routes = Starlette(
            routes=[
                Route("/v1/chat/completions", partial(self._answer, is_chat=True), methods=["POST"]),
                Route("/v1/completions", partial(self._answer, is_chat=False), methods=["POST"]),
                Route("/v1/models", self._list_models),
                Route("/v1/models/{model:path}", self._get_model),
            ],
            exception_handlers={ApiError: _handle, HTTPException: _handle, ClientDisconnect: _handle},
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app: ASGIApp = self._routes
        try:
            if scope["type"] == "http":
                self._check_caller(Request(scope))
        except ApiError as error:
            app = _error_response(error)
        await app(scope, receive, send)

    def _check_caller(self, request: Request) -> None:
        # A web page can point a name of its own at loopback, and so get round the browser's same-origin rule.
        host = request.headers.get("host", "").lower()
        name = host.rpartition(":")[0] if host.rpartition(":")[2].isdecimal() else host
        if self._hosts is not None and name.strip("[]") not in self._hosts:
            raise ApiError(
                403, "this server does not answer to that Host; use localhost, or start it with --allow-host"
            )
        if self._api_key is not None:
            scheme, _, key = request.headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(key.strip().encode("latin-1"), self._api_key.encode())
            if not matches or scheme.lower() != "bearer":
                message = "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'"
                raise ApiError(401, message, code="invalid_api_key")

    async def _list_models(self, request: Request) -> Response:
        return _json_response({"object": "list", "data": [self._model]})

    async def _get_model(self, request: Request) -> Response:
        if request.path_params["model"] != self._model["id"]:
            raise ApiError(404, f"the only model here is '{self._model['id']}'", param="model", code="model_not_found")
        return _json_response(self._model)

    async def _answer(self, request: Request, is_chat: bool) -> ASGIApp:
        caller = [request.client.host if request.client else "", request.headers.get("authorization", "")]
        call = _openai_request.parse(await self._read_body(request), is_chat, caller)
        if is_chat:
            call.settings["chat_template"] = self._chat_template
        return partial(self._respond_while_connected, call)

    async def _read_body(self, request: Request) -> bytes:
        # A browser sends other types to any address without asking.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise ApiError(415, "the body must be JSON, with the header 'Content-Type: application/json'")
        limit = self._max_request_bytes
        too_large = ApiError(413, f"the body has more than {limit} bytes, the server's --max-request-bytes")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
        return bytes(body)

    async def _respond_while_connected(self, call: Call, scope: Scope, receive: Receive, send: Send) -> None:
        if self._admitted >= self._max_admitted:
            raise ApiError(429, "the server's queue is full; try again shortly", code="rate_limit_exceeded")
        self._admitted += 1
        responding = asyncio.ensure_future(self._respond(call, scope, receive, send))
        # Once the body is read, the only message left to come is that the client has gone.
        leaving = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([responding, leaving], return_when=asyncio.FIRST_COMPLETED)
            if responding.done():
                responding.result()
        except asyncio.CancelledError:
            pass  # The server is shutting down, and would log this as a crash.
        finally:
            self._admitted -= 1
            responding.cancel()
            leaving.cancel()

    async def _respond(self, call: Call, scope: Scope, receive: Receive, send: Send) -> None:
        events = _EventStream(send)
        try:
            reply = Reply(call, self._model["id"], self._generator)
            if call.streams:
                completions = await self._complete(call, lambda piece: events.send(reply.chunks(piece)))
                await events.send(reply.last_chunks(completions), last=True)
            else:
                await _json_response(reply.whole(await self._complete(call, None)))(scope, receive, send)
        except Exception as error:
            if events.is_open:
                await events.send([error_body(_as_api_error(error))], last=True)
            else:
                await _error_response(_as_api_error(error))(scope, receive, send)

    async def _complete(self, call: Call, on_piece: Callable[[Piece], Awaitable[None]] | None) -> list[Completion]:
        """Cancelling this takes the request out of the queue, or stops its run."""
        loop, options = asyncio.get_running_loop(), RunOptions()
        pieces: asyncio.Queue[Piece | None] = asyncio.Queue()

        def forward(piece: Piece) -> None:
            loop.call_soon_threadsafe(pieces.put_nowait, piece)

        def work() -> list[Completion]:
            settings = call.settings | {"on_piece": forward if on_piece else None, "run_options": options}
            completions: list[Completion] = self._generator.complete(call.prompts, **settings)
            return completions

        def on_done(_: object) -> None:
            # The next request need not wait until a slow client has read this one.
            self._turns.release()
            pieces.put_nowait(None)

        await self._turns.acquire()
        run = loop.run_in_executor(self._threads, work)
        run.add_done_callback(on_done)
        try:
            while on_piece and (piece := await pieces.get()) is not None:
                await on_piece(piece)
            return await run
        finally:
            options.terminate = True
            run.cancel()


class _EventStream:
    """Server-sent events. The headers wait for the first, so that an error before it gets a status of its own."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.is_open = False

    async def send(self, events: Iterable[Json], last: bool = False) -> None:
        data = [*map(json.dumps, events), *(["[DONE]"] if last else [])]
        if not self.is_open:
            self.is_open = True
            headers = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        body = "".join(f"data: {each}\n\n" for each in data).encode()
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})
        # Sending seldom yields, so a backlog would hold up other requests, and the news that this client has left.
        await asyncio.sleep(0)


def _as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case HTTPException():
            return ApiError(error.status_code, f"{error.detail}; see /v1/chat/completions, /v1/completions, /v1/models")
        case ClientDisconnect():
            return ApiError(400, "the body ended early")
        case PromptTooLong():
            return ApiError(400, str(error), code="context_length_exceeded")
        case InvalidArgument() | Unsupported():
            return ApiError(400, str(error))
        case OutOfMemory():
            return ApiError(503, str(error))
    logging.getLogger("uvicorn.error").error("a request failed", exc_info=error)
    return ApiError(500, f"generation failed: {error}")


async def _handle(request: Request, error: Exception) -> Response:
    return _error_response(_as_api_error(error))


def _error_response(error: ApiError) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(error.status)
    return _json_response(error_body(error), error.status, headers)


def _json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, as a message may quote half of a surrogate pair from the request."""
    return Response(json.dumps(body), status, headers, "application/json")
