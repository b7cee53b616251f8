"""Frit's side of the GPU benchmarks, which needs no PyTorch."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import frit
import numpy as np
import onnx.parser
from benchmark import time_turn
from common import Array, Feeds
from gpu_setting import WARM_UP_RUNS, Setting, report
from runtimes import load_frit

# Against float32, Frit may be off by this many times PyTorch's own error in the same precision, or by the least error.
ERROR_RATIO, LEAST_ERROR = 3, 3e-3
MOST_GROWTH_MIB = 32

# Gives outputs that stay on the device.
Run = Callable[[Feeds], list[Any]]
# Gives the prompt and so many more tokens.
Generate = Callable[[int], list[int]]
# Gives a model's first output in float32, by other means than those that are timed.
Exact = Callable[[Feeds], Array]


def open_probe(setting: Setting) -> frit.InferenceSession:
    """Any session tells of its provider's device, and of the counters that all sessions share."""
    nothing = '<ir_version: 10, opset_import: ["": 21]> g (float x) => (float y) { y = Identity(x) }'
    return frit.InferenceSession(onnx.parser.parse_model(nothing).SerializeToString(), providers=[setting.provider])


def watch_counters(setting: Setting) -> Callable[[], dict[str, int]]:
    """Gives a function for what has been added to the provider's counters since."""
    probe = open_probe(setting)
    before = probe.explain()["counters"]
    return lambda: {name: count - before[name] for name, count in probe.explain()["counters"].items()}


def relative_error(output: Array, exact: Array) -> float:
    """Infinite if the output has the wrong shape, or a NaN."""
    got = output.astype(np.float64)
    comparable = got.shape == exact.shape and np.isfinite(got).all()
    return float(np.linalg.norm(got - exact) / np.linalg.norm(exact)) if comparable else np.inf


def open_session(setting: Setting, model: Path | bytes) -> frit.InferenceSession:
    return frit.InferenceSession(model, setting.options(), [setting.provider])


def bind(setting: Setting, runtime: Any, session: Any, feeds: Feeds) -> Any:
    """For Frit and ONNX Runtime alike."""
    binding = session.io_binding()
    for port in session.get_outputs():
        binding.bind_output(port.name, setting.provider)
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, runtime.OrtValue.ortvalue_from_numpy(array, setting.provider))
    return binding


def with_binding(setting: Setting, runtime: Any, session: Any, feeds: Feeds) -> Run:
    """Every run writes to the same buffers, as PyTorch's graphs do."""
    binding = bind(setting, runtime, session, feeds)
    session.run_with_iobinding(binding)
    outputs = binding.get_outputs()
    for port, output in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(port.name, output)

    def run(_: Feeds) -> list[Any]:
        session.run_with_iobinding(binding)
        return list(outputs)

    return run


def time_warm(setting: Setting, run: Run) -> float:
    for _ in range(WARM_UP_RUNS):
        run({})
    return time_turn(run, {}, 5 * setting.seconds)


def with_generator(setting: Setting, path: Path, prompt: Array) -> Generate:
    generator = frit.Generator(path, setting.options(), [setting.provider])
    return lambda count: generator.run({"input_ids": prompt}, max_new_tokens=count, eos_token_id=None).sequences[0]


def tokens_per_second(setting: Setting, generate: Generate, new_tokens: int) -> float:
    """Of the steps after the prompt's."""

    def seconds(count: int) -> float:
        start = time.perf_counter()
        generate(count)
        return time.perf_counter() - start

    for count in (new_tokens, 1) * min(setting.rounds, WARM_UP_RUNS):
        generate(count)
    return (new_tokens - 1) / median(seconds(new_tokens) - seconds(1) for _ in range(setting.rounds))


def serve_lengths(
    setting: Setting, name: str, path: Path, feeds_of: Callable[[int], Feeds], exact: Exact, in_use: Callable[[], int]
) -> Iterator[bool]:
    """Requests of random length. `in_use` gives the bytes that are taken on the device."""
    session, counts = open_session(setting, path), watch_counters(setting)
    requests, longest = 8 if setting.tiny else 1000, setting.size(512)
    run = with_binding(setting, frit, session, feeds_of(longest))
    warm, width = time_warm(setting, run), run({})[0].shape()[-1]

    times, used, kept = [], [], []
    for index, length in enumerate(np.random.default_rng(0).integers(8, longest + 1, requests).tolist()):
        feeds = feeds_of(length)
        binding = bind(setting, frit, session, feeds)
        unwritten = np.full((1, length, width), np.nan, np.float32)
        output = frit.OrtValue.ortvalue_from_numpy(unwritten, setting.provider)
        binding.bind_ortvalue_output(session.get_outputs()[0].name, output)
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - start)
        used.append(in_use())
        if index % 100 == 0:
            kept.append((feeds, output.numpy()))

    # Only now, as the reference's own memory would count as growth.
    error = max(relative_error(output, exact(feeds)) for feeds, output in kept)
    correct = error <= ERROR_RATIO * LEAST_ERROR
    case, p99 = f"{name}, {requests} requests of 8 to {longest} tokens", quantiles(times, n=100)[-1]
    timings = f"warm {1000 * warm:.3f} ms, median {1000 * median(times):.3f} ms, p99 {1000 * p99:.3f} ms"
    yield report(
        case,
        f"p99 over a warm run of {longest}",
        f"{p99 / warm:.2f}×",
        "at most 2×",
        p99 <= 2 * warm,
        correct,
        f"{timings}; error {error:.1e}",
        counts(),
    )
    first, second = (max(half) >> 20 for half in (used[: requests // 2], used[requests // 2 :]))
    yield report(
        case,
        "growth of memory in the second half",
        f"{second - first} MiB",
        f"at most {MOST_GROWTH_MIB} MiB",
        second - first <= MOST_GROWTH_MIB,
        correct,
        f"{used[0] >> 20} MiB at first, {second} MiB at last",
        {},
    )


def scale_threads(setting: Setting, name: str, path: Path, batches: list[Feeds], exact: Exact) -> Iterator[bool]:
    """In float32 on the CPU, as a machine with a GPU tends to have many cores."""
    runs = {count: load_frit(path, count) for count in (1, 2, 4, 8, 16) if count <= len(os.sched_getaffinity(0))}
    for feeds in batches:
        times = {count: time_turn(run, feeds, 10 * setting.seconds) for count, run in runs.items()}
        expected = exact(feeds)
        error = max(relative_error(run(feeds)[0], expected) for run in runs.values())
        timings = ", ".join(f"{count}: {1000 * each:.1f} ms ({times[1] / each:.1f}×)" for count, each in times.items())
        yield report(
            f"{name} on the CPU, {shape_of(feeds)}",
            f"speed-up of {max(times)} threads over one",
            f"{times[1] / times[max(times)]:.2f}×",
            "",
            None,
            error <= 1e-4,
            f"{timings}; error {error:.1e}",
            {},
        )


def shape_of(feeds: Feeds) -> str:
    return "×".join(map(str, next(iter(feeds.values())).shape))
