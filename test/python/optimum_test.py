"""Optimum's diffusion pipelines, exported and run on the drop-in, against diffusers. Run by ./dev test-integration."""

import tempfile
import unittest
import warnings
from pathlib import Path

import diffusers
import frit
import numpy as np
import onnxruntime
import optimum.onnxruntime
import tiny_pipelines
import torch
from PIL import Image

# PyTorch has dropped this. The releases that Optimum needs still decorate some functions of other models with it.
torch.jit.script = lambda function: function

# Of a pixel, from 0 to 1.
TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2}
SIZE = {"width": 96, "height": 64}
PICTURE = tiny_pipelines.picture(**SIZE)
MASK = Image.fromarray(np.asarray(tiny_pipelines.picture(**SIZE, seed=1))[..., 0] > 128)
TASKS = {
    "": SIZE,
    "Img2Img": {"image": PICTURE, "strength": 0.7},
    "Inpaint": {"image": PICTURE, "mask_image": MASK, **SIZE},
}


def draw(pipeline, task):
    pipeline.set_progress_bar_config(disable=True)
    settings = {"num_inference_steps": 3, "generator": torch.Generator().manual_seed(1), "output_type": "np"}
    return pipeline(tiny_pipelines.PROMPT, **settings, **TASKS[task]).images


class Case(unittest.TestCase):
    @classmethod
    def export(cls, pipeline):
        cls.enterClassContext(warnings.catch_warnings(action="ignore"))
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        pipeline.save_pretrained(folder / "torch")
        kind = getattr(optimum.onnxruntime, f"ORT{type(pipeline).__name__}")
        kind.from_pretrained(str(folder / "torch"), export=True).save_pretrained(folder / "onnx")
        return folder

    def check(self, folder, family, task, **settings):
        name = f"{family}{task}Pipeline"
        expected = draw(getattr(diffusers, name).from_pretrained(folder / "torch"), task)
        self.assertGreater(expected.std(), 0.05)
        pictures = {}
        for precision, tolerance in TOLERANCES.items():
            with self.subTest(pipeline=name, precision=precision):
                options = onnxruntime.SessionOptions(precision=precision)
                kind = getattr(optimum.onnxruntime, f"ORT{name}")
                pipeline = kind.from_pretrained(folder / "onnx", export=False, session_options=options, **settings)
                self.assertIsInstance(pipeline.unet.session, frit.InferenceSession)
                pictures[precision] = draw(pipeline, task)
                np.testing.assert_allclose(pictures[precision], expected, rtol=0, atol=tolerance)
        self.assertFalse(np.array_equal(pictures["fp16"], pictures["fp32"]))


class StableDiffusion(Case):
    @classmethod
    def setUpClass(cls):
        cls.folder = cls.export(tiny_pipelines.stable_diffusion())

    def test_each_task(self):
        for task in TASKS:
            self.check(self.folder, "StableDiffusion", task)

    def test_io_binding_which_writes_the_noise_over_the_latents(self):
        self.check(self.folder, "StableDiffusion", "", use_io_binding=True)

    def test_a_unet_that_was_made_for_inpainting(self):
        folder = self.export(tiny_pipelines.stable_diffusion(diffusers.StableDiffusionInpaintPipeline, in_channels=9))
        self.check(folder, "StableDiffusion", "Inpaint")


class StableDiffusionXL(Case):
    def test_each_task(self):
        folder = self.export(tiny_pipelines.stable_diffusion_xl())
        for task in TASKS:
            self.check(folder, "StableDiffusionXL", task)

    @torch.no_grad()
    def test_a_vae_that_overflows_fp16_needs_no_block_list(self):
        # The weights show that a layer of the encoder is loud. None of the decoder is, but their gains compound.
        pipeline = tiny_pipelines.stable_diffusion_xl()
        vae = pipeline.vae
        vae.encoder.conv_in.weight *= 3e5
        for layer in vae.decoder.modules():
            if isinstance(layer, torch.nn.Conv2d) and layer is not vae.decoder.conv_out:
                layer.weight *= 12
        folder = self.export(pipeline)

        vae.half()
        self.assertFalse(vae.encode(torch.ones(1, 3, 16, 16).half()).latent_dist.mean.isfinite().all())
        self.assertFalse(vae.decode(torch.full((1, 4, 2, 2), 30).half()).sample.isfinite().all())
        for task in TASKS:
            self.check(folder, "StableDiffusionXL", task)
        self.check(folder, "StableDiffusionXL", "", use_io_binding=True)
