"""Well-known networks with seeded random weights, so that they can be timed on a machine without a network.

Each is exported anew, since another version of PyTorch may draw other weights from the same seed.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import samples
import torch
import transformers
from common import Feeds
from exporting import EXPORTERS
from models import BATCH, SEQUENCE

VOCABULARY = 1000  # Inputs use these tokens, which every model has.
TINY_TRANSFORMER: dict[str, Any] = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "initializer_range": 0.2,  # With the usual range, so narrow a decoder only repeats its last token.
}


class Positional(torch.nn.Module):  # type: ignore[misc]
    """A model that takes its named inputs in order, and gives its first output."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


class WithPast(torch.nn.Module):  # type: ignore[misc]
    """A decoder whose cache goes in and out as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, *past: Any) -> tuple[Any, ...]:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = self.model(
            input_ids, attention_mask=attention_mask, position_ids=position_ids, past_key_values=cache, use_cache=True
        ).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


@dataclass(frozen=True)
class Network:
    module: Any  # In float32 on the CPU.
    sample: Feeds  # No extent that varies is 1, or the exporter would fix it.
    axes: dict[str, dict[int, str]]  # Those of the inputs that vary.
    outputs: tuple[str, ...] = ("output",)

    def save(self, path: Path) -> None:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()):
            torch.onnx.export(
                self.module.eval(),
                tuple(map(torch.from_numpy, self.sample.values())),
                str(path),  # Only beside a str does it put the weights of a large model.
                input_names=list(self.sample),
                output_names=list(self.outputs),
                dynamic_axes=self.axes,
                **EXPORTERS["torchscript"],
            )

    @contextmanager
    def exported(self) -> Iterator[Path]:
        with TemporaryDirectory() as folder:
            self.save(path := Path(folder, "model.onnx"))
            yield path


def vary_vectors(model: Any) -> Any:
    """Fresh biases and scales are all alike, and would hide a mix-up."""
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.02 * torch.randn_like(parameter)
    return model.eval().requires_grad_(False)


def create(auto_class: str, kind: str, settings: dict[str, Any]) -> Any:
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    configuration = transformers.AutoConfig.for_model(kind, **settings)
    return vary_vectors(getattr(transformers, auto_class).from_config(configuration))


def tokens(lengths: list[int]) -> Feeds:
    """Rows of these lengths, padded on the right."""
    real = np.arange(max(lengths)) < np.array(lengths)[:, None]
    ids = np.random.default_rng(0).integers(1, VOCABULARY, real.shape) * real
    return {"input_ids": ids, "attention_mask": real.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def bert(tiny: bool, classifies: bool = False) -> Network:
    auto_class = "AutoModelForSequenceClassification" if classifies else "AutoModel"
    model, sample = create(auto_class, "bert", TINY_TRANSFORMER if tiny else {}), tokens([7, 5])
    return Network(Positional(model, list(sample)), sample, dict.fromkeys(sample, SEQUENCE))


def image_classifier(kind: str, settings: dict[str, Any]) -> Network:
    model = create("AutoModelForImageClassification", kind, settings | {"num_labels": 1000})
    sample = samples.pictures(2, None)
    return Network(Positional(model, list(sample)), sample, dict.fromkeys(sample, BATCH))


def vit(tiny: bool) -> Network:
    return image_classifier("vit", TINY_TRANSFORMER if tiny else {})


def resnet(tiny: bool) -> Network:
    return image_classifier("resnet", {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 1]} if tiny else {})


def unet(tiny: bool) -> Network:
    """Stable Diffusion 1.5's. The sample is one guided step of a picture of 512 by 512."""
    import diffusers

    torch.manual_seed(0)
    small = {"block_out_channels": (8, 8, 8, 8), "norm_num_groups": 2, "layers_per_block": 1, "attention_head_dim": 2}
    model = vary_vectors(diffusers.UNet2DConditionModel(cross_attention_dim=768, **(small if tiny else {})))
    random, side = np.random.default_rng(0), 16 if tiny else 64
    sample = {
        "sample": random.standard_normal((2, 4, side, side), np.float32),
        "timestep": np.full(2, 500, np.float32),
        "encoder_hidden_states": random.standard_normal((2, 77, 768), np.float32),
    }
    return Network(Positional(model, list(sample)), sample, dict.fromkeys(sample, BATCH))


def decoder(kind: str, settings: dict[str, Any]) -> Network:
    model = create("AutoModelForCausalLM", kind, settings)
    configuration, past, new = model.config, 3, 2
    heads = getattr(configuration, "num_key_value_heads", configuration.num_attention_heads)
    shape = (2, heads, past, configuration.hidden_size // configuration.num_attention_heads)
    names = [f"{layer}.{part}" for layer in range(configuration.num_hidden_layers) for part in ("key", "value")]
    caches = {f"past_key_values.{name}": np.zeros(shape, np.float32) for name in names}
    sample = {
        "input_ids": np.ones((2, new), np.int64),
        "attention_mask": np.ones((2, past + new), np.int64),
        "position_ids": np.tile(np.arange(past, past + new), (2, 1)),
    }
    axes = {"input_ids": SEQUENCE, "attention_mask": {0: "batch", 1: "total"}, "position_ids": SEQUENCE}
    axes |= {name: {0: "batch", 2: "past"} for name in caches}
    return Network(WithPast(model), sample | caches, axes, ("logits", *(f"present.{name}" for name in names)))


def gpt2(tiny: bool) -> Network:
    return decoder("gpt2", TINY_TRANSFORMER if tiny else {})


def llama(tiny: bool) -> Network:
    """In the shape of Llama 3.2 1B."""
    full = {"hidden_size": 2048, "num_hidden_layers": 16, "num_attention_heads": 32, "intermediate_size": 8192}
    sizes = TINY_TRANSFORMER if tiny else full
    rest = {"vocab_size": VOCABULARY if tiny else 128256, "num_key_value_heads": sizes["num_attention_heads"] // 4}
    return decoder("llama", sizes | rest | {"tie_word_embeddings": True})
