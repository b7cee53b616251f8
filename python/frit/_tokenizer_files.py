"""Reads tokenizer.json, and the files that transformers saves beside it."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _extras
from ._errors import InvalidArgument, NoSuchFile


class TokenizerFiles:
    def __init__(self, model: Path, tokenizer: Path | None) -> None:
        """`model` is a folder or a decoder. What does not lie beside a given `tokenizer` is taken from the model."""
        folder = model if model.is_dir() else model.parent
        self._places = [folder.parent, folder] if folder.name == "onnx" else [folder, folder / "onnx"]
        self.path = tokenizer or self._find("tokenizer.json") or self._places[0] / "tokenizer.json"
        self._places.insert(0, self.path.parent)

    def load(self) -> Any:
        if not self.path.is_file():
            raise NoSuchFile(f"there is no {self.path}; name one with tokenizer=, or give tokens to run()")
        tokenizers = _extras.require("tokenizers", "generating from text", "text")
        text = read_text(self.path)
        try:
            tokenizer = tokenizers.Tokenizer.from_str(text)
        except Exception as error:  # The library has no narrower type.
            raise InvalidArgument(f"{self.path} is not a tokenizer: {error}") from None
        # A file keeps whatever was set when it was saved.
        if hasattr(tokenizer, "compile"):  # Since tokenizers 1.0, which transformers may not allow.
            tokenizer.padding = tokenizer.truncation = None
            return tokenizer.compile()
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.read_object("tokenizer_config.json")

    @cached_property
    def special_tokens(self) -> dict[str, str]:
        """The spelling of each token that has a name, such as eos_token."""
        members = dict(self.config)
        if isinstance(extra := members.get("extra_special_tokens"), dict):
            members |= extra
        # Older versions of transformers kept them in a file of their own.
        if "added_tokens_decoder" not in members:
            members |= self.read_object("special_tokens_map.json")
        spellings = {name: each.get("content") if isinstance(each, dict) else each for name, each in members.items()}
        return {name: text for name, text in spellings.items() if name.endswith("_token") and isinstance(text, str)}

    @cached_property
    def chat_templates(self) -> dict[str, str]:
        """By name. A lone one is "default"."""
        folder = self._find("additional_chat_templates")
        templates = {path.stem: read_text(path) for path in folder.glob("*.jinja")} if folder else {}
        if path := self._find("chat_template.jinja"):
            templates["default"] = read_text(path)
        if templates:
            return templates
        name = "tokenizer_config.json" if self.config.get("chat_template") else "chat_template.json"
        match self.read_object(name).get("chat_template"):
            case None | "":
                return {}
            case str(source):
                return {"default": source}
            case list(entries) if all(isinstance(entry, dict) for entry in entries):
                templates = {str(entry.get("name")): entry.get("template") for entry in entries}
            case dict(named):
                templates = named
        if not templates or not all(isinstance(source, str) for source in templates.values()):
            raise InvalidArgument(f"chat_template in {self._find(name)} must be a string or a list of named templates")
        return templates

    def _find(self, name: str) -> Path | None:
        return next((place / name for place in self._places if (place / name).exists()), None)

    def read_object(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        if (path := self._find(name)) is None:
            return {}
        try:
            members = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InvalidArgument(f"{path} is not JSON: {error}") from None
        if not isinstance(members, dict):
            raise InvalidArgument(f"{path} holds a {type(members).__name__}, expected a JSON object")
        return members


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidArgument(f"{path} is not UTF-8: {error}") from None
