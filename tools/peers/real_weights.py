"""Holds Frit against ONNX Runtime on published models: the outputs must match, with every attention block fused."""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from subprocess import CalledProcessError

import frit
import numpy as np
from common import Array, Feeds
from models import MODELS, Model
from runtimes import largest_error, load_onnxruntime, open_frit
from samples import SENTENCES

BATCH_SIZES = (1, 3)
LEAST_FP16_COSINE = 0.9999
LEAST_FP16_AGREEMENT = 0.99

# "PASS", "FAIL" or "SKIP", and what was found.
Outcome = tuple[str, str]


def outcome(passed: bool, finding: str) -> Outcome:
    return "PASS" if passed else "FAIL", finding


def sentence_embeddings(session: frit.InferenceSession, feeds: Feeds) -> Array:
    """The mean over each row's real tokens, at unit length."""
    pooled = (session.run(None, feeds)[0].astype(np.float64) * feeds["attention_mask"][..., None]).sum(1)
    return np.asarray(pooled / np.linalg.norm(pooled, axis=-1, keepdims=True))


def check_gpu_fp16(model: Model, session: frit.InferenceSession, feeds: Feeds) -> Outcome:
    if frit.get_device() != "GPU":
        return "SKIP", "fp16 on a GPU: the CUDA provider is not available"
    half = open_frit(model.path(), precision="fp16", provider="cuda")
    cosine = (sentence_embeddings(half, feeds) * sentence_embeddings(session, feeds)).sum(-1).min()
    return outcome(cosine >= LEAST_FP16_COSINE, f"fp16 on a GPU has cosine {cosine:.6f} to fp32")


def check_saved(model: Model, feeds: Feeds, expected: list[Array]) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "saved.onnx")
        frit.InferenceSession(model.path(), frit.SessionOptions(optimized_model_filepath=str(saved)))
        try:
            error = largest_error(load_onnxruntime(saved, 0)(feeds), expected)
        except Exception as refusal:  # ONNX Runtime's errors share no narrower base.
            return outcome(False, f"ONNX Runtime refuses the file saved by frit optimize: {refusal}")
    return outcome(error <= model.tolerance, f"error {error:.1e} in ONNX Runtime once saved by frit optimize")


def check_cpu_fp16(model: Model, session: frit.InferenceSession) -> Outcome:
    feeds = model.feeds(len(SENTENCES), 64)
    feeds["decoder_input_ids"] = np.roll(feeds["input_ids"], 1, axis=0)
    logits = open_frit(model.path(), precision="fp16").run(None, feeds)[0]
    agreement = np.mean(logits.argmax(-1) == session.run(None, feeds)[0].argmax(-1))
    finite = bool(np.isfinite(logits).all())
    finding = f"fp16 is {'finite' if finite else 'not finite'} and agrees with fp32 on {agreement:.1%} of the tokens"
    return outcome(finite and agreement >= LEAST_FP16_AGREEMENT, finding)


def check(model: Model) -> Iterator[Outcome]:
    session, peer = open_frit(model.path()), load_onnxruntime(model.path(), 0)
    operators = session.explain()["operators"]
    fused = operators.get("Attention", 0) + operators.get("PackedAttention", 0)
    if model.attention_blocks is not None:
        yield outcome(fused == model.attention_blocks, f"{fused} of {model.attention_blocks} attention blocks fused")
    batches = [model.feeds(batch, None) for batch in BATCH_SIZES + ((len(SENTENCES),) if model.embeds else ())]
    expected = [peer(feeds) for feeds in batches]
    error = max(map(largest_error, (session.run(None, feeds) for feeds in batches), expected))
    finding = f"error {error:.1e} against ONNX Runtime"
    # Two roundings of one result may each be within the tolerance of it, and yet not of each other.
    if error > model.tolerance and model.checkpoint is not None:
        exact = [model.checkpoint.run_in_float64(feeds) for feeds in batches]
        error = max(map(largest_error, (session.run(None, feeds) for feeds in batches), exact))
        finding += f", but {error:.1e} against float64, where it has {max(map(largest_error, expected, exact)):.1e}"
    yield outcome(error <= model.tolerance, f"{finding}; {model.tolerance:.0e} allowed")
    yield check_saved(model, batches[0], expected[0])
    if model.overflows_fp16:
        yield check_cpu_fp16(model, session)
    if model.embeds:
        yield check_gpu_fp16(model, session, batches[-1])


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test-weights", description=__doc__)
    exact = {name: model for name, model in MODELS.items() if not model.is_coarse}
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="MODEL", help=f"globs over {', '.join(exact)}")
    patterns = parser.parse_args().patterns
    chosen = [model for name, model in exact.items() if any(fnmatch(name, pattern) for pattern in patterns)]
    if not chosen:
        parser.error(f"no such model; the models are {', '.join(exact)}")

    totals: Counter[str] = Counter()
    for model in chosen:
        try:
            outcomes = list(check(model))
        except (OSError, CalledProcessError) as error:
            outcomes = [("SKIP", f"the model could not be made: {error}")]
        except frit.Fail as error:
            outcomes = [outcome(False, str(error))]
        for verdict, finding in outcomes:
            totals[verdict] += 1
            print(f"{verdict} {model.name}: {finding}", flush=True)
    print(f"{totals['PASS']} passed, {totals['FAIL']} failed, {totals['SKIP']} skipped")
    return 1 if totals["FAIL"] or not totals["PASS"] else 0


if __name__ == "__main__":
    sys.exit(main())
