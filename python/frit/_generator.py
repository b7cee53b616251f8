"""Text generation, on Frit's decoding loop."""

import copy
import json
import os
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from collections.abc import Generator as Stream
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np

from . import _convert, _core, _options, _providers
from ._errors import InvalidArgument, NoSuchFile, Unsupported
from ._options import SessionOptions, encode_path
from ._providers import Providers
from ._stop_strings import StopStrings


class Generated(NamedTuple):
    """Each sequence is the decoder's prompt and then the new tokens. Only a beam search has scores."""

    sequences: list[list[int]]
    scores: list[float]


class Generator:
    """A language model with its decoding loop. Settings go by the names in Hugging Face's generation_config.json."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
    ) -> None:
        """`path` is a model's folder or its decoder. `tokenizer` is a tokenizer.json, by default the model's."""
        self._path = Path(path).absolute()
        self._sess_options = copy.deepcopy(sess_options) if sess_options else SessionOptions()
        self._chosen = _providers.choose(providers)
        self._core = _core.Generator.load(encode_path(self._path), _options.to_core(self._sess_options, self._chosen))
        folder = self._path if self._path.is_dir() else self._path.parent
        self._has_encoder = any(folder.glob("encoder_model*.onnx")) or any(folder.glob("onnx/encoder_model*.onnx"))
        self._defaults = _read_defaults(folder)
        self._tokenizer_path = Path(
            tokenizer or (folder.parent if folder.name == "onnx" else folder) / "tokenizer.json"
        ).absolute()

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer, from the `tokenizers` package."""
        if not self._tokenizer_path.is_file():
            raise NoSuchFile(f"there is no {self._tokenizer_path}; name one with tokenizer=, or give tokens to run()")
        try:
            from tokenizers import Tokenizer
        except ImportError as error:
            raise ImportError("generating from text needs `pip install tokenizers`") from error
        tokenizer = Tokenizer.from_file(str(self._tokenizer_path))
        # A file keeps whatever was set when it was saved.
        if hasattr(tokenizer, "compile"):  # Since tokenizers 1.0, which transformers may not allow.
            tokenizer.padding = tokenizer.truncation = None
            return tokenizer.compile()
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def run(
        self, inputs: Mapping[str, Any], on_tokens: Callable[[list[int]], bool | None] | None = None, **settings: Any
    ) -> Generated:
        """Generates from tensors, such as input_ids. `on_tokens` gets each step's tokens; False from it stops."""
        if isinstance(bias := settings.get("sequence_bias"), Mapping):
            settings["sequence_bias"] = list(bias.items())
        text = json.dumps(settings | {"stop_strings": None}, default=lambda value: np.asarray(value).tolist())
        values = _convert.to_values(inputs, {})
        go_on = (lambda tokens: on_tokens(tokens) in (None, True)) if on_tokens else None
        if (stops := self._stop_strings(inputs, self._defaults | settings)) is None:
            return Generated(*self._core.run(values, text, go_on))

        def watch(tokens: list[int]) -> bool:
            tokens = stops.advance(tokens)
            return (go_on is None or max(tokens) < 0 or go_on(tokens)) and not stops.all_ended

        sequences, scores = self._core.run(values, text, watch)
        return Generated(stops.cut(sequences), scores)

    @overload
    def generate(self, prompts: str, /, **settings: Any) -> str: ...
    @overload
    def generate(self, prompts: Sequence[str], /, **settings: Any) -> list[str]: ...
    def generate(self, prompts: str | Sequence[str], /, **settings: Any) -> str | list[str]:
        """The new text for a prompt. For a list of prompts, a list with num_return_sequences texts for each."""
        if isinstance(prompts, str):
            _require_one(settings, "num_return_sequences", "give a list of prompts to get a list of texts")
            return self.generate([prompts], **settings)[0]
        if not prompts:
            return []
        rows = [self._encode(prompt) for prompt in prompts]
        sequences = self.run(_pad(rows), **settings).sequences
        results_each = len(sequences) // len(rows)
        starts = [1 if self._has_encoder else len(row) for row in rows for _ in range(results_each)]
        return [self._decode(tokens[:start], tokens[start:]) for tokens, start in zip(sequences, starts, strict=True)]

    def stream(self, prompt: str, /, **settings: Any) -> Stream[str, None, None]:
        """The new text, piece by piece as it is generated. Closing or dropping the iterator ends the run."""
        for name in ("num_beams", "num_return_sequences"):
            _require_one(settings, name, "a stream is one sequence that is never revised")
        return self._stream(self._encode(prompt), settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path, self._sess_options, _providers.portable(self._chosen), self._tokenizer_path)

    def _stop_strings(self, inputs: Mapping[str, Any], settings: Mapping[str, Any]) -> StopStrings | None:
        if not (strings := settings.get("stop_strings")):
            return None
        if settings.get("num_beams") not in (1, None):
            raise Unsupported("stop_strings does not combine with beams: pass stop_strings=None or num_beams=1")
        if "tokenizer" not in vars(self) and not self._tokenizer_path.is_file():
            raise NoSuchFile(
                f"stop_strings needs {self._tokenizer_path}; name one with tokenizer=, or pass stop_strings=None"
            )
        prefix = "decoder_" if self._has_encoder else ""
        ids = np.asarray(inputs.get(f"{prefix}input_ids", [[]]))
        mask = np.asarray(inputs.get(f"{prefix}attention_mask", np.ones_like(ids)))
        # The run itself explains what is wrong with any others.
        usable = ids.ndim == 2 and ids.size > 0 and mask.shape == ids.shape
        prompts = [row[flags != 0].tolist() for row, flags in zip(ids, mask, strict=True)] if usable else [[]]
        return StopStrings(strings, prompts, partial(self.tokenizer.decode, skip_special_tokens=False))

    def _encode(self, prompt: str) -> list[int]:
        if not (tokens := self.tokenizer.encode(prompt).ids):
            raise InvalidArgument("the prompt is empty")
        return list(tokens)

    def _decode(self, context: list[int], tokens: list[int]) -> str:
        """The context decides whether the first token opens with a space."""
        before: str = self.tokenizer.decode(context)
        whole: str = self.tokenizer.decode(context + tokens)
        return whole[len(before) :] if whole.startswith(before) else str(self.tokenizer.decode(tokens))

    def _stream(self, prompt: list[int], settings: dict[str, Any]) -> Stream[str, None, None]:
        steps: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        closed = threading.Event()

        def on_tokens(tokens: list[int]) -> bool:
            steps.put(tokens[0])
            return not closed.is_set()

        with ThreadPoolExecutor(1) as worker:
            run = worker.submit(self.run, _pad([prompt]), on_tokens, **settings)
            run.add_done_callback(lambda _: steps.put(None))
            try:
                context, pending = [] if self._has_encoder else prompt, []
                while (token := steps.get()) is not None:
                    pending.append(token)
                    text = self._decode(context, pending)
                    # A character may span several tokens.
                    if text and not text.endswith("\N{REPLACEMENT CHARACTER}"):
                        yield text
                        context, pending = pending, []
                run.result()
                if text := self._decode(context, pending):
                    yield text
            finally:
                closed.set()


def _read_defaults(folder: Path) -> dict[str, Any]:
    """The settings that this package acts on itself, from the file that the library has read the others from."""
    if not any(folder.glob("*.onnx")):
        folder /= "onnx"
    places = [folder, folder.parent] if folder.name == "onnx" else [folder]
    for path in (place / name for name in ("generation_config.json", "config.json") for place in places):
        if path.is_file():
            members = json.loads(path.read_bytes())
            return {name: members.get(name) for name in ("stop_strings", "num_beams")}
    return {}


def _require_one(settings: dict[str, Any], name: str, advice: str) -> None:
    if settings.setdefault(name, 1) not in (1, None):
        raise InvalidArgument(f"{name} is {settings[name]}; {advice}")


def _pad(rows: list[list[int]]) -> dict[str, list[list[int]]]:
    width = max(map(len, rows))
    return {
        "input_ids": [[0] * (width - len(row)) + row for row in rows],
        "attention_mask": [[0] * (width - len(row)) + [1] * len(row) for row in rows],
    }
