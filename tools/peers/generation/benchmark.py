"""Times SmolLM2-135M against onnxruntime-genai and llama.cpp, and holds each result to its target."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import samples

from .benchmark_models import SMOL, model_path

Tokens = list[int]
# Makes a call in a runtime's process: see benchmark_runtimes.py.
Ask = Callable[..., Any]
# Takes one round's measurement. Each runtime gets the same numbers, and each round others.
Measure = Callable[[random.Random], float]

DECODED_TOKENS = 48
MESSAGE_TOKENS, REPLY_TOKENS = 128, 64
REQUEST_PROMPTS = [40, 16, 72, 32, 56, 24, 64, 48]
REQUEST_REPLIES = [64, 112, 88, 120, 72, 96, 104, 80]


@dataclass(frozen=True)
class Entrant:
    label: str
    runtime: str
    model: str
    options: dict[str, Any] = field(default_factory=dict)


def llama_cpp(model: str, **options: Any) -> list[Entrant]:
    """Which attention is faster depends on the row and the processor, so both run."""
    labels = {True: "llama.cpp", False: "llama.cpp without flash attention"}
    return [Entrant(label, "llama.cpp", model, options | {"flash": flash}) for flash, label in labels.items()]


@contextmanager
def started(entrant: Entrant, threads: int, context: int) -> Iterator[Ask]:
    options = {"path": str(model_path(entrant.model)), "threads": threads, "context": context} | entrant.options
    command = [sys.executable, "-P", Path(__file__).with_name("benchmark_runtimes.py"), entrant.runtime]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*map(str, command), json.dumps(options)], stdin=pipe, stdout=pipe, stderr=log, text=True
        ) as worker,
    ):

        def ask(*call: Any) -> Any:
            assert worker.stdin and worker.stdout
            print(json.dumps(call), file=worker.stdin, flush=True)
            if answer := worker.stdout.readline():
                return json.loads(answer)
            log.seek(0)
            raise RuntimeError(f"{entrant.label} failed:\n{log.read()[-2000:]}")

        # This warms it up too.
        tokenizer = samples.tokenizer(SMOL)
        text = tokenizer.decode(ask("generate", tokenizer.encode("Monday, Tuesday, Wednesday,").ids, 3)["tokens"])
        if text != " Thursday, Friday":
            raise RuntimeError(f"{entrant.label} follows Monday, Tuesday and Wednesday with {text!r}")
        yield ask


def new_text(rng: random.Random, length: int) -> Tokens:
    """Sentences in any order, after a random token, so that no cache holds even its start."""
    tokenizer = samples.tokenizer(SMOL)
    tokens: Tokens = tokenizer.encode(" ".join(rng.choices(samples.SENTENCES, k=length // 2))).ids
    return [rng.randrange(100, tokenizer.get_vocab_size()), *tokens[: length - 1]]


def prompt_rate(length: int, ask: Ask) -> Measure:
    return lambda rng: length / float(ask("generate", new_text(rng, length), 1)["seconds"][0])


def decoding_rate(context: int, ask: Ask) -> Measure:
    """The prompt is not timed, so it may as well stay in the cache."""
    prompt = new_text(random.Random("context"), context)

    def measure(rng: random.Random) -> float:
        seconds: list[float] = ask("generate", prompt[:-8] + new_text(rng, 8), DECODED_TOKENS + 1)["seconds"]
        return DECODED_TOKENS / (seconds[-1] - seconds[0])

    return measure


def fifth_turn_ms(ask: Ask) -> Measure:
    """Each round asks something else after the same four turns."""
    history: Tokens = []
    for turn in range(4):
        history += new_text(random.Random(f"turn {turn}"), MESSAGE_TOKENS)
        history += ask("generate", history, REPLY_TOKENS)["tokens"]
    return lambda rng: 1000 * float(ask("generate", history + new_text(rng, MESSAGE_TOKENS), 1)["seconds"][0])


def concurrent_rate(ask: Ask) -> Measure:
    """New tokens over all the time, that of the prompts too."""

    def measure(rng: random.Random) -> float:
        prompts = [new_text(rng, length) for length in REQUEST_PROMPTS]
        return sum(REQUEST_REPLIES) / float(ask("generate_together", prompts, REQUEST_REPLIES))

    return measure


FRIT = Entrant("Frit", "frit", "genai-int4")
FRIT_SERIAL = Entrant("Frit, one after another", "frit", "genai-int4", {"serial": True})
GENAI = Entrant("genai", "genai", "genai-int4")


@dataclass(frozen=True)
class Row:
    title: str
    prepare: Callable[[Ask], Measure]
    context: int  # The longest sequence.
    target: float  # Times as good as the better peer.
    ours: tuple[Entrant, ...] = (FRIT,)
    peers: tuple[Entrant, ...] = (GENAI, *llama_cpp("q4_0.gguf"))
    less_is_better: bool = False
    serial_target: float | None = None
    compares_memory: bool = False


ROWS = {
    "prompt": Row("4-bit prompt of 512, tokens/s", partial(prompt_rate, 512), 513, 1.8),
    "decode": Row("4-bit decoding at 128, tokens/s", partial(decoding_rate, 128), 192, 1.25),
    "decode-long": Row("4-bit decoding at 1,500, tokens/s", partial(decoding_rate, 1500), 1564, 1.8),
    "decode-16": Row(
        "16-bit decoding at 128, tokens/s",
        partial(decoding_rate, 128),
        192,
        1.1,
        ours=(
            Entrant("Frit, genai's export", "frit", "genai-fp16"),
            Entrant("Frit, Optimum's", "frit", "optimum-fp16"),
        ),
        peers=tuple(llama_cpp("f16.gguf")),
        compares_memory=True,
    ),
    "conversation": Row("First token of the fifth turn, ms", fifth_turn_ms, 900, 1.5, less_is_better=True),
    "concurrent": Row(
        "8 requests of unequal length, tokens/s",
        concurrent_rate,
        200,
        1.5,
        peers=(GENAI, *llama_cpp("q4_0.gguf", sequences=len(REQUEST_PROMPTS))),
        serial_target=2.3,
    ),
}


def judge(ours: dict[str, float], others: dict[str, float], target: float, less_is_better: bool) -> bool:
    """Prints how each of ours compares with the best of the others."""
    best = (min if less_is_better else max)(others, key=others.__getitem__)
    ratios = {label: others[best] / x if less_is_better else x / others[best] for label, x in ours.items()}
    print("  " + "; ".join(f"{label} {value:.0f}" for label, value in (ours | others).items()))
    for label, ratio in ratios.items():
        verdict = "MET" if ratio >= target else "MISSED"
        print(f"  {verdict}: {label} is {ratio:.2f} times as good as {best}; the target is {target}")
    return min(ratios.values()) >= target


def run_row(row: Row, threads: int, rounds: int) -> bool:
    """The runtimes take turns in each round, so that a busy spell of the machine slows them all."""
    entrants = [*row.ours, *row.peers, *([FRIT_SERIAL] if row.serial_target else [])]
    results: dict[str, list[float]] = {entrant.label: [] for entrant in entrants}
    with ExitStack() as stack:
        asks = {entrant.label: stack.enter_context(started(entrant, threads, row.context)) for entrant in entrants}
        measures = {label: row.prepare(ask) for label, ask in asks.items()}
        for index in range(rounds):
            for label, measure in measures.items():
                time.sleep(0.1)  # Until the last runtime's threads stop spinning.
                results[label].append(measure(random.Random(index)))
        peaks = {label: ask("peak_mib") for label, ask in asks.items()}
    medians = {label: statistics.median(values) for label, values in results.items()}

    def of(entrants: tuple[Entrant, ...], values: dict[str, float]) -> dict[str, float]:
        return {entrant.label: values[entrant.label] for entrant in entrants}

    print(row.title)
    met = judge(of(row.ours, medians), of(row.peers, medians), row.target, row.less_is_better)
    if row.serial_target:
        met &= judge(of(row.ours, medians), of((FRIT_SERIAL,), medians), row.serial_target, less_is_better=False)
    if row.compares_memory:
        print("Its peak of resident memory, MiB")
        met &= judge(of(row.ours, peaks), of(row.peers, peaks), 1, less_is_better=True)
    sys.stdout.flush()
    return met
