"""A model's tokenizer together with its configuration: from text to tokens and back."""

import re
from functools import cached_property
from typing import Any

from ._errors import InvalidArgument, PromptTooLong
from ._tokenizer_files import TokenizerFiles

# A byte-level vocabulary spells the printable bytes of Latin-1 as themselves, and the others in turn from U+0100 on.
_PRINTABLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + index): byte for index, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}

# Only encode_batch lets other requests run meanwhile, but it starts threads, which a short text is not worth.
_LONG_TEXT = 10_000


class TextCodec:
    def __init__(self, tokenizer: Any, files: TokenizerFiles) -> None:
        self.tokenizer = tokenizer
        ids = {name: tokenizer.token_to_id(text) for name, text in files.special_tokens.items()}
        self.end_token: int | None = ids.get("eos_token")
        # transformers makes these special, whatever tokenizer.json says.
        self._named = set(ids.values())
        # It also takes the clean-up to be a mistake for BPE, whose spaces are the model's own.
        self.cleans_up = bool(files.config.get("clean_up_tokenization_spaces")) and (
            type(getattr(tokenizer, "model", None)).__name__ != "BPE"
        )

    def encode(self, text: str, add_special_tokens: bool = True, positions: int | None = None) -> list[int]:
        """A text that is far beyond `positions` is refused from its start alone, as all of it would take seconds."""
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InvalidArgument(f"the prompt is not valid Unicode: {error}") from None
        if len(text) < _LONG_TEXT:
            return list(self.tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)
        if positions is not None and len(self.encode(text[: len(text) // 8], False, positions)) > 2 * positions:
            raise PromptTooLong(f"the prompt has far more tokens than the model's context of {positions}")
        return list(self.tokenizer.encode_batch([text], add_special_tokens=add_special_tokens)[0].ids)

    def decode(self, tokens: list[int], skip_special_tokens: bool = True) -> str:
        if skip_special_tokens:
            tokens = [token for token in tokens if token not in self._named]
        return str(self.tokenizer.decode(tokens, skip_special_tokens=skip_special_tokens))

    def special_token(self, text: str) -> int | None:
        """The token that is spelled so, if it is one that decoding skips."""
        token: int | None = self.tokenizer.token_to_id(text)
        return token if token is not None and self.is_special(token) else None

    def is_special(self, token: int) -> bool:
        return self.decode([token]) != self.decode([token], skip_special_tokens=False)

    def bytes_of(self, token: int) -> bytes:
        """What a token adds in the middle of a text. That may be part of a character."""
        context, before = self._word
        text = self.decode([*context, token], skip_special_tokens=False).removeprefix(before)
        if "\N{REPLACEMENT CHARACTER}" in text:
            spelling = self.tokenizer.id_to_token(token)
            if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", spelling):
                return bytes.fromhex(byte[1])
            if all(letter in _BYTE_OF for letter in spelling):
                return bytes(_BYTE_OF[letter] for letter in spelling)
        return text.encode()

    @cached_property
    def _word(self) -> tuple[list[int], str]:
        """Any token that has text, with that text. A decoder drops the space that opens its first token."""
        tokens = ([token] for token in range(self.tokenizer.get_vocab_size()))
        return next(((word, text) for word in tokens if (text := self.decode(word)).isalnum()), ([], ""))
