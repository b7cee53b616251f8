"""Chooses a model among the names of a folder's files, by the rules that src/api/model_files.cc applies on a disk."""

import json
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath as Name

from ._errors import InvalidArgument

GENAI_CONFIG = "genai_config.json"
MAX_DEPTH = 3
# Of the files that one variant may have, the first is its decoder.
_DECODERS = ("decoder_model_merged", "decoder_with_past_model", "decoder_model")
# A file with one of these in its name is some other part of a model.
_OTHER_PARTS = ("encoder", "embed", "vision", "audio", "speech")
_COMPANIONS = {
    GENAI_CONFIG,
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "audio_processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
}


def choose(names: Collection[Name], folder: Name, spelled: str) -> Name | None:
    """The genai_config.json or the decoder of the model in `folder` or below it. The user calls that `spelled`."""
    entries = sorted(_entries(names, folder, 0))
    if len(entries) <= 1:
        return entries[0] if entries else None
    paths = {str(path_of(entry).relative_to(folder)): entry for entry in entries}
    for_cpu = [entry for path, entry in paths.items() if "cpu" in path.lower()]
    if len(for_cpu) != 1:
        raise InvalidArgument(f"{spelled} holds several models; add one of these to its path: {', '.join(paths)}")
    return for_cpu[0]


def path_of(entry: Name) -> Name:
    """What a user would give for a variant."""
    return entry.parent if entry.name == GENAI_CONFIG else entry


def usual_entries(folder: Name) -> list[Name]:
    """The first of these that exists is the folder's model, whatever else that holds."""
    decoders = [place / f"{stem}.onnx" for place in (folder, folder / "onnx") for stem in (*_DECODERS, "model")]
    return [folder / GENAI_CONFIG, *decoders]


def companions(names: Collection[Name], entry: Name) -> list[Name]:
    """A variant's configurations, tokenizer and templates."""
    places = {entry.parent}
    if entry.parent.name == "onnx" or entry.parent.parent / GENAI_CONFIG in names:
        places.add(entry.parent.parent)
    templates = {place / "additional_chat_templates" for place in places}
    return [name for name in names if (name.parent in places and name.name in _COMPANIONS) or name.parent in templates]


def graphs_named_in(config: Name, text: bytes) -> dict[str, Name]:
    """By their parts in a genai_config.json. Loading the file explains any fault in it."""
    try:
        model = json.loads(text)["model"]
        files = {part: (model.get(part) or {}).get("filename") for part in ("decoder", "encoder", "embedding")}
        return {part: config.parent / file for part, file in files.items() if file}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return {}


def graphs_with(names: Collection[Name], decoder: Name) -> list[Name]:
    """The decoder, and the graphs that Optimum's names tie to it."""
    merged, *pair = _DECODERS
    roles = ["encoder_model", "embed_tokens", *([] if decoder.name.startswith(merged) else pair)]
    return [name for name in {decoder, *(_sibling(decoder, role) for role in roles)} if name in names]


def _sibling(decoder: Name, role: str) -> Name:
    """The files of one variant share what follows their role, as in decoder_model_int8.onnx."""
    own = next((each for each in _DECODERS if decoder.name.startswith(each)), None)
    return decoder.with_name(role + decoder.name.removeprefix(own)) if own else decoder


def _stands_for_variant(names: Collection[Name], file: Name) -> bool:
    if file.name.startswith(_DECODERS):
        return file == next(name for role in _DECODERS if (name := _sibling(file, role)) in names)
    return not any(part in file.stem.lower() for part in _OTHER_PARTS)


def _entries(names: Collection[Name], folder: Name, depth: int) -> Iterator[Name]:
    if usual := [name for name in usual_entries(folder) if name in names]:
        yield usual[0]
        return
    below = {name for name in names if folder in name.parents and (name.suffix == ".onnx" or name.name == GENAI_CONFIG)}
    for child in {folder / name.parts[len(folder.parts)] for name in below}:
        if child.name.startswith("."):
            continue
        if child not in below:
            yield from _entries(below, child, depth + 1) if depth < MAX_DEPTH else ()
        elif _stands_for_variant(below, child):
            yield child
