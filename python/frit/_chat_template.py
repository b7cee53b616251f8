"""Turns a conversation into a prompt, with the model's Jinja template, as transformers does."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, NoReturn

import numpy as np

from . import _extras
from ._errors import InvalidArgument, Unsupported
from ._tokenizer_files import TokenizerFiles

# Each message is a mapping with "role" and "content", or a dataclass or a pydantic model that has them.
Conversation = Sequence[Any]

# The settings of a call that go to `render`.
ARGUMENTS = (
    "add_generation_prompt",
    "chat_template",
    "chat_template_kwargs",
    "continue_final_message",
    "documents",
    "tools",
)
# Put at the end of a message, it shows where that is in the template's output.
_MARK = "FRIT_CONTINUES_HERE"


def render(
    files: TokenizerFiles,
    conversation: Conversation,
    *,
    add_generation_prompt: bool | None = None,
    continue_final_message: bool = False,
    chat_template: str | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    documents: Sequence[Mapping[str, Any]] | None = None,
    tools: Sequence[Mapping[str, Any]] | None = None,
) -> str:
    if add_generation_prompt and continue_final_message:
        raise InvalidArgument("add_generation_prompt opens a new message, so it excludes continue_final_message")
    source = _choose(files, chat_template, tools is not None)
    messages = _messages(conversation, keep_parts=re.search(r"""['"]text['"]|\.text\b""", source) is not None)
    if continue_final_message:
        _mark_end(messages[-1])
    variables = {
        **files.special_tokens,
        "tools": _as_data(tools, "tools"),
        "documents": _as_data(documents, "documents"),
        "add_generation_prompt": not continue_final_message if add_generation_prompt is None else add_generation_prompt,
        **_as_data(chat_template_kwargs or {}, "chat_template_kwargs"),
        "messages": messages,
    }
    template = _compile(source)
    try:
        text: str = template.render(variables)
    except Exception as error:  # A template is a program, and may raise anything.
        raise InvalidArgument(f"the chat template fails on this conversation: {error}") from error
    return _cut_at_mark(text) if continue_final_message else text


def _choose(files: TokenizerFiles, given: str | None, has_tools: bool) -> str:
    templates = files.chat_templates
    if given is not None:
        if given not in templates and "{" not in given:
            raise InvalidArgument(f"chat_template is {given!r}, expected Jinja source or one of {sorted(templates)}")
        return templates.get(given, given)
    if not templates:
        raise InvalidArgument(
            f"the model has no chat template: {files.path.parent} has none in chat_template.jinja, "
            "tokenizer_config.json or chat_template.json. Use a model that was tuned for chat, give the prompt as "
            "plain text, or supply a chat_template"
        )
    name = "tool_use" if has_tools and "tool_use" in templates else "default"
    if name not in templates:
        raise InvalidArgument(
            f"the model has no default chat template; set chat_template to one of {sorted(templates)}"
        )
    return templates[name]


def _as_data(value: Any, what: str) -> Any:
    """A copy in JSON's types. The sandbox cannot know which methods of the caller's objects are safe to call."""

    def convert(item: Any) -> Any:
        if isinstance(item, Mapping):
            return dict(item)
        if isinstance(item, np.generic):
            return item.item()
        if dataclasses.is_dataclass(item) and not isinstance(item, type):
            return dataclasses.asdict(item)
        if hasattr(item, "model_dump"):
            return item.model_dump()
        raise TypeError(f"it holds a {type(item).__name__}")

    try:
        return json.loads(json.dumps(value, default=convert))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgument(f"{what} must be data such as JSON holds, but {error}") from None


def _messages(conversation: Conversation, keep_parts: bool) -> list[dict[str, Any]]:
    given = _as_data(conversation, "a conversation")
    if not isinstance(given, list) or not given:
        raise InvalidArgument("a conversation must be a list of at least one message")
    messages = []
    for index, each in enumerate(given):
        if not isinstance(each, dict) or not isinstance(each.get("role"), str):
            raise InvalidArgument(f'message {index} has no role; expected {{"role": "user", "content": "..."}}')
        # Templates test whether a member is there, and would print a None.
        message = {name: value for name, value in each.items() if value is not None}
        if isinstance(content := message.get("content"), list):
            texts = [_text_of(part, index) for part in content]
            message["content"] = content if keep_parts else "\n".join(texts)
        elif not isinstance(content, str) and message["role"] in ("system", "user"):
            raise InvalidArgument(f"the content of message {index} must be a string or a list of parts")
        # Templates differ in what they call this.
        if names := [name for name in ("reasoning_content", "thinking", "reasoning") if name in message]:
            message["reasoning_content"] = message[names[0]]
            message.setdefault("thinking", message[names[0]])
        messages.append(message)
    return messages


def _text_of(part: Any, index: int) -> str:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": str(kind)} if kind != "text":
            raise Unsupported(f"message {index} has a part of type {kind!r}, but Frit's chat takes only text")
    raise InvalidArgument(f'a part of message {index} is not of the form {{"type": "text", "text": "..."}}')


def _mark_end(message: dict[str, Any]) -> None:
    """The space after the mark tells whether the template trims its messages."""
    match message.get("content"):
        case str():
            message["content"] += f"{_MARK} "
        case [*_, last]:
            last["text"] += f"{_MARK} "
        case _:
            raise InvalidArgument("continue_final_message is set, but the final message has no text")


def _cut_at_mark(text: str) -> str:
    before, mark, after = text.rpartition(_MARK)
    if not mark:
        raise InvalidArgument("continue_final_message is set, but the chat template leaves the final message out")
    return before if after.startswith(" ") else before.rstrip()


@lru_cache(maxsize=16)
def _compile(source: str) -> Any:
    environment = _environment()
    try:
        return environment.from_string(source)
    except Exception as error:  # Besides Jinja's own errors, Python may refuse the code that it makes.
        line = f" in line {error.lineno}" if hasattr(error, "lineno") else ""
        raise InvalidArgument(f"the chat template has an error{line}: {error}") from None


@cache
def _environment() -> Any:
    """A template comes with the model, and so is not trusted."""
    version = _extras.require("jinja2", "a chat template", "chat").__version__
    if [int(number) for number in re.findall(r"\d+", version)] < [3, 1, 6]:
        raise ImportError(f"templates can escape the sandbox of jinja2 {version}; run `pip install -U 'frit[chat]'`")
    import jinja2.ext
    import jinja2.sandbox

    class Generation(jinja2.ext.Extension):
        """{% generation %} marks what the assistant wrote, for training. Here it is only a scope."""

        tags = {"generation"}

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

    class Namespace(jinja2.utils.Namespace):
        """Refuses the names of Python's own hooks, which code outside the sandbox would find and call."""

        def __init__(self, /, *items: Any, **named: Any) -> None:
            jinja2.utils.Namespace.__init__(self)
            for name, value in dict(*items, **named).items():
                self[name] = value

        def __setitem__(self, name: str, value: Any) -> None:
            if str(name).startswith("_"):
                raise jinja2.exceptions.SecurityError(f"a namespace cannot have the attribute {name!r}")
            jinja2.utils.Namespace.__setitem__(self, name, value)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        dict=_DictMaker(),
        namespace=Namespace,
        raise_exception=_raise_exception,
        strftime_now=lambda format: datetime.now().strftime(format),
    )
    return environment


class _DictMaker:
    """Stands in for the type, whose unbound methods would get round the sandbox's rules for instances."""

    fromkeys = dict.fromkeys

    def __call__(self, /, *items: Any, **named: Any) -> dict[Any, Any]:
        return dict(*items, **named)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own filter escapes for HTML, and sorts."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise_exception(message: str) -> NoReturn:
    raise ValueError(message)
