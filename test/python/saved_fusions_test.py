"""A model of the zoo that is saved with its fusions must get them again when it is loaded."""

import tarfile
import tempfile
import unittest
from pathlib import Path

import frit
from support import ROOT

FUSED = ("Attention", "EmbedLayerNormalization", "SkipLayerNormalization", "LayerNormalization")
FUSED += ("RMSNormalization", "GroupNormalization", "RotaryEmbedding")


def fused_operators(model, **options):
    session = frit.InferenceSession(model, frit.SessionOptions(intra_op_num_threads=1, **options))
    return {name: count for name, count in session.explain()["operators"].items() if name in FUSED}


class SavedFusions(unittest.TestCase):
    def test_attention_and_normalizations_fuse_again_in_each_precision(self):
        with tempfile.TemporaryDirectory() as scratch, tarfile.open(ROOT / "test/cases/cases.tar.xz") as archive:
            models = {
                Path(member.name).parent.name: archive.extractfile(member).read()
                for member in archive
                if member.name.startswith("zoo/") and member.name.endswith("/model.onnx")
            }
            saved, seen = Path(scratch, "saved.onnx"), set()
            for name, model in models.items():
                for precision in ("float32", "float16", "bfloat16"):
                    with self.subTest(name, precision=precision):
                        original = fused_operators(model, precision=precision, optimized_model_filepath=saved)
                        self.assertEqual(fused_operators(saved), original)
                        seen |= original.keys()
        self.assertEqual(seen, set(FUSED))
