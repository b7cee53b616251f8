"""Ends each sequence of a run with the token that completes a stop string, as transformers does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from ._errors import InvalidArgument

NO_TOKEN = -1


@dataclass
class _Row:
    tokens: list[int]
    started: bool = False
    ended: bool = False
    matched: bool = False
    surplus: int = 0  # The loop's tokens since it ended, as the loop ends only for all rows at once.


class StopStrings:
    def __init__(
        self, strings: str | Sequence[str], prompts: list[list[int]], decode: Callable[[list[int]], str]
    ) -> None:
        """The rows are shared out evenly among `prompts`, in which a stop string may begin."""
        self._strings: list[Any] = list(strings) if isinstance(strings, list | tuple | set) else [strings]
        if not all(isinstance(string, str) and string for string in self._strings):
            raise InvalidArgument("stop_strings must be a string or a list of strings, none of them empty")
        # A token has at least a byte. The extra ones settle a leading space, and a character that the window cuts.
        self._window = max(len(string.encode()) for string in self._strings) + 4
        self._prompts, self._decode = prompts, decode
        self._rows: list[_Row] = []

    @property
    def all_ended(self) -> bool:
        return all(row.ended for row in self._rows)

    def advance(self, tokens: list[int]) -> list[int]:
        """Takes a step's tokens, and gives those that belong to the results."""
        if not self._rows:
            self._rows = [_Row(self._prompts[i * len(self._prompts) // len(tokens)][:]) for i in range(len(tokens))]
        return [self._append(row, token) for row, token in zip(self._rows, tokens, strict=True)]

    def matched(self, row: int) -> bool:
        return self._rows[row].matched

    def cut(self, sequences: list[list[int]]) -> list[list[int]]:
        return [tokens[: len(tokens) - row.surplus] for tokens, row in zip(sequences, self._rows, strict=True)]

    def _append(self, row: _Row, token: int) -> int:
        if token == NO_TOKEN:
            # Prompts that cannot share a batch run one after another.
            row.ended = row.started
        elif row.ended:
            row.surplus += 1
            return NO_TOKEN
        else:
            before = row.tokens[-self._window :]
            row.tokens.append(token)
            text = self._decode([*before, token])
            old = len(commonprefix([self._decode(before), text]))
            row.started = True
            row.ended = row.matched = any(string in text[max(old - len(string) + 1, 0) :] for string in self._strings)
        return token
