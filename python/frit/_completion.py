"""Follows the sequences of one run, and makes text, log-probabilities and finish reasons of them."""

import math
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._detokenizer import Detokenizer
from ._errors import InvalidArgument
from ._json_schema import SchemaMatcher
from ._stop_strings import NO_TOKEN
from ._text_codec import TextCodec


@dataclass(frozen=True)
class TokenLogprob:
    """A token with its log-probability under the model itself, before any setting applies."""

    token: int
    bytes: bytes  # A token may hold part of a character.
    logprob: float
    top: list["TokenLogprob"] = field(default_factory=list)  # The likeliest tokens at its place, from the best down.

    @property
    def text(self) -> str:
        return self.bytes.decode(errors="replace")


@dataclass(frozen=True)
class Completion:
    """The new text of one sequence, with its details."""

    text: str
    finish_reason: str  # "stop", "length" or "time".
    tokens: list[int]  # The new ones, with the end token if one came.
    prompt_tokens: int
    reused_tokens: int  # How many of the prompt's the KV cache held already. In a batch, of all the prompts'.
    logprobs: list[TokenLogprob] | None  # One for each new token, if they were asked for.


@dataclass(frozen=True)
class Piece:
    """More text for the completion at `index`, with the log-probabilities of the tokens since its last piece."""

    index: int
    text: str
    logprobs: list[TokenLogprob]


@dataclass
class TextSettings:
    """The settings that this package acts on itself."""

    stop: Any = None
    logprobs: Any = None
    json_schema: Any = None
    presence_penalty: Any = None
    frequency_penalty: Any = None
    skip_special_tokens: bool = True
    clean_up_tokenization_spaces: bool | None = None

    @classmethod
    def take_from(cls, settings: dict[str, Any]) -> "TextSettings":
        return cls(**{each.name: settings.pop(each.name) for each in fields(cls) if each.name in settings})

    def __post_init__(self) -> None:
        stop = self.stop
        self.stop = [] if stop is None else list(stop) if isinstance(stop, list | tuple | set) else [stop]
        if not all(isinstance(each, str) and each for each in self.stop):
            raise InvalidArgument("stop must be a string or a list of strings, none of them empty")
        if isinstance(self.logprobs, bool):
            self.logprobs = 0 if self.logprobs else None
        if self.logprobs is not None and not (isinstance(self.logprobs, int | np.integer) and self.logprobs >= 0):
            raise InvalidArgument(f"logprobs is {self.logprobs!r}, expected True or a number of alternatives")
        for name in ("presence_penalty", "frequency_penalty"):
            penalty = getattr(self, name) or 0
            if not (isinstance(penalty, int | float | np.number) and math.isfinite(penalty)):
                raise InvalidArgument(f"{name} is {penalty!r}, expected a finite number")
            setattr(self, name, penalty)

    @property
    def penalizes(self) -> bool:
        return bool(self.presence_penalty or self.frequency_penalty)

    @property
    def reads_logits(self) -> bool:
        return self.logprobs is not None or self.json_schema is not None or self.penalizes


@dataclass
class _Row:
    detokenizer: Detokenizer
    matcher: SchemaMatcher | None
    tokens: "array[int]" = field(default_factory=lambda: array("q"))
    pieces: list[str] = field(default_factory=list)
    logprobs: list[TokenLogprob] = field(default_factory=list)
    logprobs_sent: int = 0
    next_logprobs: NDArray[np.float32] | None = None
    stopped: bool = False  # By a stop string or the schema. The loop knows of neither.
    ended: bool = False


class Completer:
    """Its two callbacks run between the engine's steps, which other requests share, so they do little."""

    def __init__(
        self,
        codec: TextCodec,
        settings: TextSettings,
        contexts: list[list[int]],
        copies: int,
        matcher: SchemaMatcher | None,
        on_piece: Callable[[Piece], object] | None,
    ) -> None:
        """Each prompt has a context, for the Detokenizer, and `copies` sequences."""
        self._codec, self._settings, self._copies, self._on_piece = codec, settings, copies, on_piece
        decode = partial(codec.decode, skip_special_tokens=settings.skip_special_tokens)
        cleans_up = settings.clean_up_tokenization_spaces
        if cleans_up is None:
            cleans_up = codec.cleans_up and matcher is None
        self._rows = [
            _Row(Detokenizer(decode, context, cleans_up, settings.stop), matcher.copy() if matcher else None)
            for context in contexts
            for _ in range(copies)
        ]
        # The text does not show these.
        self._stop_tokens = {codec.special_token(each) for each in settings.stop}
        self._prompt_lengths: dict[int, int] = {}

    def edit_logits(self, prompt: int, tokens: NDArray[np.int64], logits: NDArray[np.float32]) -> None:
        new = tokens[self._prompt_lengths.setdefault(prompt, len(tokens)) :]
        # A sequence is known by its tokens. Samples that have the same ones are in the same state.
        key = new.tobytes()
        samples = self._rows[prompt * self._copies : (prompt + 1) * self._copies]
        if not (rows := [row for row in samples if not row.ended and row.tokens.tobytes() == key]):
            return
        settings = self._settings
        if settings.logprobs is not None:
            logprobs = logits - np.max(logits)
            logprobs -= np.log(np.exp(logprobs).sum())
            for row in rows:
                row.next_logprobs = logprobs
        if settings.penalizes:
            seen, counts = np.unique(new, return_counts=True)
            logits[seen] -= settings.presence_penalty + settings.frequency_penalty * counts
        if matcher := rows[0].matcher:
            matcher.mask(logits)

    def on_tokens(self, tokens: list[int]) -> bool:
        for index, (row, token) in enumerate(zip(self._rows, tokens, strict=True)):
            if token == NO_TOKEN:
                # Prompts that cannot share a batch run one after another.
                row.ended = bool(row.tokens)
            elif not row.ended:
                self._add(index, token)
        return not all(row.ended for row in self._rows)

    def add_all(self, sequences: Sequence[Sequence[int]]) -> None:
        """In place of the callbacks, the new tokens of a finished run."""
        for index, tokens in enumerate(sequences):
            for token in tokens:
                self._add(index, token)

    def finish(self, reasons: Sequence[str], prompts: list[list[int]], reused_tokens: int) -> list[Completion]:
        completions = []
        for index, (row, reason) in enumerate(zip(self._rows, reasons, strict=True)):
            self._send(index, row.detokenizer.finish(), last=True)
            completion = Completion(
                text="".join(row.pieces),
                finish_reason="stop"
                if row.stopped or row.detokenizer.stopped
                else reason.replace("callback", "length"),
                tokens=row.tokens.tolist(),
                prompt_tokens=len(prompts[index // self._copies]),
                reused_tokens=reused_tokens,
                logprobs=None if self._settings.logprobs is None else row.logprobs,
            )
            completions.append(completion)
        return completions

    def _add(self, index: int, token: int) -> None:
        row = self._rows[index]
        row.tokens.append(token)
        if row.next_logprobs is not None:
            row.logprobs.append(self._logprob(token, row.next_logprobs, self._settings.logprobs))
        if token in self._stop_tokens:
            row.stopped = True
        else:
            self._send(index, row.detokenizer.add(token), last=False)
            row.stopped = row.detokenizer.stopped or (row.matcher is not None and row.matcher.advance(token))
        row.ended = row.stopped

    def _logprob(self, token: int, logprobs: NDArray[np.float32], alternatives: int = 0) -> TokenLogprob:
        top = []
        if alternatives > 0:
            least = np.partition(logprobs, rank := max(len(logprobs) - alternatives, 0))[rank]
            best = np.flatnonzero(logprobs >= least)
            ranked = best[np.argsort(-logprobs[best], kind="stable")][:alternatives]
            top = [self._logprob(other, logprobs) for other in ranked.tolist()]
        return TokenLogprob(token, self._codec.bytes_of(token), float(logprobs[token]), top)

    def _send(self, index: int, text: str, last: bool) -> None:
        row = self._rows[index]
        row.pieces.append(text)
        if self._on_piece is not None and (text or (last and row.logprobs_sent < len(row.logprobs))):
            self._on_piece(Piece(index, text, row.logprobs[row.logprobs_sent :]))
            row.logprobs_sent = len(row.logprobs)
