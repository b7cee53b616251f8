"""Frit's side of each GPU benchmark on a model of the zoo, for a machine without PyTorch to export the real one."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import frit
import numpy as np
import onnx
from common import ROOT, Feeds
from gpu_frit import (
    ERROR_RATIO,
    LEAST_ERROR,
    Exact,
    open_session,
    relative_error,
    scale_threads,
    serve_lengths,
    shape_of,
    time_warm,
    tokens_per_second,
    watch_counters,
    with_binding,
    with_generator,
)
from gpu_setting import Setting, report

BERT = "bert_sdpa_dyn18"


def model_of(case: str) -> Path:
    return ROOT / "build/cases/zoo" / case / "model.onnx"


def feeds_of(case: str) -> Feeds:
    names = [port.name for port in frit.InferenceSession(model_of(case)).get_inputs()]
    files = [model_of(case).parent / f"test_data_set_0/input_{index}.pb" for index in range(len(names))]
    return {name: onnx.numpy_helper.to_array(onnx.load_tensor(file)) for name, file in zip(names, files, strict=True)}


def on_the_cpu(case: str) -> Exact:
    session = frit.InferenceSession(model_of(case))
    return lambda feeds: session.run(None, feeds)[0]


def single_runs(case: str, setting: Setting) -> Iterator[bool]:
    feeds, counts = feeds_of(case), watch_counters(setting)
    run = with_binding(setting, frit, open_session(setting, model_of(case)), feeds)
    seconds, error = time_warm(setting, run), relative_error(run(feeds)[0].numpy(), on_the_cpu(case)(feeds))
    name, correct = f"{case}, {shape_of(feeds)}", error <= ERROR_RATIO * LEAST_ERROR
    yield report(name, "time", f"{1000 * seconds:.3f} ms", "", None, correct, f"error {error:.1e}", counts())


def generation(case: str, setting: Setting) -> Iterator[bool]:
    prompt, count, counts = np.array([[5, 17, 3, 40]]), 8, watch_counters(setting)
    generate = with_generator(setting, model_of(case), prompt)
    rate = tokens_per_second(setting, generate, count)
    correct = generate(count) == with_generator(Setting(True, "cpu", "fp32"), model_of(case), prompt)(count)
    yield report(case, "tokens/s", f"{rate:.0f}", "", None, correct, "", counts())


def lengths(setting: Setting) -> Iterator[bool]:
    def tokens(length: int) -> Feeds:
        ids = np.arange(length)[None]
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    return serve_lengths(setting, BERT, model_of(BERT), tokens, on_the_cpu(BERT), lambda: 0)


def threads(setting: Setting) -> Iterator[bool]:
    return scale_threads(setting, BERT, model_of(BERT), [feeds_of(BERT)], on_the_cpu(BERT))


STAND_INS: dict[str, Callable[[Setting], Iterator[bool]]] = {
    "bert": partial(single_runs, BERT),
    "classifier": partial(single_runs, "distilbert_dyn18"),
    "lengths": lengths,
    "vit": partial(single_runs, "vit_dyn18"),
    "resnet": partial(single_runs, "resnet_ts17"),
    "gpt2": partial(generation, "gpt2_sdpa_dyn18"),
    "llama": partial(generation, "llama_sdpa_dyn18"),
    "threads": threads,
}
