"""The GPU benchmarks of single runs. Each yields, for every row that it prints, whether that passed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import frit
import numpy as np
import random_models
import samples
import torch
from benchmark import time_rounds, time_turn
from common import Array, Feeds
from gpu_frit import (
    ERROR_RATIO,
    LEAST_ERROR,
    Run,
    open_session,
    relative_error,
    scale_threads,
    serve_lengths,
    shape_of,
    watch_counters,
    with_binding,
)
from gpu_setting import WARM_UP_RUNS, Setting, report
from random_models import Network, tokens

CUDA = "CUDAExecutionProvider"

# Each runtime's way from inputs to a run on them.
Makers = dict[str, Callable[[Feeds], Run]]


def synchronize(setting: Setting) -> None:
    if not setting.tiny:
        torch.cuda.synchronize()


def with_torch(setting: Setting, module: Any, feeds: Feeds, exact: bool = False) -> Run:
    tensors = [setting.place(torch.from_numpy(array), exact) for array in feeds.values()]

    def run(_: Feeds) -> list[Any]:
        with torch.no_grad():
            output = module(*tensors)
        synchronize(setting)
        return [output]

    return run


def exact_output(setting: Setting, network: Network, feeds: Feeds) -> Array:
    setting.configure_torch(exact=True)
    [output] = with_torch(setting, setting.place(network.module, exact=True), feeds, exact=True)(feeds)
    return np.asarray(output.cpu().numpy())


def onnxruntime_with_cuda(setting: Setting, path: Path) -> Makers:
    """On the fp16 file that Frit saves, as it converts none itself."""
    if find_spec("onnxruntime") is None:
        return {}
    import onnxruntime

    if CUDA not in onnxruntime.get_available_providers():
        return {}
    half = str(path.with_name("half.onnx"))
    frit.InferenceSession(path, frit.SessionOptions(precision="fp16", optimized_model_filepath=half))
    session = onnxruntime.InferenceSession(half, providers=[CUDA])
    return {"ONNX Runtime": partial(with_binding, setting, onnxruntime, session)}


def race(
    setting: Setting, name: str, makers: Makers, feeds: Feeds, exact: Array, rival: str, target: float | None
) -> bool:
    setting.configure_torch()
    counts = watch_counters(setting)
    runs = {runtime: make(feeds) for runtime, make in makers.items()}
    for run in [*runs.values()] * WARM_UP_RUNS:
        run(feeds)
    turns = {runtime: partial(time_turn, run, feeds, setting.seconds) for runtime, run in runs.items()}
    times = time_rounds(turns, setting.rounds)
    ours = relative_error(runs["Frit"](feeds)[0].numpy(), exact)
    theirs = relative_error(runs["eager"](feeds)[0].cpu().numpy(), exact)
    ratio = median(other / own for other, own in zip(times[rival], times["Frit"], strict=True))
    timings = ", ".join(f"{runtime} {1000 * median(each):.3f} ms" for runtime, each in times.items())
    return report(
        f"{name}, {shape_of(feeds)}, {setting.precision}",
        f"speed-up over {rival}",
        f"{ratio:.2f}×",
        f"{target}×" if target else "",
        ratio >= target if target else None,
        ours <= max(LEAST_ERROR, ERROR_RATIO * theirs) < np.inf,
        f"{timings}; error {ours:.1e}, eager's {theirs:.1e}",
        counts(),
    )


def compare(
    setting: Setting, name: str, network: Network, cases: list[tuple[Feeds, float]], rival: str = "torch.compile"
) -> Iterator[bool]:
    """A case is the inputs, and the speed-up over the rival that is the target.

    The last case runs in TF32 too, against eager, which needs no compiling. That goes first, so that a run which is
    cut short has a row.
    """

    def frit_and_eager(chosen: Setting, path: Path) -> Makers:
        return {
            "Frit": partial(with_binding, chosen, frit, open_session(chosen, path)),
            "eager": partial(with_torch, chosen, chosen.place(network.module)),
        }

    exact = [exact_output(setting, network, feeds) for feeds, _ in cases]
    with network.exported() as path:
        tf32 = replace(setting, precision="tf32")
        yield race(tf32, name, frit_and_eager(tf32, path), cases[-1][0], exact[-1], "eager", None)
        makers = frit_and_eager(setting, path) | onnxruntime_with_cuda(setting, path)
    if rival == "torch.compile":
        makers[rival] = partial(with_torch, setting, setting.compile(setting.place(network.module)))
    for (feeds, target), expected in zip(cases, exact, strict=True):
        yield race(setting, name, makers, feeds, expected, rival, target)


def batch_of(setting: Setting, rows: int, length: int) -> Feeds:
    return tokens([setting.size(length)] * setting.size(rows))


def bert(setting: Setting) -> Iterator[bool]:
    cases = [(batch_of(setting, 1, 128), 1.25), (batch_of(setting, 32, 128), 1.1), (batch_of(setting, 8, 512), 1.1)]
    return compare(setting, "BERT-base", random_models.bert(setting.tiny), cases)


def classifier(setting: Setting) -> Iterator[bool]:
    longest = setting.size(512)
    lengths = np.random.default_rng(0).permutation(np.linspace(16, longest, setting.size(32)).round().astype(int))
    network = random_models.bert(setting.tiny, classifies=True)
    return compare(
        setting, f"BERT-base classifier, lengths 16 to {longest}", network, [(tokens(lengths.tolist()), 1.7)]
    )


def vit(setting: Setting) -> Iterator[bool]:
    cases = [(samples.pictures(setting.size(32), None), 1.1)]
    return compare(setting, "ViT-B/16", random_models.vit(setting.tiny), cases)


def resnet(setting: Setting) -> Iterator[bool]:
    cases = [(samples.pictures(1, None), 1.25), (samples.pictures(setting.size(32), None), 1.1)]
    return compare(setting, "ResNet-50", random_models.resnet(setting.tiny), cases)


def unet(setting: Setting) -> Iterator[bool]:
    network = random_models.unet(setting.tiny)
    return compare(setting, "Stable Diffusion 1.5 UNet", network, [(network.sample, 1.5)], rival="eager")


def lengths(setting: Setting) -> Iterator[bool]:
    def in_use() -> int:
        """With what the driver and the libraries hold."""
        free, total = (0, 0) if setting.tiny else torch.cuda.mem_get_info()
        return int(total - free)

    network = random_models.bert(setting.tiny)
    with network.exported() as path:
        exact = partial(exact_output, setting, network)
        yield from serve_lengths(setting, "BERT-base", path, lambda length: tokens([length]), exact, in_use)


def threads(setting: Setting) -> Iterator[bool]:
    network = random_models.bert(setting.tiny)
    batches = [batch_of(setting, rows, 128) for rows in (1, 8)]
    with network.exported() as path:
        yield from scale_threads(setting, "BERT-base", path, batches, partial(exact_output, setting, network))
