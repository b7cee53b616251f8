"""Finds a generator's files from what the user calls the model."""

import os
from pathlib import Path


def locate(model: str | os.PathLike[str]) -> Path:
    """The model's folder, or its decoder's file."""
    return Path(model).absolute()
