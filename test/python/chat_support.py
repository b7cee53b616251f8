"""A chat model whose next token depends on its last one alone, with its tokenizer."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx.parser
import tokenizers

TEMPLATE = """{{ bos_token }}{% for message in messages %}
<|{{ message.role }}|>{{ message.content }}{{ eos_token }}{% endfor %}
{% if add_generation_prompt %}<|assistant|>{% endif %}"""
HELLO = [{"role": "user", "content": "Hi"}]
# The tokens of the likeliest reply. Two of them make up the accented letter.
SCRIPT = ["<|assistant|>", "Hello", "Ġwor", "ld", "Ġcaf", "Ã", "©", "Ġ.", "<|end|>"]
REPLY = "Hello world café ."
SCHEMA = {
    "type": "object",
    "properties": {"hot": {"type": "boolean"}, "kiln": {"enum": ["gas .", "wood é"]}},
    "required": ["hot", "kiln"],
    "additionalProperties": False,
}


def byte_level_tokenizer():
    spellings = dict.fromkeys(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()) + SCRIPT[1:-1])
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({text: i for i, text in enumerate(spellings)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "<|system|>", "<|user|>", "<|assistant|>", "<|end|>"])
    start = [("<s>", tokenizer.token_to_id("<s>"))]
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(single="<s> $A", special_tokens=start)
    return tokenizer


def logits_table(tokenizer, script=SCRIPT):
    """Like most models, it has more logits than its tokenizer has tokens."""
    size = tokenizer.get_vocab_size() + 3
    table = np.random.default_rng(0).random((size, size), np.float32)
    for token, following in pairwise(map(tokenizer.token_to_id, script)):
        table[token, following] = 7
    return table


def write_model(folder, positions=64, tokenizer=None, script=SCRIPT, **tokenizer_config):
    folder, tokenizer = Path(folder), tokenizer or byte_level_tokenizer()
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> g (int64[b, s] input_ids) => (logits)'
        "{ logits = Gather(table, input_ids) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(logits_table(tokenizer, script), "table"))
    onnx.save(model, folder / "model.onnx")
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": {"content": "<|end|>"}, "chat_template": TEMPLATE} | tokenizer_config
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": positions, "max_length": 20}))
    return folder
