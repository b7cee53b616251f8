"""Frit's own interface to the quantiser, and the files that it needs."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _convert, _core, _options
from ._errors import InvalidArgument, warn
from ._options import SessionOptions, encode_path

StrPath = str | os.PathLike[str]


def quantize_model(
    model: Any,
    output: StrPath,
    samples: Iterable[Mapping[str, Any]] = (),
    *,
    sess_options: SessionOptions | None = None,
    progress: Callable[[str, int, int], object] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Quantises a file or an onnx.ModelProto as `frit quantize` does, and gives the report.

    docs/quantization.md lists the settings. `progress(stage, done, total)` may raise to stop the work.
    """
    # A reader may fill the same arrays for each sample.
    feeds = [_convert.to_values({name: _copy(value) for name, value in each.items()}, {}) for each in samples]
    options = _options.to_core(sess_options or SessionOptions(), {})
    with as_file(model) as path:
        text = _core.quantize(encode_path(path), encode_path(output), _to_json(settings), feeds, options, progress)
    report: dict[str, Any] = json.loads(text)
    if report["unmatched"]:
        warn(f"the model has no node or operator called {', '.join(map(repr, report['unmatched']))}")
    return report


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def _to_json(settings: Mapping[str, Any]) -> str:
    try:
        return json.dumps(settings, default=lambda x: x.tolist() if hasattr(x, "tolist") else list(x), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"a setting is not a number, a name or a list of names: {error}") from None


@contextlib.contextmanager
def as_file(model: Any) -> Iterator[StrPath]:
    if isinstance(model, str | os.PathLike):
        yield model
    elif hasattr(model, "SerializeToString"):
        with tempfile.TemporaryDirectory() as folder:
            save_proto(model, Path(folder, "model.onnx"), external_data=False)
            yield Path(folder, "model.onnx")
    else:
        raise TypeError(f"the model is a path or an onnx.ModelProto, not {type(model).__name__}")


@contextlib.contextmanager
def draft_of(output: StrPath) -> Iterator[Path]:
    """A path to write a model to. On success it takes the place of `output`, with its external data."""
    target = Path(output).absolute()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        yield Path(folder, target.name)
        # The external data goes first, and an older model must never be left pointing into it.
        drafts = sorted(Path(folder).iterdir(), reverse=True)
        for draft in drafts:
            if target.exists():
                draft.chmod(target.stat().st_mode)
        if len(drafts) > 1:
            target.unlink(missing_ok=True)
        for draft in drafts:
            draft.replace(target.with_name(draft.name))


def save_proto(model: Any, output: StrPath, external_data: bool) -> None:
    """Past 2 GB, the weights go into a second file whatever `external_data` says."""
    import onnx

    if external_data or sum(len(each.raw_data) for each in model.graph.initializer) > 2e9:
        external_data, original, model = True, model, onnx.ModelProto()
        model.CopyFrom(original)  # Saving takes the weights out of it.
    with draft_of(output) as draft:
        onnx.save_model(model, draft, "protobuf", save_as_external_data=external_data, location=f"{draft.name}.data")
