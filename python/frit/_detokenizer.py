"""Turns tokens into text as they come, and gives out only what no later token can change."""

from collections.abc import Callable, Sequence

_UNFINISHED = "\N{REPLACEMENT CHARACTER}"
# transformers' clean_up_tokenization_spaces, in its order.
_CLEAN_UP = [(f" {text}", text.strip()) for text in (".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re")]


class Detokenizer:
    """Text passes three stages, each of which may hold its end back: decoding, the clean-up, and the stop strings."""

    def __init__(
        self, decode: Callable[[list[int]], str], context: list[int], cleans_up: bool, stop: Sequence[str]
    ) -> None:
        """The tokens in `context` come before the text, and decide whether it opens with a space."""
        self.stopped = False
        self._decode, self._context, self._stop = decode, context, stop
        self._pending: list[int] = []
        self._unclean = [""] * len(_CLEAN_UP) if cleans_up else []
        self._unsent = ""

    def add(self, token: int) -> str:
        self._pending.append(token)
        text = self._pending_text()
        # A character may span several tokens.
        if not text or (text.endswith(_UNFINISHED) and not self._would_stop(text)):
            return ""
        self._context, self._pending = self._pending, []
        return self._until_stop(self._clean_up(text, last=False), last=False)

    def finish(self) -> str:
        """What was held back."""
        return "" if self.stopped else self._until_stop(self._clean_up(self._pending_text(), last=True), last=True)

    def _pending_text(self) -> str:
        before, whole = self._decode(self._context), self._decode(self._context + self._pending)
        return whole[len(before) :] if whole.startswith(before) else self._decode(self._pending)

    def _would_stop(self, text: str) -> bool:
        """One token may both complete a stop string and begin a character."""
        return not self._unclean and any(each in self._unsent + text.rstrip(_UNFINISHED) for each in self._stop)

    def _clean_up(self, text: str, last: bool) -> str:
        for index, held in enumerate(self._unclean):
            old, new = _CLEAN_UP[index]
            *parts, tail = (held + text).split(old)
            sure = len(tail) if last else _sure_length(tail, old)
            text, self._unclean[index] = new.join([*parts, tail[:sure]]), tail[sure:]
        return text

    def _until_stop(self, text: str, last: bool) -> str:
        text = self._unsent + text
        if found := [text.index(each) for each in self._stop if each in text]:
            self.stopped = True
            return text[: min(found)]
        sure = len(text) if last else min((_sure_length(text, each) for each in self._stop), default=len(text))
        self._unsent = text[sure:]
        return text[:sure]


def _sure_length(text: str, pattern: str) -> int:
    """The length of `text` without its longest end that could grow into `pattern`."""
    start = max(len(text) - len(pattern) + 1, 0)
    while (start := text.find(pattern[0], start)) >= 0:
        if pattern.startswith(text[start:]):
            return start
        start += 1
    return len(text)
