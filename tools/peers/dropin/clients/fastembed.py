"""fastembed's first example: embeddings of a few documents."""

from pathlib import Path

from dropin.case import Case, Work, in_python


def start(model_folder: Path, documents: list[str]) -> Work:
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=str(model_folder))
    return lambda: list(model.embed(documents))


def cases(folder: Path) -> list[Case]:
    from huggingface_hub import snapshot_download
    from samples import SENTENCES

    if not (model := folder / "model.onnx").exists():
        snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"], local_dir=folder)
        (folder / "onnx/model.onnx").rename(model)
    return [Case(f"MiniLM embeds {len(SENTENCES)} sentences", in_python(start, folder, SENTENCES))]
