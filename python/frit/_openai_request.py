"""Reads a request to OpenAI's API as a call of Generator.complete."""

import json
from dataclasses import dataclass
from typing import Any, NoReturn

# Prompts times n, and OpenAI's own limits on the rest but for `stop`, where clients count on more.
_MOST_CHOICES = 128
_MOST_ALTERNATIVES = 20
_MOST_STOP_STRINGS = 64
# OpenAI samples from the whole distribution, whatever the model's generation_config.json prefers.
_PLAIN_SAMPLING = {"num_beams": 1, "typical_p": None, "epsilon_cutoff": None, "eta_cutoff": None}

# Fields that cannot change an answer.
_HARMLESS = {
    "metadata",
    "model",
    "parallel_tool_calls",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_retention",
    "service_tier",
    "store",
}
# Fields that tell one caller from another.
_IDENTITIES = ("cache_salt", "safety_identifier", "user")
# Fields that Frit lacks, with the values at which they ask for nothing.
_NEUTRAL: dict[str, list[Any]] = {
    "function_call": ["none", "auto"],
    "functions": [[]],
    "modalities": [["text"]],
    "suffix": [""],
    "tool_choice": ["none", "auto"],
    "tools": [[]],
    "verbosity": ["medium"],
}


class ApiError(Exception):
    def __init__(self, status: int, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code


@dataclass
class Call:
    is_chat: bool
    prompts: list[Any]
    settings: dict[str, Any]
    repeats: int  # How many choices each completion fills, as the n greedy answers to a prompt are all the same.
    choices_each: int
    streams: bool
    streams_usage: bool
    echoes: bool


class _Fields:
    """A request's fields, which are taken one by one, so that none goes unnoticed. null stands for none."""

    def __init__(self, members: dict[str, Any]) -> None:
        self._left = {name: value for name, value in members.items() if value is not None}

    def take(self, name: str, kind: Any, expected: str, default: Any = None) -> Any:
        if name not in self._left:
            return default
        value = self._left.pop(name)
        if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            _refuse(name, f"must be {expected}")
        return value

    def flag(self, name: str) -> bool:
        return bool(self.take(name, bool, "true or false"))

    def number(
        self, name: str, least: float, most: float, default: float | None = None, kind: Any = int | float
    ) -> Any:
        expected = f"{'an integer' if kind is int else 'a number'} from {least} to {most}"
        if (value := self.take(name, kind, expected, default)) is not None and not least <= value <= most:
            _refuse(name, f"must be {expected}")
        return value

    def refuse_the_rest(self) -> None:
        for name, value in self._left.items():
            if name not in _HARMLESS and value not in _NEUTRAL.get(name, []):
                message = f"this server does not support '{name}' here; leave it out"
                raise ApiError(400, message, param=name, code="unsupported_parameter")


def parse(body: bytes, is_chat: bool, caller: list[str]) -> Call:
    """`caller` is what the connection tells of who asks."""
    try:
        members = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"the body is not JSON: {error}") from None
    if not isinstance(members, dict):
        raise ApiError(400, "the body must be a JSON object")
    fields = _Fields(members)
    prompts = [_messages(fields)] if is_chat else _prompts(fields)
    count = fields.number("n", 1, _MOST_CHOICES, 1, int)
    if count * len(prompts) > _MOST_CHOICES:
        _refuse("prompt", f"and 'n' ask for more than {_MOST_CHOICES} choices; split the request")
    settings = _sampling(fields) | (_chat_settings(fields) if is_chat else _completion_settings(fields, count))
    settings |= {"stop": _stop(fields), "json_schema": _schema(fields), "fit_context": True}
    settings["cache_salt"] = json.dumps(caller + [fields.take(name, str, "a string") for name in _IDENTITIES])
    settings["num_return_sequences"] = count if settings["do_sample"] else 1
    call = Call(
        is_chat,
        prompts,
        settings,
        repeats=count // settings["num_return_sequences"],
        choices_each=count,
        streams=fields.flag("stream"),
        streams_usage=bool(fields.take("stream_options", dict, "an object", {}).get("include_usage")),
        echoes=not is_chat and fields.flag("echo"),
    )
    if call.echoes and settings["logprobs"] is not None:
        _refuse("echo", "does not combine with 'logprobs', as Frit computes none for a prompt")
    fields.refuse_the_rest()
    return call


def _refuse(name: str, complaint: str) -> NoReturn:
    raise ApiError(400, f"'{name}' {complaint}", param=name)


def _messages(fields: _Fields) -> list[dict[str, Any]]:
    messages: list[Any] = fields.take("messages", list, "a list of messages", [])
    if not messages:
        _refuse("messages", "must hold at least one message")
    for message in messages:
        match message:
            case {"role": "developer"}:
                message["role"] = "system"
            case {"role": "assistant", "tool_calls": list(calls)}:
                for call in calls:
                    _parse_arguments(call)
            case {"role": "system" | "user" | "assistant" | "tool" | "function"}:
                pass
            case _:
                _refuse("messages", "must be objects whose role is system, developer, user, assistant or tool")
    return messages


def _parse_arguments(call: Any) -> None:
    """OpenAI sends a call's arguments as text, and templates expect an object."""
    match call:
        case {"function": {"arguments": str(text)} as function}:
            try:
                function["arguments"] = json.loads(text or "{}")
            except (ValueError, RecursionError):
                _refuse("messages", "holds a tool call whose arguments are not JSON")


def _prompts(fields: _Fields) -> list[Any]:
    def is_tokens(value: Any) -> bool:
        return isinstance(value, list) and all(type(token) is int for token in value)

    expected = "a string, a list of tokens, or a list of either"
    given = fields.take("prompt", str | list, expected)
    prompts: list[Any] = [given] if given is None or isinstance(given, str) or is_tokens(given) else given
    if not all(isinstance(prompt, str) or is_tokens(prompt) for prompt in prompts):
        _refuse("prompt", f"must be {expected}")
    return prompts


def _sampling(fields: _Fields) -> dict[str, Any]:
    temperature = fields.number("temperature", 0, 2, 1)
    seed = fields.take("seed", int, "an integer")
    settings = _PLAIN_SAMPLING | {
        # Any lower temperature is as good as none.
        "do_sample": temperature > 1e-5,
        "temperature": temperature,
        "top_p": fields.number("top_p", 0, 1, 1),
        "seed": None if seed is None else seed % 2**64,
        "presence_penalty": fields.number("presence_penalty", -2, 2),
        "frequency_penalty": fields.number("frequency_penalty", -2, 2),
        # These three are not OpenAI's, but other servers take them.
        "top_k": max(fields.number("top_k", -1, 2**24, 0, int), 0),
        "min_p": fields.number("min_p", 0, 1),
    }
    if (penalty := fields.take("repetition_penalty", int | float, "a number")) is not None:
        settings["repetition_penalty"] = penalty
    expected = "an object from tokens to numbers from -100 to 100"
    if biases := fields.take("logit_bias", dict, expected):
        for token, bias in biases.items():
            if not (token.isdecimal() and len(token) < 10 and type(bias) in (int, float) and -100 <= bias <= 100):
                _refuse("logit_bias", f"must be {expected}")
        settings["sequence_bias"] = [[[int(token)], bias] for token, bias in biases.items()]
    return settings


def _chat_settings(fields: _Fields) -> dict[str, Any]:
    older = fields.number("max_tokens", 1, 2**31, None, int)
    wants_logprobs = fields.flag("logprobs")
    alternatives = fields.number("top_logprobs", 0, _MOST_ALTERNATIVES, 0, int)
    if alternatives and not wants_logprobs:
        _refuse("top_logprobs", "needs 'logprobs' to be true")
    return {
        "max_new_tokens": fields.number("max_completion_tokens", 1, 2**31, older, int),
        "logprobs": alternatives if wants_logprobs else None,
        "chat_template_kwargs": fields.take("chat_template_kwargs", dict, "an object"),
    }


def _completion_settings(fields: _Fields, count: int) -> dict[str, Any]:
    if fields.take("best_of", int, "an integer", count) not in (1, count):
        _refuse("best_of", "must equal 'n', as this server does not rank completions")
    return {
        "max_new_tokens": fields.number("max_tokens", 1, 2**31, 16, int),
        "logprobs": fields.number("logprobs", 0, _MOST_ALTERNATIVES, None, int),
    }


def _stop(fields: _Fields) -> list[str]:
    expected = f"a string or a list of up to {_MOST_STOP_STRINGS} strings"
    given = fields.take("stop", str | list, expected, [])
    strings = [given] if isinstance(given, str) else given
    if len(strings) > _MOST_STOP_STRINGS or not all(isinstance(each, str) for each in strings):
        _refuse("stop", f"must be {expected}")
    return [each for each in strings if each]


def _schema(fields: _Fields) -> dict[str, Any] | None:
    match fields.take("response_format", dict, "an object"):
        case None | {"type": "text"}:
            return None
        case {"type": "json_object", "schema": dict(schema)}:  # As llama.cpp's server has it.
            return schema
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
    _refuse("response_format", "must have the type text or json_object, or else json_schema with json_schema.schema")
