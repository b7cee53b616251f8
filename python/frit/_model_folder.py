"""Finds a generator's files from what the user calls the model."""

import os
from pathlib import Path
from pathlib import PurePosixPath as Name

from . import _exporting, _hub, _variants
from ._errors import NoSuchFile


def locate(model: str | os.PathLike[str]) -> Path:
    """The folder or the decoder's file of one variant. `model` is a path, or a `str` that names a model on the hub."""
    path = Path(model)
    if os.path.exists(path):
        return _in_folder(path.absolute()) if path.is_dir() else path.absolute()
    missing = f"there is no file or folder {path.absolute()}"
    if not isinstance(model, str) or (name := _hub.parse(model)) is None:
        raise NoSuchFile(f"{missing}; a model on the Hugging Face Hub is named by a str, as org/name[@revision][/path]")
    # Most likely a slip in a path, which is nothing to send to the hub.
    if not model.startswith(_hub.SCHEME) and (os.path.isdir(path.parts[0]) or name.repository.endswith(".onnx")):
        raise NoSuchFile(f"{missing}; if you mean the model on the Hugging Face Hub, write {_hub.SCHEME}{model}")
    return _hub.download(name, model)


def _in_folder(folder: Path) -> Path:
    if any(os.path.isfile(folder / name) for name in _variants.usual_entries(Name())):
        return folder
    names = _list(folder)
    if entry := _variants.choose(names, Name(), f"the folder {folder}"):
        return folder / _variants.path_of(entry)
    if _exporting.has_weights(name for name in names if len(name.parts) == 1):
        raise _exporting.needs_export(f"the folder {folder}", folder, folder / "config.json")
    return folder  # Loading it says what is missing.


def _list(folder: Path) -> set[Name]:
    names = set()
    for place, subfolders, files in os.walk(folder, followlinks=True):
        relative = Name(Path(place).relative_to(folder))
        names |= {relative / file for file in files}
        goes_deeper = len(relative.parts) <= _variants.MAX_DEPTH
        subfolders[:] = [each for each in subfolders if goes_deeper and not each.startswith(".")]
    return names
