"""NVIDIA's libraries where pip installs them, which is not where the dynamic loader looks."""

import ctypes
import importlib.util
from pathlib import Path

from ._errors import warn

# By soname, so that the loader then takes each for the one that the provider needs. Each finds its own dependencies.
_CUDA = ("libcublasLt.so.[0-9][0-9]", "libnvrtc.so.[0-9][0-9]")
_CUDNN = ("libcudnn.so.9",)


def pip_folders() -> list[Path]:
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations if package else None
    return [folder for root in roots or [] for folder in sorted(Path(root).glob("*/lib"))]


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Loads cuBLASLt, NVRTC and cuDNN from `directory`, or else from pip's nvidia-* packages.

    The CUDA provider does the latter by itself if the system lacks one of them.
    """
    for pattern in _CUDA * cuda + _CUDNN * cudnn:
        for folder in [Path(directory)] if directory else pip_folders():
            for library in folder.glob(pattern):
                try:
                    ctypes.CDLL(str(library.absolute()))
                except OSError as error:
                    warn(f"cannot load {library}: {error}")
