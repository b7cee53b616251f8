"""Downloads one variant of a model from the Hugging Face Hub, into huggingface_hub's cache."""

import mmap
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from pathlib import PurePosixPath as Name
from typing import Any, NamedTuple

from . import _exporting, _variants
from ._errors import Fail, NoSuchFile

SCHEME = "hf://"
_TIMEOUT_S = 10
_NAME = re.compile(
    r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/+(?P<path>.*))?",
    re.ASCII,
)


class HubName(NamedTuple):
    """org/name[@revision][/path], as in huggingface_hub's own file system."""

    repository: str
    revision: str | None
    path: Name


def parse(text: str) -> HubName | None:
    match = _NAME.fullmatch(text.removeprefix(SCHEME))
    if match is None or ".." in Name(text).parts:
        return None
    return HubName(match["repository"], match["revision"], Name(match["path"] or ""))


def download(name: HubName, spelled: str) -> Path:
    """The variant's folder or decoder."""
    repository = _Repository(name, spelled)
    names = repository.names
    entry = name.path if name.path in names else _variants.choose(names, name.path, spelled)
    if entry is None:
        raise _explain_absence(repository, name, spelled)

    graphs = _variants.graphs_with(names, entry) if entry.name != _variants.GENAI_CONFIG else []
    for companion in _variants.companions(names, entry):
        file = repository.fetch(companion)
        if companion.name == _variants.GENAI_CONFIG:
            parts = _variants.graphs_named_in(companion, file.read_bytes())
            graphs += [graph for part, graph in parts.items() if part != "decoder" or companion == entry]
    for graph in names.intersection(graphs):
        for location in names.intersection(graph.parent / each for each in _data_locations(repository.fetch(graph))):
            repository.fetch(location)
    file = repository.fetch(entry)
    return file.parent if entry.name == _variants.GENAI_CONFIG else file


class _Repository:
    """One commit. Where the hub does not answer, it is what the cache holds of that."""

    def __init__(self, name: HubName, spelled: str) -> None:
        self._id, self._revision = name.repository, name.revision
        self.unreachable: Exception | None = None
        self._snapshot: Path | None = None
        absent = "" if spelled.startswith(SCHEME) else f"there is no file or folder {Path(spelled).absolute()}, and "
        try:
            import huggingface_hub
        except ImportError:
            raise NoSuchFile(f"{absent}loading {spelled} from the hub needs `pip install huggingface_hub`") from None
        self._hub: Any = huggingface_hub
        try:
            # Unlike list_repo_files, this does not retry for half a minute where there is no network.
            files = self._hub.model_info(self._id, revision=self._revision, timeout=_TIMEOUT_S).siblings
            self.names = {Name(each.rfilename) for each in files or ()}
        except Exception as error:  # Its type depends on the version's HTTP library.
            self.unreachable = error
            if (snapshot := self._cached()) is None:
                raise NoSuchFile(
                    f"{absent}neither the Hugging Face Hub nor its cache gave {spelled}: {error}"
                ) from error
            self._snapshot = snapshot
            self.names = {Name(each.relative_to(snapshot)) for each in snapshot.rglob("*") if each.is_file()}

    def fetch(self, name: Name) -> Path:
        if self._snapshot is not None and (self._snapshot / name).is_file():
            return self._snapshot / name
        # A snapshot is named after its commit, and a branch may move between two files.
        revision = self._snapshot.name if self._snapshot else self._revision
        try:
            file = Path(self._hub.hf_hub_download(self._id, str(name), revision=revision))
        except Exception as error:
            raise Fail(f"cannot download {name} of {self._id}: {error}") from error
        self._snapshot = file.parents[len(name.parts) - 1]
        return file

    def _cached(self) -> Path | None:
        try:
            options = {"revision": self._revision, "local_files_only": True, "ignore_patterns": "*"}
            return Path(self._hub.snapshot_download(self._id, **options))
        except (OSError, ValueError):
            return None


def _data_locations(graph: Path) -> Iterator[str]:
    """The files that a graph keeps its weights in, among chance matches. Each is a protobuf entry with this key."""
    key = b"\x0a\x08location\x12"
    if graph.stat().st_size == 0:
        return
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = 0
        while (start := data.find(key, start) + len(key)) >= len(key) and start + 2 <= len(data):
            low, high = data[start], data[start + 1]
            start, length = (start + 1, low) if low < 128 else (start + 2, low - 128 + 128 * high)
            yield data[start : start + length].decode(errors="replace")


def _explain_absence(repository: _Repository, name: HubName, spelled: str) -> NoSuchFile:
    here = [each for each in repository.names if each.parent == name.path]
    if _exporting.has_weights(here) and name.path / "config.json" in here:
        config = repository.fetch(name.path / "config.json")
        if name.revision is None and not name.path.parts:
            return _exporting.needs_export(spelled, name.repository, config)
        # The exporters take neither a revision nor a subfolder.
        copy = Path(Name(name.repository).name)
        command = ["hf", "download", name.repository, "--revision", name.revision or "main", "--local-dir", str(copy)]
        return _exporting.needs_export(spelled, copy / name.path, config, shlex.join(command))
    if repository.unreachable:
        return NoSuchFile(f"the hub's cache lacks {spelled}, and the hub did not answer: {repository.unreachable}")
    if graphs := sorted(str(each) for each in repository.names if each.suffix == ".onnx"):
        return NoSuchFile(f"{spelled} is no decoder and holds none; {name.repository} has {', '.join(graphs[:40])}")
    return NoSuchFile(
        f"{spelled} has no ONNX file, nor a config.json with weights for transformers to export; "
        "if it is a conversion, as to GGUF, give the name of its original"
    )
