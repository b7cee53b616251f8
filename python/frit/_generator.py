"""Text generation and chat, on Frit's decoding loop."""

import queue
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from collections.abc import Generator as Stream
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np

from . import _chat_template
from ._chat_template import Conversation
from ._completion import Completer, Completion, Piece, TextSettings
from ._errors import InvalidArgument, PromptTooLong, Unsupported
from ._json_schema import SchemaMatcher
from ._options import RunOptions
from ._text_codec import TextCodec
from ._token_generator import TokenGenerator

# Text, tokens or messages.
Prompt = str | Sequence[int] | Sequence[Mapping[str, Any]]
Prompts = Sequence[str] | Sequence[Sequence[int]] | Sequence[Sequence[Mapping[str, Any]]]
OnPiece = Callable[[Piece], object]

# For a model that tells nothing of its positions.
_LONGEST_REPLY = 4096
# The most requests that one call has in the engine at a time.
_CONCURRENT_REQUESTS = 32
# The engine refuses any num_return_sequences but 1 to this, and explains why.
_MOST_COPIES = 1024


@dataclass
class _Request:
    """One run, checked and ready."""

    prompts: list[list[int]]
    contexts: list[list[int]]  # What each prompt's new text continues.
    copies: int  # The sequences of each prompt.
    settings: dict[str, Any]
    text_settings: TextSettings
    matcher: SchemaMatcher | None


class Generator(TokenGenerator):
    """A language model with its decoding loop. Settings go by the names in Hugging Face's generation_config.json."""

    _known_codec: TextCodec | None = None

    @overload
    def generate(self, prompts: Prompt, /, **settings: Any) -> str: ...
    @overload
    def generate(self, prompts: Prompts, /, **settings: Any) -> list[str]: ...
    def generate(self, prompts: Any, /, **settings: Any) -> str | list[str]:
        """The new text for a prompt or a conversation. For a list of them, num_return_sequences texts for each."""
        result: Completion | list[Completion] = self.complete(prompts, **settings)
        return [each.text for each in result] if isinstance(result, list) else result.text

    @overload
    def complete(self, prompts: Prompt, /, **settings: Any) -> Completion: ...
    @overload
    def complete(self, prompts: Prompts, /, **settings: Any) -> list[Completion]: ...
    def complete(
        self,
        prompts: Any,
        /,
        *,
        on_piece: OnPiece | None = None,
        run_options: RunOptions | None = None,
        **settings: Any,
    ) -> Completion | list[Completion]:
        """As `generate`, with the details. `on_piece` gets the text as it comes, perhaps on other threads."""
        if is_one := _is_one(prompts):
            _require_one(settings, "num_return_sequences", "give a list of prompts to get a list of texts")
        requests = self._prepare([prompts] if is_one else list(prompts), settings, streams=on_piece is not None)
        options = [run_options] if run_options else []
        if len(requests) != 1:
            return self._complete_together(requests, on_piece, options)
        completions = self._complete(requests[0], on_piece, options)
        return completions[0] if is_one else completions

    def stream(
        self, prompt: Prompt, /, *, run_options: RunOptions | None = None, **settings: Any
    ) -> Stream[str, None, None]:
        """The new text, piece by piece as it is generated. Closing or dropping the iterator ends the run."""
        for name in ("num_beams", "num_return_sequences"):
            _require_one(settings, name, "a stream is one sequence that is never revised")
        if not _is_one(prompt):
            raise InvalidArgument("a stream takes one prompt or conversation, and not a list of them")
        (request,) = self._prepare([prompt], settings, streams=True)
        return self._stream(request, [run_options] if run_options else [])

    def apply_chat_template(self, messages: Conversation, /, **arguments: Any) -> str:
        """The prompt that a conversation becomes."""
        return _chat_template.render(self._files, messages, **arguments)

    @property
    def _codec(self) -> TextCodec:
        # The caller may assign another tokenizer.
        if self._known_codec is None or self._known_codec.tokenizer is not self.tokenizer:
            self._known_codec = TextCodec(self.tokenizer, self._files)
        return self._known_codec

    def _prepare(self, prompts: list[Any], settings: dict[str, Any], streams: bool) -> list[_Request]:
        if not prompts:
            return []
        text_settings = TextSettings.take_from(settings)
        if (streams or text_settings.stop or text_settings.reads_logits) and self._has_beams(settings):
            raise Unsupported(
                "beams do not combine with on_piece, stop, logprobs, json_schema, presence_penalty or "
                "frequency_penalty; pass num_beams=1"
            )
        arguments = {name: settings.pop(name) for name in _chat_template.ARGUMENTS if name in settings}
        runs_to_end = text_settings.json_schema is not None or any(map(_is_conversation, prompts))
        fits = settings.pop("fit_context", runs_to_end)
        rows, contexts = zip(*(self._encode(prompt, arguments, fits) for prompt in prompts), strict=True)
        if runs_to_end and "eos_token_id" not in settings and (end := self._codec.end_token) is not None:
            settings["eos_token_id"] = list(dict.fromkeys([*self._end_tokens(settings), end]))
        matcher = None
        if text_settings.json_schema is not None:
            matcher = SchemaMatcher.compile(text_settings.json_schema, self._codec, self._end_tokens(settings))
        copies = self._setting("num_return_sequences", settings)
        copies = int(copies) if copies in range(1, _MOST_COPIES + 1) else 1
        if not fits:
            return [_Request(list(rows), list(contexts), copies, settings, text_settings, matcher)]
        # Each has a length of its own, and so is a request of its own.
        return [
            _Request([row], [context], copies, self._fit(len(row), settings), text_settings, matcher)
            for row, context in zip(rows, contexts, strict=True)
        ]

    def _encode(self, prompt: Any, arguments: dict[str, Any], fits: bool) -> tuple[list[int], list[int]]:
        """Its tokens, and those that the new text continues."""
        continues = not self._description["has_encoder"]
        positions = self._description["positions"] if fits and continues else None
        if _is_conversation(prompt):
            # The template writes the special tokens that it wants.
            text = self.apply_chat_template(prompt, **arguments)
            tokens = self._codec.encode(text, add_special_tokens=False, positions=positions)
            continues = continues and bool(arguments.get("continue_final_message"))
        elif given := [name for name, value in arguments.items() if value is not None]:
            raise InvalidArgument(f"{given[0]} is for a list of messages, and this prompt is not one")
        elif isinstance(prompt, str):
            tokens = self._codec.encode(prompt, positions=positions)
        elif _is_list(prompt) and all(isinstance(token, int | np.integer) and 0 <= token < 2**32 for token in prompt):
            tokens = [int(token) for token in prompt]
        else:
            raise InvalidArgument("a prompt must be a string, a list of messages or a list of tokens")
        if not tokens:
            raise InvalidArgument("the prompt is empty")
        return tokens, tokens if continues else []

    def _has_beams(self, settings: Mapping[str, Any]) -> bool:
        return self._setting("num_beams", settings) not in (1, None)

    def _end_tokens(self, settings: Mapping[str, Any]) -> list[int]:
        given = self._setting("eos_token_id", settings)
        return [] if given is None else np.ravel(given).tolist()

    def _fit(self, prompt_length: int, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings, with a length that ends where the model's positions do, if not before."""
        positions = self._description["positions"]
        taken = 1 if self._description["has_encoder"] else prompt_length
        if positions is not None and taken >= positions:
            raise PromptTooLong(
                f"the prompt has {taken} tokens, which leaves no room in the model's context of {positions}"
            )
        # The model's own max_length counts the prompt, and is often a mere 20.
        if settings.get("max_length") is not None and settings.get("max_new_tokens") is None:
            name, room = "max_length", positions
        else:
            name, room = "max_new_tokens", positions and positions - taken
        if (wanted := self._setting(name, settings)) is None:
            return settings | {name: room or _LONGEST_REPLY}
        return settings | {name: min(wanted, room) if room and isinstance(wanted, int | np.integer) else wanted}

    def _complete(self, request: _Request, on_piece: OnPiece | None, options: list[RunOptions]) -> list[Completion]:
        prompts, settings, text_settings = request.prompts, request.settings, request.text_settings
        completer = Completer(self._codec, text_settings, request.contexts, request.copies, request.matcher, on_piece)
        if on_piece or text_settings.stop or text_settings.reads_logits:
            edit_logits = completer.edit_logits if text_settings.reads_logits else None
            result = self._run(_pad(prompts), settings, completer.on_tokens, edit_logits, options)
        else:
            result = self._run(_pad(prompts), settings, None, None, options)
            has_encoder = self._description["has_encoder"]
            starts = [1 if has_encoder else len(row) for row in prompts for _ in range(request.copies)]
            completer.add_all([tokens[start:] for tokens, start in zip(result.sequences, starts, strict=True)])
        return completer.finish(result.finish_reasons, prompts, result.reused_tokens)

    def _complete_together(
        self, requests: list[_Request], on_piece: OnPiece | None, options: list[RunOptions]
    ) -> list[Completion]:
        """Each request calls the engine from a thread, and the engine batches them."""
        abandoned = RunOptions()

        def complete(number: int, request: _Request) -> list[Completion]:
            first = number * request.copies
            renumber = (lambda piece: on_piece(replace(piece, index=first + piece.index))) if on_piece else None
            return self._complete(request, renumber, [*options, abandoned])

        pool = ThreadPoolExecutor(_CONCURRENT_REQUESTS)
        try:
            runs = [pool.submit(complete, *numbered) for numbered in enumerate(requests)]
            for run in as_completed(runs):
                run.result()
            return [completion for run in runs for completion in run.result()]
        finally:
            abandoned.terminate = True
            pool.shutdown(cancel_futures=True)

    def _stream(self, request: _Request, options: list[RunOptions]) -> Stream[str, None, None]:
        events: queue.SimpleQueue[Piece | BaseException | None] = queue.SimpleQueue()
        closed = RunOptions()

        def work() -> None:
            try:
                self._complete(request, events.put, [*options, closed])
                events.put(None)
            except BaseException as error:
                events.put(error)

        # A stream that is left open must not keep the process alive.
        worker = threading.Thread(target=work, daemon=True)
        try:
            worker.start()
            while (event := events.get()) is not None:
                if isinstance(event, BaseException):
                    raise event
                if event.text:
                    yield event.text
        finally:
            closed.terminate = True
            # The garbage collector closes a dropped stream on any thread, and at exit.
            if worker.is_alive() and worker is not threading.current_thread() and not sys.is_finalizing():
                worker.join()


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str | bytes)


def _is_one(prompts: Any) -> bool:
    """Whether this is a prompt, and not a list of them."""
    if not _is_list(prompts):
        return isinstance(prompts, str | bytes | Mapping) or not hasattr(prompts, "__iter__")
    return len(prompts) > 0 and not isinstance(prompts[0], str) and not _is_list(prompts[0])


def _is_conversation(prompt: Any) -> bool:
    return _is_list(prompt) and len(prompt) > 0 and (isinstance(prompt[0], Mapping) or hasattr(prompt[0], "role"))


def _require_one(settings: dict[str, Any], name: str, advice: str) -> None:
    if settings.setdefault(name, 1) not in (1, None):
        raise InvalidArgument(f"{name} is {settings[name]}; {advice}")


def _pad(rows: list[list[int]]) -> dict[str, list[list[int]]]:
    width = max(map(len, rows))
    return {
        "input_ids": [[0] * (width - len(row)) + row for row in rows],
        "attention_mask": [[0] * (width - len(row)) + [1] * len(row) for row in rows],
    }
