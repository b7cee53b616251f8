"""Weights that sessions share, in one process and through a cache folder."""

import os
import shutil
import stat
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import frit
import numpy as np
import onnx
import onnx.parser
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper

# `table` is read as it is, and the GEMM's weight is derived from two others.
GRAPH = """<ir_version: 10, opset_import: ["": 21]> g (int64[n] ids, float[n, 1] gain) => (float[n, 512] y) {
    rows = Gather(table, ids)  wide = Cast<to = 1>(half)  turned = Transpose(w)  both = Concat<axis = 1>(turned, wide)
    p = MatMul(rows, both)  y = Mul(p, gain) }"""
FEEDS = {"ids": np.int64([3, 900]), "gain": np.ones((2, 1), np.float32)}
WEIGHT_BYTES = (4608 + 512) * 256 * 4  # Over 4 MiB, or a session would read the whole file to keep a copy.


def save(path, seed, **options):
    """Gives the model's output."""
    rng = np.random.default_rng(seed)
    shapes = {"table": (4608, np.float32), "w": (256, np.float32), "half": (256, np.float16)}
    weights = {name: rng.normal(size=(rows, 256)).astype(dtype) for name, (rows, dtype) in shapes.items()}
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, path, **options)
    return weights["table"][FEEDS["ids"]] @ np.hstack([weights["w"].T, weights["half"]])


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


class WeightCache(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.models = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.inside, cls.outside, cls.doomed = (cls.models / f"{name}.onnx" for name in ("in", "out", "doomed"))
        cls.expected = save(cls.inside, 1)
        save(cls.outside, 1, save_as_external_data=True, location="out.data")
        save(cls.doomed, 1)
        cls.old_cache = cls.models / "cache"
        frit.InferenceSession(cls.inside, frit.SessionOptions(weight_cache=cls.old_cache))
        time.sleep(0.6)  # The dates of a file that has only just changed are not trusted.

    def setUp(self):
        self.cache = Path(self.enterContext(tempfile.TemporaryDirectory()), "made", "cache")

    def load(self, model, expected=None, mapped=WEIGHT_BYTES):
        session = frit.InferenceSession(model, frit.SessionOptions(weight_cache=self.cache))
        assert_allclose(session.run(None, FEEDS)[0], self.expected if expected is None else expected, atol=1e-4)
        # A kernel may pad what it packs.
        self.assertAlmostEqual(session.explain()["mapped_weight_bytes"], mapped, delta=mapped // 50)
        return session

    def files(self, pattern="*.[!c]*"):  # All but the notes that a file was checked.
        return {path: path.stat().st_ino for path in self.cache.glob(pattern)}

    @unittest.skipUnless(os.path.exists("/proc/self/io"), "Linux does not count what is read")
    def test_a_warm_start_reads_no_weight(self):
        for model in (self.inside, self.outside):
            first = frit.InferenceSession(model)
            self.load(model)
            files, before = self.files(), bytes_read()
            warm = self.load(model)
            self.assertLess(bytes_read() - before, 128 << 10)
            self.assertEqual(self.files(), files)
            self.assertEqual(first.memory_used(), frit.InferenceSession(model).memory_used())
            assert_array_equal(warm.run(None, FEEDS), first.run(None, FEEDS))

    def test_a_variant_holds_no_weight_again(self):
        for session in (frit.InferenceSession(self.inside), self.load(self.inside)):
            assert_allclose(session.run(None, FEEDS | {"gain": [[2.0]]})[0], 2 * self.expected, atol=2e-4)
            self.assertLess(session.memory_used()["host"], 1.2 * WEIGHT_BYTES)

    def test_equal_weights_are_written_once_and_for_their_owner_alone(self):
        for model in (self.inside, self.outside, self.inside.read_bytes()):
            self.load(model)
        self.assertEqual(len(self.files("*.weight")), 2)
        self.assertEqual({stat.S_IMODE(path.stat().st_mode) for path in self.files()}, {0o400})
        self.assertEqual(stat.S_IMODE(self.cache.stat().st_mode), 0o700)

    def test_damaged_files_are_made_again(self):
        def flip(contents):
            return contents[:40] + bytes([contents[40] ^ 1]) + contents[41:]

        self.load(self.inside)
        for pattern in ("*.weight", "*.key"):
            sound = {path: path.read_bytes() for path in self.files(pattern)}
            swap = dict(zip(sound.values(), [*list(sound.values())[1:], next(iter(sound.values()))], strict=True)).get
            for damage in (flip, swap, lambda x: x[: len(x) // 2], lambda x: x + b"\0", lambda _: b""):
                held = self.load(self.inside)
                for path, contents in sound.items():
                    path.chmod(0o600)
                    path.write_bytes(damage(contents))
                self.load(self.inside)
                self.assertEqual({path: path.read_bytes() for path in sound}, sound)
                del held

    def test_so_is_one_that_was_sound_when_it_was_last_checked(self):
        self.cache = self.old_cache
        self.load(self.inside)
        self.assertEqual(len(self.files("*.checked")), 2)
        for path in self.files("*.weight"):
            old = path.stat()
            path.chmod(0o600)
            path.write_bytes(bytes(old.st_size))
            path.chmod(0o400)
            os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
        time.sleep(0.6)
        self.load(self.inside)

    def test_a_file_that_others_could_have_written_is_not_believed(self):
        self.load(self.inside)
        for path in self.files():
            path.chmod(0o666)
        self.load(self.inside)
        self.assertEqual({stat.S_IMODE(path.stat().st_mode) for path in self.files()}, {0o400})

    def test_a_model_that_is_overwritten_under_its_old_date_gives_its_new_result(self):
        held = [self.load(self.doomed), frit.InferenceSession(self.doomed)]
        old = self.doomed.stat()
        for seed in (2, 3):
            expected = save(self.doomed, seed)
            os.utime(self.doomed, ns=(old.st_atime_ns, old.st_mtime_ns))
            held += [self.load(self.doomed, expected), frit.InferenceSession(self.doomed)]
            assert_allclose(held[-1].run(None, FEEDS)[0], expected, atol=1e-4)

    def test_the_folder_may_be_deleted_or_impossible_to_make(self):
        session = self.load(self.inside)
        shutil.rmtree(self.cache.parent)
        self.cache.parent.write_text("a file")
        assert_allclose(session.run(None, FEEDS)[0], self.expected, atol=1e-4)
        self.load(self.inside, mapped=0)

    def test_processes_fill_it_together(self):
        program = Path(frit.__file__).parent / "bin/frit"
        command = [program, "run", self.inside, "--weight-cache", self.cache]
        processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(4)]
        self.assertEqual([process.wait() for process in processes], [0] * 4)
        files = self.files()
        self.load(self.inside)
        self.assertEqual(self.files(), files)

    def test_a_configuration_entry_names_it_too(self):
        options = frit.SessionOptions()
        options.add_session_config_entry("frit.weight_cache", str(self.cache))
        self.assertGreater(frit.InferenceSession(self.inside, options).explain()["mapped_weight_bytes"], 0)
