"""Frit's decoding loop, from tokens to tokens."""

import copy
import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _convert, _core, _model_folder, _options, _providers
from ._errors import InvalidArgument, NoSuchFile, Unsupported
from ._options import RunOptions, SessionOptions, encode_path
from ._providers import Providers
from ._stop_strings import StopStrings
from ._tokenizer_files import TokenizerFiles

OnTokens = Callable[[list[int]], bool | None]
EditLogits = Callable[[int, NDArray[np.int64], NDArray[np.float32]], object]

# By frit_finish.
_FINISH_REASONS = ("stop", "length", "time", "callback")


class _Pair(NamedTuple):
    sequences: list[list[int]]
    scores: list[float]


class Generated(_Pair):
    """Each sequence is the decoder's prompt and then the new tokens. Only a beam search has scores."""

    # These are attributes alone, so that a result unpacks into two.
    finish_reasons: Sequence[str] = ()  # For each sequence, "stop", "length", "time" or "callback".
    reused_tokens = 0  # How many of the prompts' tokens the KV cache held already.


class TokenGenerator:
    """The part of Generator that needs no text."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
    ) -> None:
        """`path` is a model's folder, decoder or hub name. `tokenizer` is a tokenizer.json, by default the model's."""
        self._path = _model_folder.locate(path)
        self._sess_options = copy.deepcopy(sess_options) if sess_options else SessionOptions()
        self._chosen = _providers.choose(providers or self._sess_options._providers)
        self._core = _core.Generator.load(encode_path(self._path), _options.to_core(self._sess_options, self._chosen))
        self._description = self.describe()
        self._files = TokenizerFiles(self._path, Path(tokenizer).absolute() if tokenizer else None)

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer, from the `tokenizers` package."""
        return self._files.load()

    def describe(self) -> dict[str, Any]:
        """The model's main default settings, "has_encoder", and its "vocabulary" size and "positions" if known."""
        return dict(json.loads(self._core.describe()))

    def run(
        self,
        inputs: Mapping[str, Any],
        on_tokens: OnTokens | None = None,
        *,
        edit_logits: EditLogits | None = None,
        run_options: RunOptions | None = None,
        **settings: Any,
    ) -> Generated:
        """Generates from tensors, such as input_ids. `on_tokens` gets each step's tokens; False from it stops.

        `edit_logits` gets a sequence's row in the inputs, its tokens, and the model's logits, which it may change.
        """
        return self._run(inputs, settings, on_tokens, edit_logits, [run_options] if run_options else [])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path, self._sess_options, _providers.portable(self._chosen), self._files.path)

    def _run(
        self,
        inputs: Mapping[str, Any],
        settings: Mapping[str, Any],
        on_tokens: OnTokens | None,
        edit_logits: EditLogits | None,
        run_options: Sequence[RunOptions],
    ) -> Generated:
        """Any of `run_options` can stop the run."""
        text, values = _to_json({**settings, "stop_strings": None}), _convert.to_values(inputs, {})
        stops = self._stop_strings(inputs, settings)
        options = _core.RunOptions()
        if timeouts := [each.timeout for each in run_options if each.timeout is not None]:
            options.set_timeout(min(timeouts))

        def watch(tokens: list[int]) -> bool:
            if stops is None:
                return on_tokens is None or on_tokens(tokens) in (None, True)
            tokens = stops.advance(tokens)
            return (on_tokens is None or max(tokens) < 0 or on_tokens(tokens) in (None, True)) and not stops.all_ended

        sequences, scores, finishes, reused_tokens = self._core.run(
            values,
            options,
            [each._stop for each in run_options],
            text,
            watch if on_tokens or stops else None,
            partial(_edit_buffers, edit_logits) if edit_logits else None,
        )
        result = Generated(stops.cut(sequences) if stops else sequences, scores)
        result.finish_reasons = [
            "stop" if stops and stops.matched(row) else _FINISH_REASONS[finish] for row, finish in enumerate(finishes)
        ]
        result.reused_tokens = reused_tokens
        return result

    def _setting(self, name: str, settings: Mapping[str, Any]) -> Any:
        """The value in a call's settings, or else the model's."""
        return settings[name] if name in settings else self._description.get(name)

    def _stop_strings(self, inputs: Mapping[str, Any], settings: Mapping[str, Any]) -> StopStrings | None:
        if not (strings := self._setting("stop_strings", settings)):
            return None
        if self._setting("num_beams", settings) not in (1, None):
            raise Unsupported("stop_strings does not combine with beams: pass stop_strings=None or num_beams=1")
        if "tokenizer" not in vars(self) and not self._files.path.is_file():
            raise NoSuchFile(
                f"stop_strings needs {self._files.path}; name one with tokenizer=, or pass stop_strings=None"
            )
        prefix = "decoder_" if self._description["has_encoder"] else ""
        ids = np.asarray(inputs.get(f"{prefix}input_ids", [[]]))
        mask = np.asarray(inputs.get(f"{prefix}attention_mask", np.ones_like(ids)))
        # The run itself explains what is wrong with any others.
        usable = ids.ndim == 2 and ids.size > 0 and mask.shape == ids.shape
        prompts = [row[flags != 0].tolist() for row, flags in zip(ids, mask, strict=True)] if usable else [[]]
        return StopStrings(strings, prompts, partial(self.tokenizer.decode, skip_special_tokens=False))


def _to_json(settings: dict[str, Any]) -> str:
    def as_list(value: Any) -> Any:
        if (numbers := np.asarray(value)).dtype == object:
            raise InvalidArgument(f"a setting holds a {type(value).__name__}, expected numbers, strings or lists")
        return numbers.tolist()

    if isinstance(bias := settings.get("sequence_bias"), Mapping):
        settings["sequence_bias"] = list(bias.items())
    return json.dumps(settings, default=as_list)


def _edit_buffers(edit_logits: EditLogits, prompt: int, tokens: bytes, logits: bytearray) -> None:
    edit_logits(prompt, np.frombuffer(tokens, np.int64), np.frombuffer(logits, np.float32))
