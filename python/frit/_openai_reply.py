"""Writes completions as the objects of OpenAI's API."""

import math
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ._completion import Completion, Piece, TokenLogprob
from ._generator import Generator
from ._openai_request import ApiError, Call

Json = dict[str, Any]


class Reply:
    """The answer to one call, whole or in chunks."""

    def __init__(self, call: Call, model: str, generator: Generator) -> None:
        self._call, self._codec = call, generator._codec
        identifier = f"{'chatcmpl' if call.is_chat else 'cmpl'}-{uuid.uuid4().hex}"
        self._head = {"id": identifier, "created": int(time.time()), "model": model}
        self._opened: set[int] = set()
        self._offsets: Counter[int] = Counter()

    def whole(self, completions: list[Completion]) -> Json:
        choices = []
        for number, completion in enumerate(completions):
            for index in self._indices(number):
                choice = self._choice(index, self._echo(index) + completion.text, completion.logprobs, completion)
                if self._call.is_chat:
                    choice["message"] = {"role": "assistant", **choice.pop("delta"), "refusal": None}
                choices.append(choice)
        kind = "chat.completion" if self._call.is_chat else "text_completion"
        return self._head | {"object": kind, "choices": choices, "usage": self._usage(completions)}

    def chunks(self, piece: Piece) -> Iterator[Json]:
        for index in self._indices(piece.index):
            yield from self._open(index)
            yield self._chunk([self._choice(index, piece.text, piece.logprobs or None)])

    def last_chunks(self, completions: list[Completion]) -> Iterator[Json]:
        for number, completion in enumerate(completions):
            for index in self._indices(number):
                yield from self._open(index)
                choice = self._choice(index, "", None, completion)
                yield self._chunk([choice | {"delta": {}} if self._call.is_chat else choice])
        if self._call.streams_usage:
            yield self._chunk([]) | {"usage": self._usage(completions)}

    def _indices(self, completion: int) -> range:
        return range(completion * self._call.repeats, (completion + 1) * self._call.repeats)

    def _prompt(self, index: int) -> str:
        prompt = self._call.prompts[index // self._call.choices_each]
        return prompt if isinstance(prompt, str) else self._codec.decode(prompt)

    def _echo(self, index: int) -> str:
        return self._prompt(index) if self._call.echoes else ""

    def _open(self, index: int) -> Iterator[Json]:
        """A choice's first chunk gives its role, or echoes its prompt."""
        if index in self._opened:
            return
        self._opened.add(index)
        choice = self._choice(index, self._echo(index), None)
        if self._call.is_chat:
            yield self._chunk([choice | {"delta": {"role": "assistant", "content": ""}}])
        elif self._call.echoes:
            yield self._chunk([choice])

    def _chunk(self, choices: list[Json]) -> Json:
        kind = "chat.completion.chunk" if self._call.is_chat else "text_completion"
        return self._head | {"object": kind, "choices": choices} | ({"usage": None} if self._call.streams_usage else {})

    def _choice(
        self, index: int, text: str, logprobs: list[TokenLogprob] | None, ended: Completion | None = None
    ) -> Json:
        return {
            "index": index,
            **({"delta": {"content": text}} if self._call.is_chat else {"text": text}),
            "logprobs": None if logprobs is None else self._logprobs(index, logprobs),
            "finish_reason": None if ended is None else "stop" if ended.finish_reason == "stop" else "length",
        }

    def _logprobs(self, index: int, logprobs: list[TokenLogprob]) -> Json:
        # They go with the text, which has no end token.
        shown = [each for each in logprobs if not self._codec.is_special(each.token)]
        if self._call.is_chat:
            content = [_entry(each) | {"top_logprobs": [_entry(other) for other in each.top]} for each in shown]
            return {"content": content, "refusal": None}
        if index not in self._offsets:
            self._offsets[index] = len(self._prompt(index))
        offsets = []
        for each in shown:
            offsets.append(self._offsets[index])
            # Of a character's bytes, the first counts.
            self._offsets[index] += sum(byte & 0xC0 != 0x80 for byte in each.bytes)
        return {
            "tokens": [_name(each) for each in shown],
            "token_logprobs": [_finite(each) for each in shown],
            "top_logprobs": [{_name(other): _finite(other) for other in [*each.top, each]} for each in shown],
            "text_offset": offsets,
        }

    def _usage(self, completions: list[Completion]) -> Json:
        prompts = completions[:: self._call.choices_each // self._call.repeats]
        read = sum(each.prompt_tokens for each in prompts)
        written = sum(len(each.tokens) for each in completions) * self._call.repeats
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": sum(each.reused_tokens for each in prompts)},
        }


def error_body(error: ApiError) -> Json:
    kind = "server_error" if error.status >= 500 else "rate_limit_error" if error.status == 429 else None
    return {
        "error": {
            "message": str(error),
            "type": kind or "invalid_request_error",
            "param": error.param,
            "code": error.code,
        }
    }


def _entry(token: TokenLogprob) -> Json:
    return {"token": _name(token), "logprob": _finite(token), "bytes": list(token.bytes)}


def _name(token: TokenLogprob) -> str:
    """Parts of characters must not all look alike, as names are keys too."""
    return token.bytes.decode(errors="backslashreplace")


def _finite(token: TokenLogprob) -> float:
    """JSON has no infinity, and this is OpenAI's word for it."""
    return token.logprob if math.isfinite(token.logprob) else -9999.0
