"""Holds Frit's chat templates, replies, log-probabilities and text against transformers."""

import json
from collections.abc import Iterator
from typing import Any

import frit

from .benchmark_models import SMOL
from .transformers_checks import PROMPTS, Outcome, folder_of, smol_folder

T5 = "google-t5/t5-small"
NEW_TOKENS = 32
ALTERNATIVES = 5
TOLERANCE = 1e-3


def turns(*texts: str) -> list[dict[str, str]]:
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


CONVERSATIONS = [
    turns("What is the capital of France?"),
    turns("Repeat this: 窯 🔥 café , naïve ."),
    [{"role": "system", "content": "Answer in one word."}, *turns("Is clay wet?")],
    turns("Name a colour.", "Blue.", "Name another."),
]
# It uses all that transformers adds to Jinja.
TEMPLATE = """{%- set seen = namespace(count=0) %}
{{ bos_token }}{{ tools | tojson(indent=1) }}{{ documents }}{{ mood }}{{ strftime_now("%Y") }}
{% for message in messages %}
    {% if message.role == "system" %}{% continue %}{% endif %}
    {% set seen.count = seen.count + 1 %}
    {% generation %}
    {{ seen.count }} {{ dict(role=message.role) | tojson }}{{ message.content | trim }}{{ eos_token }}
    {% endgeneration %}
{% endfor %}
{% if add_generation_prompt %}{{ pad_token }}{{ unk_token }}{{ mask_token }}{% endif %}
"""
TOOLS = [{"type": "function", "function": {"name": "fire", "description": "To <1200> °C", "parameters": {}}}]
RENDERINGS: list[dict[str, Any]] = [
    {"add_generation_prompt": True},
    {"add_generation_prompt": False},
    {"continue_final_message": True},
    {"add_generation_prompt": True, "chat_template": TEMPLATE, "tools": TOOLS},
    {"continue_final_message": True, "chat_template": TEMPLATE, "documents": [{"title": "a", "text": "b"}]},
]
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}, "is_capital": {"type": "boolean"}},
    "required": ["city", "is_capital"],
    "additionalProperties": False,
}


def check_chat() -> Iterator[Outcome]:
    import transformers

    generator, tokenizer = frit.Generator(smol_folder()), transformers.AutoTokenizer.from_pretrained(SMOL)
    same = [
        generator.apply_chat_template(messages, chat_template_kwargs={"mood": "calm"}, **arguments)
        == tokenizer.apply_chat_template(messages, tokenize=False, mood="calm", **arguments)
        for messages in CONVERSATIONS
        for arguments in RENDERINGS
    ]
    yield all(same), f"{sum(same)} of {len(same)} conversations give the same prompt"
    yield from check_replies(generator, tokenizer)

    text = generator.generate(turns("Describe Paris in JSON."), json_schema=SCHEMA)
    yield list(json.loads(text)) == SCHEMA["required"], f"held to a schema, the reply is {text}"
    yield from check_clean_up()


def check_replies(generator: frit.Generator, tokenizer: Any) -> Iterator[Outcome]:
    import transformers

    peer = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    settings: dict[str, Any] = {"max_new_tokens": NEW_TOKENS, "do_sample": False}
    replies = generator.complete(CONVERSATIONS, logprobs=ALTERNATIVES, **settings)
    same, errors = [], []
    for messages, reply in zip(CONVERSATIONS, replies, strict=True):
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        result = peer.generate(**prompt, **settings, output_logits=True, return_dict_in_generate=True)
        tokens = result.sequences[0, prompt["input_ids"].shape[1] :].tolist()
        text, streamed = tokenizer.decode(tokens, skip_special_tokens=True), generator.stream(messages, **settings)
        same.append(reply.tokens == tokens and reply.text == text == "".join(streamed))
        for ours, logits in zip(reply.logprobs or [], result.logits, strict=False):
            theirs = logits[0].log_softmax(0)
            errors += [abs(each.logprob - float(theirs[each.token])) for each in (ours, *ours.top)]
            errors.append(abs(ours.top[-1].logprob - float(theirs.topk(ALTERNATIVES).values[-1])))
    yield all(same), f"{sum(same)} of {len(same)} replies have the same tokens and text, streamed too"
    yield max(errors) < TOLERANCE, f"{len(errors)} log-probabilities differ by at most {max(errors):.1e}"


def check_clean_up() -> Iterator[Outcome]:
    import transformers

    generator = frit.Generator(folder_of("t5-small-optimum-decoder"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    # T5 writes its summaries with a space before each full stop.
    prompts = [f"summarize: {' '.join(PROMPTS[start : start + 3])} The kiln was fired on Monday." for start in range(8)]
    same, changed = [], 0
    for prompt in prompts:
        reply = generator.complete(prompt, max_new_tokens=NEW_TOKENS)
        streamed = "".join(generator.stream(prompt, max_new_tokens=NEW_TOKENS))
        same.append(reply.text == streamed == tokenizer.decode(reply.tokens, skip_special_tokens=True))
        changed += reply.text != generator.tokenizer.decode(reply.tokens)
    yield all(same) and changed > 0, f"{sum(same)} of {len(same)} T5 texts are the same; {changed} needed cleaning up"
