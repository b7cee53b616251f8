"""Stable Diffusion's networks at a tiny width, with seeded random weights."""

import json
import string
import tempfile
from pathlib import Path

import diffusers
import numpy as np
import torch
import transformers
from PIL import Image

for library in diffusers, transformers:
    library.utils.logging.set_verbosity_error()
    library.utils.logging.disable_progress_bar()

WIDTH = 16
PROMPT = "a glazed bowl"
UNET = {
    "block_out_channels": (WIDTH, 2 * WIDTH),
    "layers_per_block": 1,
    "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
    "cross_attention_dim": WIDTH,
    "attention_head_dim": 2,
    "norm_num_groups": 4,
}
UP_BLOCKS = {"up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"), "sample_size": 8}


def varied(model):
    """Fresh biases and scales are all alike, and some layers are zero. Either would hide a mix-up."""
    for parameter in model.parameters():
        if parameter.ndim == 1 or not parameter.any():
            parameter.data += 0.05 * torch.randn_like(parameter)
    return model.eval()


def picture(width, height, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def tokenizer():
    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    with tempfile.TemporaryDirectory() as folder:
        tokens = [*letters, "<|startoftext|>", "<|endoftext|>"]
        Path(folder, "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
        Path(folder, "merges.txt").write_text("#version: 0.2\n")
        return transformers.CLIPTokenizer.from_pretrained(folder, model_max_length=77)


def text_encoder(kind=transformers.CLIPTextModel):
    sizes = {"hidden_size": WIDTH, "intermediate_size": 32, "projection_dim": WIDTH, "num_attention_heads": 2}
    tokens = {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "pad_token_id": 53}
    return varied(kind(transformers.CLIPTextConfig(num_hidden_layers=2, **sizes, **tokens)))


def vae():
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    return varied(diffusers.AutoencoderKL(block_out_channels=(8, 8, 16, 16), norm_num_groups=2, **blocks))


def stable_diffusion(kind=diffusers.StableDiffusionPipeline, in_channels=4):
    torch.manual_seed(0)
    unet = varied(diffusers.UNet2DConditionModel(in_channels=in_channels, **UNET, **UP_BLOCKS))
    scheduler = diffusers.DDIMScheduler(
        beta_end=0.012, beta_schedule="scaled_linear", clip_sample=False, steps_offset=1, timestep_spacing="trailing"
    )
    absent = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
    return kind(vae(), text_encoder(), tokenizer(), unet, scheduler, **absent)


def stable_diffusion_xl():
    torch.manual_seed(0)
    extra = {
        "cross_attention_dim": 2 * WIDTH,
        "use_linear_projection": True,
        "transformer_layers_per_block": (2, 1),
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 8,
        "projection_class_embeddings_input_dim": 6 * 8 + WIDTH,
    }
    unet = varied(diffusers.UNet2DConditionModel(**UNET | extra, **UP_BLOCKS))
    encoders = text_encoder(), text_encoder(transformers.CLIPTextModelWithProjection)
    scheduler = diffusers.EulerDiscreteScheduler(beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1)
    return diffusers.StableDiffusionXLPipeline(vae(), *encoders, tokenizer(), tokenizer(), unet, scheduler)
