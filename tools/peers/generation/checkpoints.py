"""Tiny checkpoints with random weights, one for each family that onnxruntime-genai's builder exports.

Some families exist only as code in their own repositories, which is never run here. The class of transformers that is
nearest stands in for those, under the name that the builder looks for. Phi-4-multimodal has no stand-in.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

VOCABULARY = 320  # The builder takes any layer of this width for the output layer.
HIDDEN = 128
WINDOW = 24
SHORT_CONTEXT = 48  # Past this, long-rope takes its other table.
SPECIAL = ["<pad>", "<s>", "</s>"]
WHISPER_SPECIAL = ["<|startoftranscript|>", "<|en|>", "<|de|>", "<|translate|>", "<|transcribe|>", "<|notimestamps|>"]
WHISPER_PROMPT_LENGTH = 4
TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SIZES = TOKENS | {
    "hidden_size": HIDDEN,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
}
HEAD = {"head_dim": 32}
SLIDING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 2, "num_local_experts": 4}
GEMMA = HEAD | SLIDING | {"query_pre_attn_scalar": 6}
GEMMA4 = HEAD | SLIDING | {"attention_k_eq_v": True, "final_logit_softcapping": 30.0}
GEMMA4_GLOBAL = {"global_head_dim": 64, "num_global_key_value_heads": 1}
GRANITE = {"embedding_multiplier": 3.0, "attention_multiplier": 0.2, "residual_multiplier": 0.7, "logits_scaling": 2.0}
LFM2 = {"num_hidden_layers": 4, "layer_types": ["conv", "full_attention", "conv", "full_attention"]}
LFM2_DENSE = LFM2 | {"block_auto_adjust_ff_dim": False}
QWEN35 = HEAD | {
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention", "full_attention", "linear_attention", "full_attention"],
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
SIGLIP = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
QWEN_VISION = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 1, "out_hidden_size": HIDDEN}


@dataclass(frozen=True)
class Checkpoint:
    model_class: str
    config: dict[str, Any]
    # What config.json says on top: the names that published checkpoints have, and that the builder reads.
    published: dict[str, Any] = field(default_factory=dict)


def rope(kind: str = "default", **parameters: Any) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": kind, "type": kind, "rope_theta": 10000.0} | parameters}


def long_rope(pairs: int = 16, threshold: int = SHORT_CONTEXT, **parameters: Any) -> dict[str, Any]:
    factors = {"short_factor": [1 + i / 50 for i in range(pairs)], "long_factor": [1.0 + i for i in range(pairs)]}
    limit = {"original_max_position_embeddings": threshold}
    return limit | rope("longrope", **(factors | limit | parameters))


def text(model_class: str, config: dict[str, Any] | None = None, **published: Any) -> Checkpoint:
    return Checkpoint(model_class, SIZES | (config or {}), published)


def multimodal(model_class: str, config: dict[str, Any], vision: dict[str, Any] | None, **published: Any) -> Checkpoint:
    return Checkpoint(model_class, {"text_config": SIZES | config, "vision_config": vision}, published)


PHI3_SMALL = {
    "architectures": ["Phi3SmallForCausalLM"],
    "original_max_position_embeddings": 1024,
    "hidden_activation": "gegelu",
    "gegelu_limit": 20.0,
    "mup_embedding_multiplier": 3.0,
    "mup_width_multiplier": 2.0,
    "mup_use_scaling": True,
    "mup_attn_multiplier": 4.0,
    "dense_attention_every_n_layers": 2,
    "blocksparse_block_size": 16,
    "blocksparse_triton_kernel_block_size": 16,
    "blocksparse_num_local_blocks": 2,
    "blocksparse_vert_stride": 4,
    "blocksparse_homo_head_pattern": False,
    "dummy_token_indices": [VOCABULARY - 1],
}

CHECKPOINTS = {
    "llama": text("LlamaForCausalLM"),
    "llama-tied": text("LlamaForCausalLM", {"tie_word_embeddings": True}),
    "mistral": text("MistralForCausalLM", {"sliding_window": WINDOW}),
    "mistral3": multimodal("Mistral3ForConditionalGeneration", HEAD, SIGLIP | {"model_type": "pixtral"}),
    "phi2": text("PhiForCausalLM", {"num_key_value_heads": 4}),
    "phi3": text("Phi3ForCausalLM", {"original_max_position_embeddings": 1024, "sliding_window": WINDOW}),
    "phi3-longrope": text("Phi3ForCausalLM", long_rope()),
    # genai computes the cache anew at the threshold, but only where that is the published models'.
    "phi3-longrope4k": text("Phi3ForCausalLM", long_rope(threshold=4096) | {"max_position_embeddings": 8192}),
    "phi3-small": text("PhiForCausalLM", {"partial_rotary_factor": 1.0}, **PHI3_SMALL),
    "phi3-vision": text("Phi3ForCausalLM", long_rope(), architectures=["Phi3VForCausalLM"]),
    # transformers, its judge, never takes this family's long factors. So its two tables differ in their scale alone.
    "phi3-moe": text(
        "PhimoeForCausalLM",
        EXPERTS | long_rope(short_factor=[2.0] * 16, long_factor=[2.0] * 16, short_mscale=1.1, long_mscale=1.4),
        architectures=["PhiMoEForCausalLM"],
    ),
    "phi4-mini": text(
        "Phi3ForCausalLM",
        long_rope(24, partial_rotary_factor=0.75)
        | {"tie_word_embeddings": True, "num_attention_heads": 2, "num_key_value_heads": 1},
    ),
    "gemma": text("GemmaForCausalLM", HEAD | {"num_key_value_heads": 1}),
    "gemma2": text("Gemma2ForCausalLM", GEMMA | {"attn_logit_softcapping": 5.0}),
    "gemma3": text("Gemma3ForCausalLM", GEMMA),
    "gemma3-vision": multimodal("Gemma3ForConditionalGeneration", GEMMA, SIGLIP),
    "gemma4": multimodal("Gemma4UnifiedForConditionalGeneration", GEMMA4 | GEMMA4_GLOBAL, None, **GEMMA4_GLOBAL),
    "gemma4-moe": multimodal(
        "Gemma4ForConditionalGeneration",
        GEMMA4
        | GEMMA4_GLOBAL
        | {"hidden_size_per_layer_input": 0, "enable_moe_block": True}
        | {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 64},
        None,
        **GEMMA4_GLOBAL,
    ),
    "qwen2": text("Qwen2ForCausalLM"),
    "qwen3": text("Qwen3ForCausalLM", {"head_dim": 64}),
    "qwen25-vl": multimodal("Qwen2_5_VLForConditionalGeneration", rope(mrope_section=[4, 6, 6]), QWEN_VISION),
    "qwen3-vl": multimodal(
        "Qwen3VLForConditionalGeneration",
        HEAD | rope(mrope_section=[6, 5, 5], mrope_interleaved=True),
        QWEN_VISION | {"deepstack_visual_indexes": []},
    ),
    "qwen35": multimodal(
        "Qwen3_5ForConditionalGeneration",
        QWEN35 | rope(mrope_section=[3, 3, 2], mrope_interleaved=True, partial_rotary_factor=0.5),
        QWEN_VISION,
    ),
    "qwen35-moe": multimodal(
        "Qwen3_5MoeForConditionalGeneration",
        QWEN35
        | rope(mrope_section=[3, 3, 2], mrope_interleaved=True, partial_rotary_factor=0.5)
        | {"num_experts": 4, "num_experts_per_tok": 2}
        | {"moe_intermediate_size": 64, "shared_expert_intermediate_size": 64},
        QWEN_VISION,
    ),
    "videochat": text("Qwen2ForCausalLM", architectures=["VideoChatFlashQwenForCausalLM"]),
    "gpt-oss": text(
        "GptOssForCausalLM",
        HEAD
        | SLIDING
        | EXPERTS
        | rope("yarn", factor=4.0, beta_fast=32.0, beta_slow=1.0, truncate=False, original_max_position_embeddings=256),
    ),
    "granite": text("GraniteForCausalLM", GRANITE),
    "granite-moe": text(
        "GraniteMoeHybridForCausalLM",
        GRANITE
        | EXPERTS
        | {"shared_intermediate_size": 256, "position_embedding_type": "rope", "layer_types": ["attention"] * 2},
    ),
    "olmo": text("OlmoForCausalLM"),
    "nemotron": text("NemotronForCausalLM"),
    "chatglm": text("GlmForCausalLM", HEAD, architectures=["ChatGLMModel"]),
    "ernie": text("Ernie4_5ForCausalLM", HEAD),
    "smollm3": text("SmolLM3ForCausalLM", {"no_rope_layers": [1, 0]}),
    "lfm2": text("Lfm2ForCausalLM", LFM2_DENSE),
    "lfm2-moe": text(
        "Lfm2MoeForCausalLM",
        LFM2 | {"num_dense_layers": 1, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
    ),
    "lfm2-vl": multimodal("Lfm2VlForConditionalGeneration", LFM2_DENSE, SIGLIP),
    "internlm2": text("LlamaForCausalLM", architectures=["InternLM2ForCausalLM"]),
    "hunyuan": text("HunYuanDenseV1ForCausalLM", HEAD | rope("dynamic", alpha=10.0, factor=1.0)),
    "whisper": Checkpoint(
        "WhisperForConditionalGeneration",
        TOKENS
        | {"d_model": 64, "begin_suppress_tokens": None}
        | {
            f"{part}_{name}": size
            for part in ("encoder", "decoder")
            for name, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 128))
        },
    ),
}


def randomize(model: Any) -> None:
    """Weights under which the next token depends on the whole context, and every parameter shows in it."""
    for name, weight in model.named_parameters():
        noise = weight.data.new_empty(weight.shape).normal_()
        if name.endswith(("model.norm.weight", "embedding_norm.weight", "decoder.layer_norm.weight")):
            weight.data = 3 * noise  # Of either sign, or a tied output layer would repeat the last token.
        elif weight.ndim == 1 or "bias" in name:
            weight.data += (0.05 if "bias" in name else 0.2) * noise
        else:
            weight.data = noise * (0.15 if "embed" in name else 1.3 * weight.shape[-1] ** -0.5)


def round_to_int4(model: Any) -> None:
    """After this, quantising the weights symmetrically in blocks of 32 changes none."""
    for weight in model.parameters():
        if weight.ndim > 1:
            blocks = weight.data.view(-1, 32)
            scales = blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8
            blocks.copy_((blocks / scales).round().clamp(-8, 7) * scales)


def save_tokenizer(folder: Path, special: list[str]) -> None:
    """One token for each byte."""
    import tokenizers
    import transformers

    names = SPECIAL + sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({name: i for i, name in enumerate(names)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL + special)
    template = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}<s>assistant:"
    roles = dict(zip(("pad_token", "bos_token", "eos_token"), SPECIAL, strict=True))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=template, **roles).save_pretrained(
        folder
    )


def save(checkpoint: Checkpoint, folder: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    model_class = getattr(transformers, checkpoint.model_class)
    model = model_class(model_class.config_class(**json.loads(json.dumps(checkpoint.config))))
    randomize(model)
    if checkpoint.model_class in ("PhimoeForCausalLM", "Gemma4ForConditionalGeneration"):
        round_to_int4(model)  # genai cannot run their experts on the CPU, so transformers judges their int4 exports.
    model.save_pretrained(folder)
    save_tokenizer(folder, WHISPER_SPECIAL if model.config.is_encoder_decoder else [])
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text("utf-8")) | checkpoint.published), "utf-8")
