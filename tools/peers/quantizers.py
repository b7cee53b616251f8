"""Holds Frit's quantiser against ONNX Runtime's, on real weights and on inputs that calibration has not seen.

Both quantisers' files run on Frit, whose integer sums are exact. Frit's also run on ONNX Runtime, and must agree.
"""

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import public_samples
import samples
from common import Array, Feeds
from exporting import export_with_optimum
from frit.quantization import quantize_model
from models import MODELS, Model
from runtimes import Run, cosine, load_frit, load_onnxruntime, open_frit

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCES, WINDOWS, WINDOW, CALIBRATION_CROPS, TEST_CROPS = 128, 8, 256, 16, 96
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
FUSED = ("Attention", "EmbedLayerNormalization", "Gelu", "Silu")

# What is measured, Frit's figure, the peer's, the target, and whether it is met.
Row = tuple[str, str, str, str, bool]


def by_peer(name: str, quantize: Callable[[Path], None]) -> Path:
    """Made once for each release of ONNX Runtime."""
    import onnxruntime

    return Model(f"{name}-by-onnxruntime-{onnxruntime.__version__}", quantize, samples.pictures, None).path()


def share(path: Path, original: Path) -> float:
    return path.stat().st_size / original.stat().st_size


def portability(original: Path, ours: Path, feeds: Feeds) -> Iterator[Row]:
    session, exact = open_frit(ours), open_frit(original)
    result = session.run(None, feeds)[0]
    # A last bit can move an activation by a whole level, so the runtimes may differ by as much as rounding does.
    noise = 1 - cosine(result, exact.run(None, feeds)[0])
    gap = 1 - cosine(result, load_onnxruntime(ours, 0)(feeds)[0])
    yield "1 - cosine to the same file on ONNX Runtime", f"{gap:.1e}", "", f"<= {noise:.1e}, as to fp32", gap <= noise
    before, after = (sum(each.explain()["operators"].get(op, 0) for op in FUSED) for each in (exact, session))
    if before:
        yield "Fused attention, embeddings and activations", str(after), "", f"{before}, as in fp32", after >= before


def minilm(ours: Path) -> Iterator[Row]:
    from onnxruntime.quantization import quantize_dynamic

    original = MODELS["minilm"].path()
    theirs = by_peer("minilm", partial(quantize_dynamic, original))
    quantize_model(original, ours)
    encoder, text = samples.tokenizer("Xenova/all-MiniLM-L6-v2"), public_samples.paragraphs()[:SENTENCES]
    encoder.enable_padding()
    encoder.enable_truncation(128)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    encoded = [encoder.encode_batch(text[first : first + 8]) for first in range(0, len(text), 8)]
    batches = [{name: np.array([getattr(x, key) for x in rows]) for name, key in fields.items()} for rows in encoded]

    def embed(path: Path) -> Array:
        run = load_frit(path, 0)
        return np.concatenate([(run(feeds)[0] * feeds["attention_mask"][..., None]).sum(1) for feeds in batches])

    exact = embed(original)
    mine, peer = (float(np.mean(list(map(cosine, embed(path), exact)))) for path in (ours, theirs))
    yield "Mean cosine to fp32", f"{mine:.4f}", f"{peer:.4f}", ">= 0.99 and theirs", mine >= max(0.99, peer)
    size = share(ours, original)
    yield "Share of the size", f"{size:.3f}", f"{share(theirs, original):.3f}", "<= 0.3", size <= 0.3
    yield from portability(original, ours, batches[0])


def smollm2(ours: Path) -> Iterator[Row]:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    def quantize(operators: tuple[str, ...], path: Path) -> None:
        quantizer = MatMulNBitsQuantizer(str(original), block_size=32, op_types_to_quantize=operators)
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))

    export = partial(export_with_optimum, SMOL, "text-generation-with-past")
    original = Model("smollm2", export, samples.pictures, None, member=("smollm2-optimum", "model.onnx")).path()
    # Their default leaves the embedding in float. With it in four bits too, the file has the size to beat.
    default = by_peer("smollm2", partial(quantize, ("MatMul",)))
    smallest = by_peer("smollm2-with-embedding", partial(quantize, ("MatMul", "Gather")))
    quantize_model(original, ours, method="blocks")
    text = public_samples.paragraphs()
    starts = range(0, len(text), len(text) // WINDOWS)[:WINDOWS]
    windows = [samples.tokenizer(SMOL).encode("\n\n".join(text[first : first + 20])).ids[:WINDOW] for first in starts]
    batches = [samples.decoding_step(original, np.array([window]), past=0) for window in windows]

    def perplexity(path: Path) -> float:
        session, losses = open_frit(path), []
        for feeds in batches:
            logits = session.run(["logits"], feeds)[0][0, :-1]
            logits -= logits.max(-1, keepdims=True)
            chosen = np.take_along_axis(logits, feeds["input_ids"][0, 1:, None], -1)[:, 0]
            losses.append(np.log(np.exp(logits).sum(-1)) - chosen)
        return float(np.exp(np.concatenate(losses).mean()))

    exact = perplexity(original)
    mine, peer = perplexity(ours) - exact, perplexity(default) - exact
    yield f"Rise in perplexity, from {exact:.2f}", f"{mine:.2f}", f"{peer:.2f}", "<= 0.8 of theirs", mine <= 0.8 * peer
    sizes = [path.stat().st_size / 1e6 for path in (ours, default, smallest)]
    theirs = f"{sizes[1]:.1f}; {sizes[2]:.1f} with the embedding"
    yield "Size in MB", f"{sizes[0]:.1f}", theirs, "<= theirs", sizes[0] <= min(sizes[1:])
    yield from portability(original, ours, batches[0])


def speedups(runs: list[Run], feeds: Feeds) -> list[float]:
    """Of each over the first, by the median of rounds that take turns."""
    seconds = np.zeros((12, len(runs)))
    for index in np.ndindex(seconds.shape):
        start = time.perf_counter()
        runs[index[1]](feeds)
        seconds[index] = time.perf_counter() - start
    return list(np.median(seconds[1:, :1] / seconds[1:, 1:], axis=0))


def classifier(name: str, mean: list[float], deviation: list[float], ours: Path) -> Iterator[Row]:
    from onnxruntime.quantization import QuantType, quant_pre_process, quantize_static

    def pictures(photographs: dict[str, str], count: int) -> list[Feeds]:
        shift, scale = (np.array(each, np.float32)[:, None, None] for each in (mean, deviation))
        return [{"pixel_values": (crop - shift) / scale} for crop in public_samples.crops(photographs, count)]

    def quantize(operators: list[str] | None, path: Path) -> None:
        quant_pre_process(original, path, skip_symbolic_shape=True)
        reader = SimpleNamespace(get_next=partial(next, iter(calibration), None))
        quantize_static(
            path, path, reader, per_channel=True, activation_type=QuantType.QUInt8, op_types_to_quantize=operators
        )

    original = MODELS[name].path()
    calibration = pictures(public_samples.CALIBRATION_PHOTOGRAPHS, CALIBRATION_CROPS)
    held_out = pictures(public_samples.TEST_PHOTOGRAPHS, TEST_CROPS)
    # Their default rounds the operands of nearly every operator, which a ViT does not survive.
    default = by_peer(name, partial(quantize, None))
    careful = by_peer(f"{name}-gemms", partial(quantize, ["MatMul", "Gemm", "Conv"]))
    quantize_model(original, ours, calibration, method="static", measure=False)
    runs = [load_frit(path, 0) for path in (original, ours, default, careful)]
    exact, *labels = (np.array([run(feeds)[0].argmax() for feeds in held_out]) for run in runs)
    mine, *peers = (np.mean(each == exact) for each in labels)
    theirs = f"{peers[0]:.1%}; {peers[1]:.1%} with only GEMMs and Conv"
    yield "Top-1 agreement with fp32", f"{mine:.1%}", theirs, ">= theirs", mine >= max(peers)
    mine, *peers = speedups(runs, held_out[0])
    yield "Speed on Frit, over fp32", f"{mine:.2f}", f"{peers[0]:.2f}; {peers[1]:.2f}", ">= 1.4", mine >= 1.4
    yield from portability(original, ours, held_out[0])


CASES: dict[str, Callable[[Path], Iterator[Row]]] = {
    "minilm": minilm,
    "smollm2": smollm2,
    "resnet-50": partial(classifier, "resnet-50-torchscript", *IMAGENET),
    "vit-base": partial(classifier, "vit-base-dynamo", [0.5] * 3, [0.5] * 3),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test-quantization", description=__doc__)
    parser.add_argument("models", nargs="*", choices=list(CASES), metavar="MODEL", help=", ".join(CASES))
    logging.disable(logging.WARNING)
    missed = 0
    print("| Model | Measure | Frit | ONNX Runtime | Target | |\n|---|---|---|---|---|---|")
    for name in parser.parse_args().models or CASES:
        with tempfile.TemporaryDirectory() as folder:
            for *cells, is_met in CASES[name](Path(folder, "quantized.onnx")):
                print("|", " | ".join([name, *map(str, cells), "met" if is_met else "MISSED"]), "|", flush=True)
                missed += not is_met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
