"""The programs in examples/pipelines, against PyTorch. Run by ./dev test-integration."""

import itertools
import sys
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import diffusers
import frit
import numpy as np
import tiny_pipelines
import torch
import transformers
from PIL import Image
from support import ROOT

sys.path.insert(0, str(ROOT / "examples/pipelines"))

import controlnet
import export_controlnet
import export_sam2
import sam2

# The mock provider's memory stands in for a GPU's.
SETTINGS = list(itertools.product(["cpu", "mock"], ["fp32", "fp16"]))


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(warnings.catch_warnings(action="ignore"))
        torch.manual_seed(0)

    def run_example(self, program, device, precision, *arguments):
        """Gives the picture that it wrote, and the names of the inputs that it passed on the host and on the device."""
        output = self.folder / f"{device}-{precision}.png"
        arguments = [self.folder / "onnx", *arguments, "-o", output, "--device", device, "--precision", precision]
        on_host, on_device = (
            mock.patch.object(frit.IOBinding, name, autospec=True, side_effect=getattr(frit.IOBinding, name))
            for name in ("bind_cpu_input", "bind_ortvalue_input")
        )
        with on_host as host_calls, on_device as device_calls:
            program.main(list(map(str, arguments)))
        self.assertEqual({call.args[2].device_name() for call in device_calls.mock_calls}, {device})
        with Image.open(output) as picture:
            return np.asarray(picture), {call.args[1] for call in host_calls.mock_calls}


class ControlNet(Case):
    def test_a_hint_becomes_the_picture_that_diffusers_draws(self):
        base = tiny_pipelines.stable_diffusion()
        network = diffusers.ControlNetModel(conditioning_embedding_out_channels=(4, 4, 8, 8), **tiny_pipelines.UNET)
        tiny_pipelines.varied(network).save_pretrained(self.folder / "controlnet")
        base.save_pretrained(self.folder / "base")
        export_controlnet.main([str(self.folder / name) for name in ("base", "controlnet", "onnx")])
        hint = tiny_pipelines.picture(130, 70)
        hint.save(self.folder / "hint.png")

        pipeline = diffusers.StableDiffusionControlNetPipeline(**base.components, controlnet=network)
        pipeline.set_progress_bar_config(disable=True)
        noise = torch.from_numpy(np.random.default_rng(0).standard_normal((1, 4, 8, 16), np.float32))
        [expected] = pipeline(
            tiny_pipelines.PROMPT, hint.crop((0, 0, 128, 64)), num_inference_steps=4, latents=noise, output_type="np"
        ).images
        self.assertGreater(expected.std(), 0.05)
        for device, precision in SETTINGS:
            with self.subTest(device=device, precision=precision):
                arguments = self.folder / "hint.png", tiny_pipelines.PROMPT, "--steps", 4
                picture, from_host = self.run_example(controlnet, device, precision, *arguments)
                np.testing.assert_allclose(picture, 255 * expected, rtol=0, atol=0.53 if precision == "fp32" else 5)
                self.assertEqual(from_host, {"ids", "timestep", "factors"})


class Sam2(Case):
    @staticmethod
    def network():
        backbone = {
            "hidden_size": 8,
            "image_size": [64, 64],
            "blocks_per_stage": [1, 1, 2, 1],
            "embed_dim_per_stage": [8, 16, 32, 64],
            "num_attention_heads_per_stage": [1, 2, 2, 4],
            "window_size_per_stage": [8, 4, 6, 2],
            "global_attention_blocks": [3],
        }
        configuration = transformers.Sam2Config(
            vision_config={
                "backbone_config": transformers.Sam2HieraDetConfig(**backbone),
                "backbone_channel_list": [64, 32, 16, 8],
                "fpn_hidden_size": 32,
                "backbone_feature_sizes": [[16, 16], [8, 8], [4, 4]],
            },
            prompt_encoder_config={"hidden_size": 32, "image_size": 64},
            mask_decoder_config={"hidden_size": 32, "mlp_dim": 64, "num_attention_heads": 2, "iou_head_hidden_dim": 32},
        )
        network = transformers.Sam2Model(configuration)
        # With the usual small weights, a mask would hardly depend on the clicks.
        for layer in network.modules():
            if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d | torch.nn.ConvTranspose2d):
                torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        return tiny_pipelines.varied(network)

    @torch.no_grad()
    def test_clicks_become_the_mask_that_transformers_finds(self):
        network = self.network()
        network.save_pretrained(self.folder / "sam2")
        export_sam2.main([str(self.folder / "sam2"), str(self.folder / "onnx")])
        photo = tiny_pipelines.picture(120, 90)
        photo.save(self.folder / "photo.png")
        processor = transformers.Sam2Processor(transformers.Sam2ImageProcessor(size={"height": 64, "width": 64}))

        masks = []
        for points, labels in ([[100, 20]], [1]), ([[10, 80], [30, 50], [60, 5]], [1, 1, 0]):
            inputs = processor(photo, input_points=[[points]], input_labels=[[labels]], return_tensors="pt")
            result = network(**inputs)
            [logits] = processor.post_process_masks(result.pred_masks, inputs["original_sizes"], binarize=False)
            logits = logits[0, result.iou_scores.argmax()].numpy()
            # The two resize a picture with different roundings.
            clear = abs(logits) > 0.05 * logits.std()
            masks.append(logits > 0)
            self.assertTrue(0.05 < masks[-1].mean() < 0.95, masks[-1].mean())
            flags = [["--click" if label else "--exclude", *point] for point, label in zip(points, labels, strict=True)]
            for device, precision in SETTINGS:
                with self.subTest(points=points, device=device, precision=precision):
                    arguments = self.folder / "photo.png", *itertools.chain(*flags)
                    mask, from_host = self.run_example(sam2, device, precision, *arguments)
                    np.testing.assert_array_equal(mask[clear], masks[-1][clear])
                    self.assertEqual(from_host, {"pixels", "points", "labels"})
        self.assertGreater((masks[0] != masks[1]).mean(), 0.05)
