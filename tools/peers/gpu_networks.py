"""The GPU benchmarks of single runs. Each yields, for every row that it prints, whether the outputs were right."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import frit
import numpy as np
import random_models
import samples
import torch
from benchmark import time_rounds, time_turn
from common import Array, Feeds
from gpu_setting import WARM_UP_RUNS, Setting, report
from random_models import Network, tokens
from runtimes import Run, load_frit

CUDA = "CUDAExecutionProvider"
# Against float32, Frit may be off by this many times PyTorch's own error in fp16, or by the least error.
ERROR_RATIO, LEAST_ERROR = 3, 3e-3
REQUESTS, MOST_GROWTH_MIB = 1000, 32


def relative_error(output: Any, exact: Array) -> float:
    """Infinite if the output has the wrong shape, or a NaN."""
    got = torch.from_dlpack(output).double().cpu().numpy()
    comparable = got.shape == exact.shape and np.isfinite(got).all()
    return float(np.linalg.norm(got - exact) / np.linalg.norm(exact)) if comparable else np.inf


def with_torch(setting: Setting, module: Any, feeds: Feeds, exact: bool = False) -> Run:
    tensors = [setting.place(torch.from_numpy(array), exact) for array in feeds.values()]

    def run(_: Feeds) -> list[Any]:
        with torch.no_grad():
            output = module(*tensors)
        setting.synchronize()
        return [output]

    return run


def exact_output(setting: Setting, network: Network, feeds: Feeds) -> Array:
    [output] = with_torch(setting, setting.place(network.module, exact=True), feeds, exact=True)(feeds)
    return np.asarray(torch.from_dlpack(output).cpu().numpy())


def bind(setting: Setting, runtime: Any, session: Any, feeds: Feeds) -> Any:
    """For Frit and ONNX Runtime alike."""
    binding = session.io_binding()
    binding.bind_output("output", setting.device)
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, runtime.OrtValue.ortvalue_from_numpy(array, setting.device))
    return binding


def with_binding(setting: Setting, runtime: Any, session: Any, feeds: Feeds) -> Run:
    """Every run writes to one buffer, as PyTorch's graphs do."""
    binding = bind(setting, runtime, session, feeds)
    session.run_with_iobinding(binding)
    [output] = binding.get_outputs()
    binding.bind_ortvalue_output("output", output)

    def run(_: Feeds) -> list[Any]:
        session.run_with_iobinding(binding)
        return [output]

    return run


def onnxruntime_with_cuda(setting: Setting, path: Path) -> dict[str, Callable[[Feeds], Run]]:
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


def compare(
    setting: Setting, name: str, network: Network, cases: list[tuple[Feeds, float]], rival: str = "torch.compile"
) -> Iterator[bool]:
    """A case is the inputs, and the speed-up over the rival that is the target."""
    module = setting.place(network.module)
    makers: dict[str, Callable[[Feeds], Run]] = {"eager": partial(with_torch, setting, module)}
    if rival == "torch.compile":
        makers[rival] = partial(with_torch, setting, setting.compile(module))
    with network.exported() as path:
        session = frit.InferenceSession(path, setting.options(), [setting.device])
        makers |= {"Frit": partial(with_binding, setting, frit, session), **onnxruntime_with_cuda(setting, path)}
    for feeds, target in cases:
        exact = exact_output(setting, network, feeds)
        runs = {runtime: make(feeds) for runtime, make in makers.items()}
        for run in [*runs.values()] * WARM_UP_RUNS:
            run(feeds)
        turns = {runtime: partial(time_turn, run, feeds, setting.seconds) for runtime, run in runs.items()}
        times = time_rounds(turns, setting.rounds)
        ours, theirs = (relative_error(runs[runtime](feeds)[0], exact) for runtime in ("Frit", "eager"))
        ratio = median(other / own for other, own in zip(times[rival], times["Frit"], strict=True))
        timings = ", ".join(f"{runtime} {1000 * median(each):.3f} ms" for runtime, each in times.items())
        yield report(
            f"{name}, {'×'.join(map(str, next(iter(feeds.values())).shape))}",
            f"speed-up over {rival}",
            f"{ratio:.2f}×",
            f"{target}×",
            ratio >= target,
            ours <= max(LEAST_ERROR, ERROR_RATIO * theirs) < np.inf,
            f"{timings}; error {ours:.1e}, eager's {theirs:.1e}",
        )


def bert(setting: Setting) -> Iterator[bool]:
    cases = [(tokens([128]), 1.25), (tokens([128] * 32), 1.1), (tokens([512] * 8), 1.1)]
    return compare(setting, "BERT-base", random_models.bert(setting.tiny), cases)


def classifier(setting: Setting) -> Iterator[bool]:
    lengths = np.random.default_rng(0).permutation(np.linspace(16, 512, 32).round().astype(int)).tolist()
    network = random_models.bert(setting.tiny, classifies=True)
    return compare(setting, "BERT-base classifier, lengths 16 to 512", network, [(tokens(lengths), 1.7)])


def vit(setting: Setting) -> Iterator[bool]:
    return compare(setting, "ViT-B/16", random_models.vit(setting.tiny), [(samples.pictures(32, None), 1.1)])


def resnet(setting: Setting) -> Iterator[bool]:
    cases = [(samples.pictures(1, None), 1.25), (samples.pictures(32, None), 1.1)]
    return compare(setting, "ResNet-50", random_models.resnet(setting.tiny), cases)


def unet(setting: Setting) -> Iterator[bool]:
    name = "Stable Diffusion 1.5 UNet"
    if find_spec("diffusers") is None:
        report(name, "speed-up over eager", "skipped", "1.5×", None, True, "diffusers is not installed")
        return
    network = random_models.unet(setting.tiny)
    yield from compare(setting, name, network, [(network.sample, 1.5)], rival="eager")


def memory_in_use(setting: Setting, session: frit.InferenceSession) -> int:
    """On a GPU, with what the driver and the libraries hold."""
    if setting.tiny:
        return sum(session.memory_used().values())
    free, total = torch.cuda.mem_get_info()
    return int(total - free)


def lengths(setting: Setting) -> Iterator[bool]:
    network = random_models.bert(setting.tiny)
    with network.exported() as path:
        session = frit.InferenceSession(path, setting.options(), [setting.device])
    longest = with_binding(setting, frit, session, tokens([512]))
    for _ in range(WARM_UP_RUNS):
        longest({})
    warm = time_turn(longest, {}, 5 * setting.seconds)

    times, used, kept = [], [], []
    width = network.module.model.config.hidden_size
    for index, length in enumerate(np.random.default_rng(0).integers(8, 513, REQUESTS).tolist()):
        feeds = tokens([length])
        binding = bind(setting, frit, session, feeds)
        output = frit.OrtValue.ortvalue_from_numpy(np.full((1, length, width), np.nan, np.float32), setting.device)
        binding.bind_ortvalue_output("output", output)
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - start)
        used.append(memory_in_use(setting, session))
        if index % 100 == 0:
            kept.append((feeds, output.numpy()))

    # Only now, as PyTorch's own memory would count as growth.
    error = max(relative_error(output, exact_output(setting, network, feeds)) for feeds, output in kept)
    correct = error <= ERROR_RATIO * LEAST_ERROR
    case, p99 = f"BERT-base, {REQUESTS} requests of 8 to 512 tokens", quantiles(times, n=100)[-1]
    detail = (
        f"warm {1000 * warm:.3f} ms, median {1000 * median(times):.3f} ms, p99 {1000 * p99:.3f} ms; error {error:.1e}"
    )
    yield report(
        case, "p99 over a warm run of 512", f"{p99 / warm:.2f}×", "at most 2×", p99 <= 2 * warm, correct, detail
    )
    first, second = (max(half) >> 20 for half in (used[: REQUESTS // 2], used[REQUESTS // 2 :]))
    yield report(
        case,
        "growth of memory in the second half",
        f"{second - first} MiB",
        f"at most {MOST_GROWTH_MIB} MiB",
        second - first <= MOST_GROWTH_MIB,
        correct,
        f"{used[0] >> 20} MiB at first, {second} MiB at last",
    )


def threads(setting: Setting) -> Iterator[bool]:
    """In float32 on the CPU, as a machine with a GPU tends to have many cores."""
    network, processors = random_models.bert(setting.tiny), len(os.sched_getaffinity(0))
    with network.exported() as path:
        runs = {count: load_frit(path, count) for count in (1, 2, 4, 8, 16) if count <= processors}
    for batch in (1, 8):
        feeds = tokens([128] * batch)
        exact = exact_output(setting, network, feeds)
        times = {count: time_turn(run, feeds, 10 * setting.seconds) for count, run in runs.items()}
        error = max(relative_error(run(feeds)[0], exact) for run in runs.values())
        timings = ", ".join(f"{count}: {1000 * each:.1f} ms ({times[1] / each:.1f}×)" for count, each in times.items())
        yield report(
            f"BERT-base on the CPU, {batch}×128",
            f"speed-up of {max(times)} threads over one",
            f"{times[1] / times[max(times)]:.2f}×",
            "",
            None,
            error <= 1e-4,
            f"{timings}; error {error:.1e}",
        )
