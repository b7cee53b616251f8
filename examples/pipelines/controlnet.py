"""From a prompt and a hint, such as edges or a pose, to a picture, with the folder that export_controlnet.py wrote."""

import argparse
from pathlib import Path

import frit
import numpy as np
from device_model import DeviceModel
from PIL import Image, ImageOps
from transformers import AutoTokenizer


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("hint", type=Path, help="its sides are cut down to multiples of 64")
    parser.add_argument("prompt")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--negative-prompt", default="")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--guidance", type=float, default=7.5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu", help="or cuda")
    parser.add_argument("--precision", default="fp32", help="or fp16")
    arguments = parser.parse_args(argv)
    folder, device = arguments.folder, arguments.device
    picture = ImageOps.exif_transpose(Image.open(arguments.hint)).convert("RGB")
    width, height = (side // 64 * 64 for side in picture.size)
    if min(width, height, arguments.steps) < 1:
        parser.error("expected a hint of at least 64 by 64, and at least one step")
    text_encoder, control, step, decoder = (
        DeviceModel(folder / name, device, arguments.precision)
        for name in ("text_encoder", "control", "step", "decoder")
    )

    prompts = [arguments.negative_prompt, arguments.prompt]
    ids = AutoTokenizer.from_pretrained(folder / "tokenizer")(prompts, padding="max_length", truncation=True).input_ids
    context = text_encoder(ids=np.int64(ids))["context"]
    pixels = np.asarray(picture, np.float32)[:height, :width].transpose(2, 0, 1)[None] / 255
    hint = frit.OrtValue.ortvalue_from_numpy(pixels, device)
    noise = np.random.default_rng(arguments.seed).standard_normal((1, 4, height // 8, width // 8), np.float32)
    latents = frit.OrtValue.ortvalue_from_numpy(noise, device)

    # DDIM, where alpha is the signal's share of the variance. Only four numbers go to the device in each step.
    alphas = np.load(folder / "alphas.npy")
    timesteps = np.linspace(len(alphas), 0, arguments.steps, endpoint=False).round().astype(int) - 1
    for timestep, alpha, next_alpha in zip(timesteps, alphas[timesteps], [*alphas[timesteps[1:]], 1], strict=True):
        growth = np.sqrt(next_alpha / alpha)
        factors = np.float32([arguments.guidance, growth, np.sqrt(1 - next_alpha) - growth * np.sqrt(1 - alpha)])
        shared = {"latents": latents, "timestep": np.float32([timestep]), "context": context}
        residuals = control(**shared, hint=hint)
        latents = step(**shared, factors=factors, **residuals)["next_latents"]

    pixels = decoder(latents=latents)["picture"].numpy()[0].transpose(1, 2, 0)
    Image.fromarray(np.uint8(np.clip(pixels * 127.5 + 127.5, 0, 255).round())).save(arguments.output)


if __name__ == "__main__":
    main()
