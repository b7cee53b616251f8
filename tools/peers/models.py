"""The models with real weights that the benchmark and the real-weights test share. One row adds a model to both."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import samples
from common import Feeds
from convolutional import latents, make_mobilenet, make_unet
from dense import dense_feeds, make_dense
from exporting import CACHE, EXPORTERS, Checkpoint, download, export, export_from_keras, export_with_optimum
from quantizing import quantize_statically
from tabular import forest_feeds, make_forest

BATCH = {0: "batch"}
SEQUENCE = {0: "batch", 1: "sequence"}
TARGET = {0: "batch", 1: "target"}
NO_CACHE: dict[str, object] = {"use_cache": False}

# Inputs of a batch size and a length. Without a length they are what a user would send, padding included.
MakeFeeds = Callable[[int, int | None], Feeds]


@dataclass(frozen=True)
class Model:
    name: str
    make: Callable[[Path], None]
    feeds: MakeFeeds
    attention_blocks: int | None  # None where it is not attention in the usual sense.
    tolerance: float = 1e-4
    embeds: bool = False  # The first output holds one embedding per token.
    is_coarse: bool = False  # It rounds its activations, so that a last bit can move one by a whole step.
    overflows_fp16: bool = False  # Stored wholly in fp16, it would not give its logits.
    member: tuple[str, str] | None = None  # The folder and the file in it, if `make` writes a folder.
    checkpoint: Checkpoint | None = None

    def path(self) -> Path:
        """The ONNX file, made on first use."""
        made = CACHE / (self.member[0] if self.member else f"{self.name}.onnx")
        if not made.exists():
            print(f"Making {made}", flush=True)
            CACHE.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                draft = Path(folder, made.name)
                self.make(draft)
                draft.rename(made)
        return made / self.member[1] if self.member else made


def exported(name: str, checkpoint: Checkpoint, feeds: MakeFeeds, blocks: int, **rest: Any) -> list[Model]:
    # No extent that varies may be 1 in the sample, or the exporters fix it.
    make = partial(export, checkpoint, partial(feeds, 2, None))
    return [
        Model(f"{name}-{way}", partial(make, way), feeds, blocks, checkpoint=checkpoint, **rest) for way in EXPORTERS
    ]


def by_optimum(name: str, repository: str, task: str, part: str, feeds: MakeFeeds, blocks: int) -> Model:
    """`part` is "encoder" or "decoder" for a model that comes in two files, and otherwise empty."""
    file = {"": "model.onnx", "encoder": "encoder_model.onnx", "decoder": "decoder_model_merged.onnx"}[part]
    folder = f"{name}-optimum"
    make = partial(export_with_optimum, repository, task)
    return Model(f"{folder}-{part}".rstrip("-"), make, feeds, blocks, member=(folder, file))


def decoding(model: Model, key: str) -> Model:
    """A prompt for a batch of one, and otherwise one step after cached tokens, so that both are checked."""

    def feeds(batch: int, length: int | None) -> Feeds:
        tokens = model.feeds(batch, length)[key]
        return samples.decoding_step(model.path(), tokens if batch == 1 else tokens[:, :1].copy(), past=2 * (batch - 1))

    return replace(model, feeds=feeds)


def only(feeds: MakeFeeds, *names: str) -> MakeFeeds:
    return lambda batch, length: {name: array for name, array in feeds(batch, length).items() if name in names}


def minilm() -> list[Model]:
    repository = "Xenova/all-MiniLM-L6-v2"
    make = partial(download, repository, "onnx/model.onnx")
    quantized = partial(download, repository, "onnx/model_quantized.onnx")
    return [
        Model("minilm", make, partial(samples.text, repository), 6, embeds=True),
        Model("minilm-int8", quantized, partial(samples.text, repository), 6, is_coarse=True),
    ]


def reranker() -> list[Model]:
    repository = "cross-encoder/ms-marco-MiniLM-L6-v2"
    inputs = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), SEQUENCE)
    checkpoint = Checkpoint(repository, inputs, {"logits": BATCH}, "AutoModelForSequenceClassification")
    return exported("reranker", checkpoint, partial(samples.uneven_text, repository), 6)


def bert() -> list[Model]:
    repository = "google-bert/bert-base-uncased"
    inputs = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), SEQUENCE)
    checkpoint = Checkpoint(repository, inputs, {"last_hidden_state": SEQUENCE, "pooler_output": BATCH})
    return exported("bert-base", checkpoint, partial(samples.text, repository), 12, embeds=True)


def roberta() -> list[Model]:
    repository = "FacebookAI/roberta-base"
    feeds = partial(samples.text, repository, segments=False, pad_id=1)
    inputs = dict.fromkeys(("input_ids", "attention_mask"), SEQUENCE)
    return [
        *exported(
            "roberta-base", Checkpoint(repository, inputs, {"last_hidden_state": SEQUENCE}), feeds, 12, embeds=True
        ),
        by_optimum("roberta-base", repository, "feature-extraction", "", feeds, 12),
    ]


def gpt2() -> list[Model]:
    repository = "openai-community/gpt2"
    feeds = partial(samples.text, repository, segments=False, pad_id=50256)
    inputs = dict.fromkeys(("input_ids", "attention_mask"), SEQUENCE)
    checkpoint = Checkpoint(repository, inputs, {"logits": SEQUENCE}, "AutoModelForCausalLM", NO_CACHE)
    return [
        *exported("gpt2", checkpoint, feeds, 12),
        decoding(by_optimum("gpt2", repository, "text-generation-with-past", "", feeds, 12), "input_ids"),
    ]


def t5() -> list[Model]:
    repository = "google-t5/t5-small"
    feeds = partial(samples.translation, repository)
    inputs = {"input_ids": SEQUENCE, "attention_mask": SEQUENCE, "decoder_input_ids": TARGET}
    checkpoint = Checkpoint(repository, inputs, {"logits": TARGET}, "AutoModelForSeq2SeqLM", NO_CACHE)
    flan = replace(checkpoint, repository="google/flan-t5-small")
    part = partial(by_optimum, "t5-small", repository, "text2text-generation-with-past")
    return [
        *exported("t5-small", checkpoint, feeds, 18),
        *exported("flan-t5-small", flan, partial(samples.translation, flan.repository), 24, overflows_fp16=True),
        part("encoder", only(feeds, "input_ids", "attention_mask"), 6),
        # A merged decoder holds its layers twice: for the prompt, and for later steps.
        decoding(part("decoder", feeds, 24), "decoder_input_ids"),
    ]


def whisper() -> list[Model]:
    repository = "openai/whisper-tiny"
    inputs = {"input_features": BATCH, "decoder_input_ids": TARGET, "decoder_attention_mask": TARGET}
    checkpoint = Checkpoint(repository, inputs, {"logits": TARGET}, "AutoModelForSpeechSeq2Seq", NO_CACHE)
    part = partial(by_optimum, "whisper-tiny", repository, "automatic-speech-recognition-with-past")
    return [
        *exported("whisper-tiny", checkpoint, samples.speech, 12),
        # Against float64, these hidden states are off by 1e-3 in PyTorch's float32 too.
        replace(part("encoder", only(samples.speech, "input_features"), 4), tolerance=2e-3),
        decoding(part("decoder", samples.speech, 16), "decoder_input_ids"),
    ]


def vision() -> list[Model]:
    vit, inputs = "google/vit-base-patch16-224", {"pixel_values": BATCH}
    classifier = partial(
        Checkpoint, inputs=inputs, outputs={"logits": BATCH}, auto_class="AutoModelForImageClassification"
    )
    detr = Checkpoint(
        "facebook/detr-resnet-50", inputs, {"logits": BATCH, "pred_boxes": BATCH}, "AutoModelForObjectDetection"
    )
    resnets = exported("resnet-50", classifier("microsoft/resnet-50"), samples.pictures, 0)
    quantized = partial(quantize_statically, resnets[0].path, partial(samples.pictures, 4, None))
    return [
        *exported("vit-base", classifier(vit), samples.pictures, 12),
        by_optimum("vit-base", vit, "image-classification", "", samples.pictures, 12),
        *resnets,
        Model("resnet-50-int8", quantized, samples.pictures, 0, is_coarse=True),
        *exported("detr", detr, samples.pictures, 18),
        Model("mobilenet-v3", make_mobilenet, samples.pictures, 0),
        Model("unet", make_unet, latents, 32),
    ]


def piper() -> list[Model]:
    make = partial(download, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    # Against float64, the waveform is off by 1e-4 in ONNX Runtime and by 3e-4 in OpenVINO.
    return [Model("piper", make, samples.phonemes, None, tolerance=1e-3)]


def other_families() -> list[Model]:
    """Small models with random weights, each chosen for how it spells attention."""
    sizes: dict[str, object] = {
        "vocab_size": 100,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "pad_token_id": 1,
    }
    narrow: dict[str, object] = {"intermediate_size": 64}
    grouped = narrow | {"num_key_value_heads": 2, "head_dim": 8}
    encoders: dict[str, dict[str, object]] = {
        "deberta-v2": narrow | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8},
        "modernbert": narrow | {"local_attention": 4, "global_attn_every_n_layers": 2},
        "mpnet": narrow,
    }
    decoders: dict[str, dict[str, object]] = {
        "bloom": {},
        "falcon": {},
        "gemma2": grouped | {"sliding_window": 4, "attn_implementation": "eager"},
        "gpt_neox": narrow,
        "gptj": {"rotary_dim": 4},
        "opt": {"ffn_dim": 64, "word_embed_proj_dim": 32},
        "qwen3": grouped,
    }
    inputs = dict.fromkeys(("input_ids", "attention_mask"), SEQUENCE)
    models = []
    for kind, settings in (encoders | decoders).items():
        arguments = NO_CACHE if kind in decoders else {}
        checkpoint = Checkpoint(kind, inputs, {"last_hidden_state": SEQUENCE}, "AutoModel", arguments, sizes | settings)
        models += exported(f"small-{kind}", checkpoint, samples.padded_tokens, 2)
    # Its load time is all graph work, since the weights are tiny.
    deep = sizes | grouped | {"num_hidden_layers": 48}
    checkpoint = Checkpoint("llama", inputs, {"last_hidden_state": SEQUENCE}, "AutoModel", NO_CACHE, deep)
    models += exported("small-llama-48-layers", checkpoint, samples.padded_tokens, 48)
    models.append(Model("small-keras", export_from_keras, samples.zero_padded_tokens, 2))
    stages: dict[str, object] = {"image_size": 32, "embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4}
    swin = Checkpoint("swin", {"pixel_values": BATCH}, {"last_hidden_state": BATCH}, configuration=stages)
    return models + exported("small-swin", swin, lambda batch, _: samples.pictures(batch, 32), 2)


def forests() -> list[Model]:
    kinds = {"random-forest": False, "xgboost": True}
    return [Model(name, partial(make_forest, boosted), forest_feeds, None) for name, boosted in kinds.items()]


def kernels() -> list[Model]:
    return [Model("dense", make_dense, dense_feeds, None)]


MODELS = {
    model.name: model
    for family in (minilm, reranker, bert, roberta, gpt2, t5, whisper, vision, piper, other_families, forests, kernels)
    for model in family()
}
