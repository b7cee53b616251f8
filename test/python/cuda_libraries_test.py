import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import frit

# Any small library will do in the place of NVIDIA's.
STAND_IN = Path(frit.__file__).parents[2] / "lib/libfrit_regex.so"
LIBRARIES = ["cu13/lib/libcublasLt.so.13", "cu13/lib/libnvrtc.so.13", "cudnn/lib/libcudnn.so.9"]


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


class CudaLibraries(unittest.TestCase):
    def setUp(self):
        self.site = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in LIBRARIES:
            (self.site / "nvidia" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(STAND_IN, self.site / "nvidia" / name)

    def mapped_after(self, statement):
        program = f"import frit; {statement}; print(open('/proc/self/maps').read())"
        path = os.pathsep.join([str(self.site), os.environ["PYTHONPATH"]])
        return subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": path}, text=True
        )

    def preloaded(self, arguments):
        mapped = self.mapped_after(f"frit.preload_dlls({arguments})")
        return [name for name in LIBRARIES if f"{self.site}/nvidia/{name}" in mapped]

    def test_pips_packages_are_found(self):
        self.assertEqual(self.preloaded(""), LIBRARIES)
        self.assertEqual(self.preloaded("cudnn=False"), LIBRARIES[:2])
        self.assertEqual(self.preloaded(f"directory='{self.site}/nvidia/cudnn/lib'"), LIBRARIES[2:])

    def test_the_command_is_told_where_they_are(self):
        show = "os.execv = lambda *_: print(os.environ['LD_LIBRARY_PATH'])"
        printed = self.mapped_after(f"import os, frit.__main__; {show}; frit.__main__.main()")
        self.assertIn(f"{self.site}/nvidia/cu13/lib:{self.site}/nvidia/cudnn/lib", printed)

    @unittest.skipIf(has_driver(), "this machine has a driver")
    def test_nothing_is_loaded_without_a_driver(self):
        mapped = self.mapped_after("assert frit.get_available_providers() == ['CPUExecutionProvider']")
        self.assertNotRegex(mapped, "libcublas|libnvrtc|libcudnn|libfrit_cuda_device")
