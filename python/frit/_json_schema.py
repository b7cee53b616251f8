"""Holds generated text to a JSON schema, by the masks that llguidance computes."""

import json
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _extras
from ._errors import Fail, InvalidArgument
from ._text_codec import TextCodec

# Given free whitespace, a small model may write nothing else until its tokens run out.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# llguidance's index of a vocabulary takes up to a second to build. There is one for each set of end tokens.
_indices: weakref.WeakKeyDictionary[TextCodec, dict[tuple[int, ...], Any]] = weakref.WeakKeyDictionary()
_indexing = threading.Lock()


class SchemaMatcher:
    """Follows one sequence."""

    def __init__(self, matcher: Any) -> None:
        self._matcher = matcher

    @classmethod
    def compile(cls, schema: Any, codec: TextCodec, end_tokens: list[int]) -> "SchemaMatcher":
        """`schema` is a dictionary, its JSON, or a pydantic model."""
        llguidance = _extras.require("llguidance", "json_schema", "chat")
        ends = tuple(token for token in end_tokens if 0 <= token < codec.tokenizer.get_vocab_size())
        if not ends:
            raise InvalidArgument("json_schema needs an end token of the tokenizer's; set eos_token_id")
        if hasattr(schema, "model_json_schema"):
            schema = schema.model_json_schema()
        try:
            text = schema if isinstance(schema, str) else json.dumps(schema)
            grammar = llguidance.LLMatcher.grammar_from_json_schema(text, defaults=_LAYOUT)
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f"json_schema is not a JSON object: {error}") from None
        with _indexing:
            indices = _indices.setdefault(codec, {})
            if ends not in indices:
                try:
                    indices[ends] = llguidance.LLTokenizer(codec.tokenizer.to_str(), eos_token=list(ends))
                except ValueError as error:
                    raise InvalidArgument(f"json_schema needs a tokenizer that can spell any bytes: {error}") from None
        matcher = llguidance.LLMatcher(indices[ends], grammar, log_level=0)
        if matcher.is_error():
            raise InvalidArgument(f"json_schema cannot be enforced: {matcher.get_error()}")
        return cls(matcher)

    def copy(self) -> "SchemaMatcher":
        return SchemaMatcher(self._matcher.deep_copy())

    def mask(self, logits: NDArray[np.float32]) -> None:
        """Bans the tokens that cannot come next, and those that the tokenizer lacks."""
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        np.putmask(logits, np.unpackbits(bits, count=len(logits), bitorder="little") == 0, -np.inf)

    def advance(self, token: int) -> bool:
        """Returns whether the JSON is complete, so that nothing more can follow."""
        self._matcher.consume_token(token)
        self._check()
        return bool(self._matcher.is_stopped())

    def _check(self) -> None:
        if self._matcher.is_error():
            raise Fail(f"the text cannot be held to json_schema: {self._matcher.get_error().splitlines()[0]}")
