"""sentence-transformers' first example, with its ONNX back end."""

from pathlib import Path

from dropin.case import Case, Work, in_python
from dropin.clients.optimum import download_minilm


def start(model_folder: Path, sentences: list[str]) -> Work:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(model_folder), backend="onnx")
    return lambda: [model.encode(sentences)]


def cases(folder: Path) -> list[Case]:
    from samples import SENTENCES

    download_minilm(folder)
    return [Case(f"MiniLM embeds {len(SENTENCES)} sentences", in_python(start, folder, SENTENCES))]
