"""Times the decoding loop against its peers."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import frit
import numpy as np
import onnx
import samples
from common import Array, Feeds
from models import MODELS, Model
from runtimes import load_onnxruntime

NEW_TOKENS = 16


def onnxruntime_loop(path: Path, threads: int) -> Callable[[Array, Callable[[], None]], list[int]]:
    """Greedy decoding as people write it: each step's present is the next one's past."""
    run, shapes = load_onnxruntime(path, threads), samples.input_shapes(path)
    names = [name for name in shapes if name.startswith("past")]

    def generate(prompt: Array, on_token: Callable[[], None]) -> list[int]:
        tokens: list[int] = prompt[0].tolist()
        feeds: Feeds = {name: np.zeros((1, *shapes[name][1:]), np.float32) for name in names}
        for added in [len(tokens)] + [1] * (NEW_TOKENS - 1):
            feeds["input_ids"] = np.array([tokens[-added:]])
            feeds["position_ids"] = np.arange(len(tokens))[None, -added:]
            feeds["attention_mask"] = np.ones((1, len(tokens)), np.int64)
            logits, *present = run(feeds)
            feeds = dict(zip(names, present, strict=True))
            tokens.append(int(logits[0, -1].argmax()))
            on_token()
        return tokens

    return generate


def quantize_to_int4(level: int, path: Path) -> None:
    """GPT-2 in blocks of 32. The quantiser takes only MatMul, so each Gemm is spelled as one first."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(MODELS["gpt2-optimum"].path())
    for index, node in reversed(list(enumerate(model.graph.node))):
        if node.op_type == "Gemm":
            product = f"{node.output[0]}.product"
            model.graph.node.insert(index + 1, onnx.helper.make_node("Add", [product, node.input[2]], node.output))
            node.CopyFrom(onnx.helper.make_node("MatMul", node.input[:2], [product], node.name))
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=level)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def timed_model(level: int | None) -> Path:
    plain = MODELS["gpt2-optimum"]
    if level is None:
        return plain.path()
    return Model(f"gpt2-int4-level{level}", partial(quantize_to_int4, level), plain.feeds, None).path()


def benchmark(path: Path, context: int, threads: int, rounds: int) -> bool:
    prompt = samples.text("openai-community/gpt2", 1, context, segments=False)["input_ids"]
    generator = frit.Generator(path, frit.SessionOptions(intra_op_num_threads=threads))
    settings: dict[str, Any] = {"max_new_tokens": NEW_TOKENS, "eos_token_id": None}
    loops = {
        "Frit": lambda tokens, on_token: generator.run(
            {"input_ids": tokens}, lambda _: on_token(), **settings
        ).sequences[0],
        "ONNX Runtime": onnxruntime_loop(path, threads),
    }
    stamps: list[float] = []
    times: dict[str, list[Array]] = {name: [] for name in loops}
    results = set()
    for _ in range(rounds):
        for name, loop in loops.items():
            stamps[:] = [time.perf_counter()]
            results.add(tuple(loop(prompt, lambda: stamps.append(time.perf_counter()))))
            times[name].append(np.diff(stamps) * 1000)
            time.sleep(0.3)  # Until the other runtime's threads stop spinning.
    for label, part in (("first token", slice(1)), ("later tokens", slice(1, None))):
        ours, theirs = (statistics.median(np.concatenate([run[part] for run in runs])) for runs in times.values())
        print(f"{label}: Frit {ours:.1f} ms, ONNX Runtime {theirs:.1f} ms, ratio {theirs / ours:.2f}")
    print("The tokens agree." if len(results) == 1 else "The tokens differ.")
    return len(results) == 1
