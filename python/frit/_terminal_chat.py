"""A conversation on standard input and output."""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any

from ._errors import InvalidArgument, OutOfMemory, PromptTooLong
from ._generator import Generator

# The tokens that are kept free for a reply, unless that is more than a quarter of the context.
_REPLY_ROOM = 1024
# A model must not send commands to the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class TerminalChat:
    def __init__(
        self, generator: Generator, system: str | None, template: str | None, settings: dict[str, Any]
    ) -> None:
        self._generator, self._template, self._settings = generator, template, settings
        self._opening = [] if system is None else [{"role": "system", "content": system}]
        self._turns: list[dict[str, str]] = []
        self._is_interactive = sys.stdin.isatty()

    def run(self) -> bool:
        """Replies to each line, and returns whether it could to all."""
        # A model that cannot chat fails now, and not after the user has typed.
        self._length([{"role": "user", "content": "Hello"}])
        all_answered = True
        for line in self._typed_lines() if self._is_interactive else sys.stdin:
            if not (text := line.removeprefix("\N{BYTE ORDER MARK}").strip()):
                continue
            try:
                self._reply(text)
            except (InvalidArgument, OutOfMemory) as error:
                print(f"frit: {error}", file=sys.stderr)
                all_answered = False
        return all_answered or self._is_interactive

    def _typed_lines(self) -> Iterator[str]:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  It gives input() editing and a history.
        print("Ctrl-C stops a reply, and Ctrl-D leaves.", file=sys.stderr)
        while True:
            try:
                line = input("> ")
            except KeyboardInterrupt:
                print()
            except EOFError:
                print()
                return
            else:
                yield line

    def _reply(self, text: str) -> None:
        turns = self._recent([*self._turns, {"role": "user", "content": text}])
        pieces = []

        def show(piece: str) -> None:
            pieces.append(piece)
            print(_CONTROLS.sub("", piece) if sys.stdout.isatty() else piece, end="", flush=True)

        try:
            completion = self._generator.complete(
                self._opening + turns,
                on_piece=lambda piece: show(piece.text),
                chat_template=self._template,
                num_beams=1,
                **self._settings,
            )
        except KeyboardInterrupt:
            print(flush=True)
            if not self._is_interactive:
                raise
        else:
            print(flush=True)
            if completion.finish_reason == "length":
                print("(The reply ran out of tokens.)", file=sys.stderr)
        # The history holds what the user has seen.
        if pieces:
            self._turns = [*turns, {"role": "assistant", "content": "".join(pieces)}]

    def _recent(self, turns: list[dict[str, str]]) -> list[dict[str, str]]:
        """Without the oldest exchanges, if the context is full."""
        if (positions := self._generator.describe()["positions"]) is None:
            return turns
        limit = positions - min(self._settings.get("max_new_tokens") or _REPLY_ROOM, _REPLY_ROOM, positions // 4)
        if self._length(turns) <= limit:
            return turns
        if (length := self._length(turns[-1:])) >= positions:
            raise PromptTooLong(
                f"this message makes a prompt of {length} tokens, but the model's context is {positions}"
            )
        if len(turns) > 1:
            print("(The context is full, so the oldest messages are forgotten.)", file=sys.stderr)
        # Forgetting makes the cached prefix useless, so it makes room for several turns at once.
        while len(turns) > 1 and self._length(turns) > limit * 3 // 4:
            turns = turns[2:]
        return turns

    def _length(self, turns: list[dict[str, str]]) -> int:
        prompt = self._generator.apply_chat_template(self._opening + turns, chat_template=self._template)
        return len(self._generator._codec.encode(prompt, add_special_tokens=False))
