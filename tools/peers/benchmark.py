"""Times Frit, ONNX Runtime and OpenVINO in alternation on the same threads, and prints a Markdown table.

A speed-up is the median over the rounds of the peer's time divided by Frit's, followed by the lowest and highest round.
The share of the peak is the time of the file's multiplications at the processor's peak rate, divided by Frit's.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median

import onnx
from chart import SpeedUps, draw
from common import Feeds
from limit import multiplications, peak_rate
from models import MODELS, Model
from onnx import helper
from runtimes import RUNTIMES, Run, cosine, largest_error

DEFAULT_CASES = ["minilm:1x128", "bert-base-dynamo:1x128"]
# Of one less the cosine. Quantising itself moves MiniLM's by 2e-2.
COARSE_TOLERANCE = {"bf16": 1e-3, "fp32": 1e-2}


def wait_until_idle() -> None:
    """Workers spin for a while after a run, and would take processors from the next runtime."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return
    print("warning: a runtime keeps a processor busy while idle", file=sys.stderr)


def time_turn(run: Run, feeds: Feeds, seconds: float) -> float:
    wait_until_idle()
    run(feeds)  # Wakes the workers and refills the caches.
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    return median(times)


def time_limit(count: int, threads: int, seconds: float) -> float:
    wait_until_idle()
    return count / peak_rate(threads, seconds)


def time_rounds(turns: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    names = list(turns)
    times: dict[str, list[float]] = {name: [] for name in names}
    for first in range(rounds):
        for turn in range(len(names)):
            name = names[(first + turn) % len(names)]
            times[name].append(turns[name]())
    return times


def load_bindings(names: list[str], feeds: Feeds, threads: int) -> dict[str, Run]:
    """Each runtime on a model that only measures its input, which leaves the cost of calling it from Python."""
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
    inputs = [helper.make_tensor_value_info(name, types[name], array.shape) for name, array in feeds.items()]
    node, size = helper.make_node("Size", [inputs[0].name], ["size"]), helper.make_empty_tensor_value_info("size")
    graph = helper.make_graph([node], "nothing", inputs, [size])
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), file.name)
        return {f"{name} binding": RUNTIMES[name](Path(file.name), threads) for name in names}


def disagreement(model: Model, runs: dict[str, Run], feeds: Feeds, precision: str) -> tuple[float, float]:
    """Frit's largest error against a peer, and what is allowed."""
    outputs = runs["frit"](feeds)
    expected = [run(feeds) for name, run in runs.items() if name != "frit"]
    if precision != "fp32" or model.is_coarse:
        return max(1 - cosine(outputs[0], each[0]) for each in expected), COARSE_TOLERANCE[precision]
    return max(largest_error(outputs, each) for each in expected), model.tolerance


def benchmark(model: Model, feeds: Feeds, arguments: argparse.Namespace, speed_ups: SpeedUps) -> bool:
    """Prints one row of the table, adds it to `speed_ups`, and returns whether the outputs agree."""
    threads, seconds = arguments.threads, arguments.seconds
    # The peak is that of float32.
    count = multiplications(model.path(), feeds) if arguments.precision == "fp32" and not model.is_coarse else 0
    runs = {name: RUNTIMES[name](model.path(), threads, arguments.precision) for name in ["frit", *arguments.peers]}
    error, tolerance = disagreement(model, runs, feeds, arguments.precision)
    bindings = load_bindings(list(runs), feeds, threads) if arguments.less_binding else {}
    turns = {name: partial(time_turn, run, feeds, seconds) for name, run in (runs | bindings).items()}
    if count:
        turns["limit"] = partial(time_limit, count, threads, seconds)
    times = time_rounds(turns, arguments.rounds)
    for name, binding in zip(runs, bindings, strict=False):
        times[name] = [whole - call for whole, call in zip(times[name], times[binding], strict=True)]

    def over_frit(name: str) -> list[float]:
        return [theirs / ours for theirs, ours in zip(times[name], times["frit"], strict=True)]

    shape = "×".join(map(str, next(iter(feeds.values())).shape))
    cells = [model.name, shape, milliseconds(times["frit"]), f"{median(over_frit('limit')):.0%}" if count else ""]
    speed_ups[f"{model.name} {shape}"] = {peer: over_frit(peer) for peer in arguments.peers}
    for peer in arguments.peers:
        ratios = over_frit(peer)
        cells += [milliseconds(times[peer]), f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"]
    print_row([*cells, f"{error:.0e}" + ("" if error <= tolerance else " DISAGREE")])
    return error <= tolerance


def milliseconds(times: list[float]) -> str:
    return f"{1000 * median(times):.{2 if median(times) >= 1e-3 else 4}f}"


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def describe_setting(arguments: argparse.Namespace) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{peer} {version(peer)}" for peer in arguments.peers)
    machine = processor[1] if processor else platform.machine()
    return f"{machine}, {arguments.threads} threads, {arguments.precision}; {versions}"


def print_heading(arguments: argparse.Namespace) -> None:
    peak = 2 * peak_rate(arguments.threads, arguments.seconds) / 1e9
    print(f"{describe_setting(arguments)}; a peak of {peak:.0f} GFLOP/s\n")
    timings = ["Frit, ms", "Of the peak", *(title for peer in arguments.peers for title in (f"{peer}, ms", "Speed-up"))]
    print_row(["Model", "Input", *timings, "Error"])
    print_row(["---", "---", *["---:"] * (len(timings) + 1)])


def parse_case(text: str) -> tuple[Model, int, int | None]:
    match = re.fullmatch(r"([^:]+)(?::([1-9]\d*)(?:x([1-9]\d*))?)?", text)
    if not match or match[1] not in MODELS:
        raise argparse.ArgumentTypeError(f"expected MODEL[:BATCH[xLENGTH]] with one of {', '.join(MODELS)}")
    return MODELS[match[1]], int(match[2] or 1), int(match[3]) if match[3] else None


def main() -> int:
    peers = [name for name in RUNTIMES if name != "frit"]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        type=parse_case,
        default=[parse_case(case) for case in DEFAULT_CASES],
        metavar="MODEL[:BATCH[xLENGTH]]",
        help=f"without a length, sentences are padded to the longest; the models are {', '.join(MODELS)}",
    )
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32", help="of Frit and OpenVINO")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.4, help="of each runtime's turn in a round")
    parser.add_argument("--less-binding", action="store_true", help="subtract the cost of the call from Python")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups too")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    for model, _, _ in arguments.cases:
        model.path()  # Exporters print, and would break up the table.
    print_heading(arguments)
    speed_ups: SpeedUps = {}
    agreed = [
        benchmark(model, model.feeds(batch, length), arguments, speed_ups) for model, batch, length in arguments.cases
    ]
    if arguments.chart:
        draw(speed_ups, describe_setting(arguments), arguments.chart)
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
