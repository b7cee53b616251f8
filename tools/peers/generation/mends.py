"""What genai's builder needs on top to export some families from this version of transformers.

Published folders of these families were made with other versions, or from the families' own code.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from .checkpoints import HIDDEN, randomize


def as_phi_moe(model: Any) -> None:
    import torch

    def linear(weight: Any) -> Any:
        layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
        layer.weight.data = weight
        return layer

    for layer in model.model.layers:  # The builder transposes each expert once too often.
        experts = [
            torch.nn.ModuleDict(
                {"w1": linear(both.chunk(2)[0].T), "w2": linear(down.T), "w3": linear(both.chunk(2)[1].T)}
            )
            for both, down in zip(layer.mlp.experts.gate_up_proj.data, layer.mlp.experts.down_proj.data, strict=True)
        ]
        gate = linear(layer.mlp.router.weight.data)
        layer.block_sparse_moe = torch.nn.ModuleDict({"gate": gate, "experts": torch.nn.ModuleList(experts)})


def as_phi3_small(model: Any) -> None:
    import torch

    torch.manual_seed(0)
    for layer in model.model.layers:
        layer.self_attn.query_key_value = torch.nn.Linear(HIDDEN, 2 * HIDDEN)
        layer.post_attention_layernorm = torch.nn.LayerNorm(HIDDEN)
        layer.mlp = torch.nn.ModuleDict(
            {"up_proj": torch.nn.Linear(HIDDEN, 512), "down_proj": torch.nn.Linear(256, HIDDEN)}
        )
        for module in (layer.self_attn.query_key_value, layer.mlp):
            randomize(module)


def after_loading(model_class: Any, change: Callable[[Any], None]) -> Any:
    load_weights = model_class.load_weights

    def load(self: Any, path: str) -> Any:
        model = load_weights(self, path)
        change(model)
        return model

    return mock.patch.object(model_class, "load_weights", load)


def gemma3_rope(self: Any, config: Any) -> None:
    self.rope_attrs["theta"] = config.rope_parameters["full_attention"]["rope_theta"]
    config.rope_local_base_freq = config.rope_parameters["sliding_attention"]["rope_theta"]


def float_experts(self: Any, layer: int, decode: bool) -> tuple[Any, Any]:
    """Where gpt-oss's published checkpoints have MXFP4."""
    experts = self.weights.model.layers[layer].mlp.experts
    return experts.gate_up_proj.transpose(1, 2).contiguous(), experts.down_proj.transpose(1, 2).contiguous()


@contextlib.contextmanager
def mended(builder: Any) -> Iterator[None]:
    from transformers import PreTrainedConfig

    def smollm3_rope(self: Any, layer: int, **rest: Any) -> Any:
        return builder.Model.make_attention_qk_rope(self, layer, **rest) if self.no_rope_layers[layer] else ("", "")

    with (
        after_loading(builder.Phi3MoELongRoPEModel, as_phi_moe),
        after_loading(builder.Phi3SmallModel, as_phi3_small),
        mock.patch.object(builder.Phi3MoELongRoPEModel, "make_rope_init", builder.Phi3MiniLongRoPEModel.make_rope_init),
        mock.patch.object(builder.Gemma3Model, "make_rope_init", gemma3_rope),
        mock.patch.object(builder.GPTOSSModel, "load_mxfp4_experts", float_experts),
        mock.patch.object(builder.SmolLM3Model, "make_attention_qk_rope", smollm3_rope),
        mock.patch.object(PreTrainedConfig, "allow_global_per_layer_attribute_access", True),  # For Gemma 4.
    ):
        yield
