"""Holds includes against the layering: a folder may include itself, the folders listed for it, and what those may."""

import re
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "include/frit"
USES = {
    PUBLIC: [],
    "src/base": [],
    "src/graph": ["src/base"],
    "src/ops": ["src/graph"],
    "src/onnx": ["src/ops"],
    "src/passes": ["src/ops"],
    "src/provider": ["src/ops"],
    "src/runtime": ["src/provider", "src/passes", "src/onnx"],
    "src/generate": ["src/runtime"],
    "src/quantize": ["src/runtime"],
    "src/api": [PUBLIC, "src/generate", "src/quantize", "providers/cpu", "contrib_ops"],
    "providers/regex": [],
    "providers/cpu": ["src/provider", "providers/regex"],
    "providers/cuda": ["src/provider"],
    "providers/plugin": ["src/provider", "ort_api"],
    "contrib_ops": ["src/ops"],
    "ort_api": [PUBLIC],
    "dropin": ["ort_api"],
    "tools": [PUBLIC],
    "examples": [PUBLIC],
    "python": [PUBLIC],
}
# Protobuf's interface may change between releases, so one folder deals with it.
PROTOBUF = ("upb/", "onnx/", "google/protobuf/")
PRIVATE_LIBRARIES = ("absl/", "hwy/", "Eigen/")
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def layer_of(path: str) -> str | None:
    return next((layer for layer in USES if path.startswith(layer + "/")), None)


def may_use(layer: str, other: str) -> bool:
    return layer == other or any(may_use(lower, other) for lower in USES[layer])


def is_allowed(layer: str, header: str, quoted: bool) -> bool:
    if other := layer_of("include/" + header if header.startswith("frit/") else header):
        return may_use(layer, other)
    if header.startswith(PROTOBUF):
        return layer == "src/onnx"
    if header.startswith(("onnxruntime_", "ort_entries", "ort_schemas")):
        return may_use(layer, "ort_api") or layer == "examples"
    if header.startswith("re2/"):
        return layer == "providers/regex"
    if header.startswith(PRIVATE_LIBRARIES):
        return may_use(layer, "src/base")
    if layer == "examples" and quoted and "/" not in header:  # Each is a project of its own.
        return True
    if layer == PUBLIC:
        return not quoted and "/" not in header
    # A relative path would slip past the table.
    return not (quoted and ("/" not in header or header.startswith((".", "test/"))))


def violations(path: str, text: str) -> Iterator[str]:
    """One message for each include in `text`, the file at `path` from the repository's root, that is not allowed."""
    if path.startswith("test/"):
        return
    layer = layer_of(path)
    if layer is None:
        yield f"{path}: this folder has no row in tools/dev/{Path(__file__).name}"
        return
    for number, line in enumerate(text.splitlines(), 1):
        if (match := INCLUDE.match(line)) and not is_allowed(layer, match[2], match[1] == '"'):
            yield f"{path}:{number}: {layer} may not include {match[2]}"
