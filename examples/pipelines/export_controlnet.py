"""Exports Stable Diffusion 1 and a ControlNet for controlnet.py.

The UNet's file also holds the guidance and the DDIM update, so that the latents never leave the device.
"""

import argparse
from pathlib import Path

import diffusers
import numpy as np
import torch
from torch import Tensor
from torch_export import export


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("controlnet", help="likewise")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args(argv)
    folder = arguments.folder
    controlnet = diffusers.ControlNetModel.from_pretrained(arguments.controlnet).requires_grad_(False)
    pipeline = diffusers.StableDiffusionPipeline.from_pretrained(arguments.model, safety_checker=None)
    text_encoder, unet, vae = pipeline.text_encoder, pipeline.unet, pipeline.vae
    if pipeline.scheduler.config.get("prediction_type", "epsilon") != "epsilon":
        parser.error(f"{arguments.model} does not predict noise, as the update here assumes")

    pipeline.tokenizer.save_pretrained(folder / "tokenizer")
    np.save(folder / "alphas.npy", pipeline.scheduler.alphas_cumprod.numpy())
    ids = torch.zeros(2, pipeline.tokenizer.model_max_length, dtype=torch.int64)
    export(folder / "text_encoder", text_encoder, lambda ids: text_encoder(ids)[0], {"ids": ids}, ["context"], {})

    # A batch holds the negative prompt and the prompt.
    def control(latents: Tensor, timestep: Tensor, context: Tensor, hint: Tensor) -> list[Tensor]:
        down, middle = controlnet(torch.cat([latents] * 2), timestep, context, hint, return_dict=False)
        return [*down, middle]

    def step(latents: Tensor, timestep: Tensor, context: Tensor, factors: Tensor, *residuals: Tensor) -> Tensor:
        added = {"down_block_additional_residuals": residuals[:-1], "mid_block_additional_residual": residuals[-1]}
        negative, positive = unet(torch.cat([latents] * 2), timestep, context, **added).sample.chunk(2)
        guidance, of_latents, of_noise = factors.unbind()
        return of_latents * latents + of_noise * (negative + guidance * (positive - negative))

    def decode(latents: Tensor) -> Tensor:
        return vae.decode(latents / vae.config.scaling_factor).sample

    def planes(*names: str) -> dict[str, dict[int, str]]:
        return {name: {2: f"{name}_height", 3: f"{name}_width"} for name in names}

    latents, hint = torch.zeros(1, 4, 16, 16), torch.zeros(1, 3, 128, 128)
    context = torch.zeros(*ids.shape, unet.config.cross_attention_dim)
    shared = {"latents": latents, "timestep": torch.zeros(1), "context": context}
    residuals = {f"residual_{i}": each for i, each in enumerate(control(*shared.values(), hint))}
    export(folder / "control", controlnet, control, shared | {"hint": hint}, list(residuals), planes("latents", "hint"))
    inputs = shared | {"factors": torch.ones(3)} | residuals
    export(folder / "step", unet, step, inputs, ["next_latents"], planes("latents", *residuals))
    export(folder / "decoder", vae, decode, {"latents": latents}, ["picture"], planes("latents"))


if __name__ == "__main__":
    main()
