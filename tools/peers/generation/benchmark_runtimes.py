"""One runtime in a process of its own, which imports no other. It answers a line of JSON with a line of JSON."""

import json
import os
import re
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Tokens = list[int]
OnToken = Callable[[int], None]


class Runtime(ABC):
    """Greedy decoding that never ends early. `context` is the length of the longest sequence."""

    @abstractmethod
    def generate(self, prompt: Tokens, count: int, on_token: OnToken) -> None:
        """Keeps its cache from call to call, and computes only what the prompt does not share with that."""

    @abstractmethod
    def generate_together(self, prompts: list[Tokens], counts: list[int]) -> None: ...


def shared_length(cached: Tokens, prompt: Tokens) -> int:
    """The prompt's last token must run, to give its logits."""
    return len(os.path.commonprefix([cached, prompt[:-1]]))


class Frit(Runtime):
    def __init__(self, path: str, threads: int, context: int, *, serial: bool = False) -> None:
        import frit

        self.generator = frit.Generator(path, frit.SessionOptions(intra_op_num_threads=threads))
        self.serial = serial

    def generate(self, prompt: Tokens, count: int, on_token: OnToken | None = None) -> None:
        watch = (lambda tokens: on_token(tokens[0])) if on_token else None
        inputs = {"input_ids": np.array([prompt])}
        self.generator.run(inputs, watch, max_new_tokens=count, eos_token_id=None, do_sample=False)

    def generate_together(self, prompts: list[Tokens], counts: list[int]) -> None:
        with ThreadPoolExecutor(1 if self.serial else len(prompts)) as callers:
            list(callers.map(self.generate, prompts, counts))


class Genai(Runtime):
    def __init__(self, path: str, threads: int, context: int) -> None:
        import onnxruntime_genai as og

        config = og.Config(path)
        config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
        self.og, self.model, self.context = og, og.Model(config), context
        self.padding = json.loads(Path(path, "genai_config.json").read_text(encoding="utf-8"))["model"]["pad_token_id"]
        self.generator = self.start(1)
        self.cached: Tokens = []

    def start(self, rows: int) -> Any:
        settings = self.og.GeneratorParams(self.model)
        settings.set_search_options(batch_size=rows, min_length=self.context, max_length=self.context + 1)
        return self.og.Generator(self.model, settings)

    def generate(self, prompt: Tokens, count: int, on_token: OnToken) -> None:
        kept = shared_length(self.cached, prompt)
        if self.cached:
            self.generator.rewind_to(kept)
        self.generator.append_tokens(np.array(prompt[kept:], np.int32))
        for _ in range(count):
            self.generator.generate_next_token()
            on_token(int(self.generator.get_next_tokens()[0]))
        self.cached = self.generator.get_sequence(0).tolist()[:-1]

    def generate_together(self, prompts: list[Tokens], counts: list[int]) -> None:
        """On the CPU it has only a fixed batch, which runs until the last row ends."""
        longest = max(map(len, prompts))
        generator = self.start(len(prompts))
        generator.append_tokens(np.array([row + [self.padding] * (longest - len(row)) for row in prompts], np.int32))
        for _ in range(max(counts)):
            generator.generate_next_token()


class LlamaCpp(Runtime):
    """Through the C interface, without the Python class and its copies of the logits."""

    BATCH = 2048

    def __init__(self, path: str, threads: int, context: int, *, flash: bool, sequences: int = 1) -> None:
        import llama_cpp as api

        api.llama_backend_init()
        model = api.llama_model_load_from_file(os.fsencode(path), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_ctx, settings.n_seq_max, settings.n_batch = context * sequences, sequences, self.BATCH
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = api.LLAMA_FLASH_ATTN_TYPE_ENABLED if flash else api.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self.api, self.context = api, api.llama_init_from_model(model, settings)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        self.batch = api.llama_batch_init(self.BATCH, 0, 1)
        self.cached: Tokens = []

    def step(self, sequences: dict[int, tuple[Tokens, int]]) -> Tokens:
        """Runs each sequence's tokens from its position on, and gives each one's next."""
        batch, ends = self.batch, []
        batch.n_tokens = 0
        for sequence, (tokens, start) in sequences.items():
            for row, position in enumerate(range(start, len(tokens)), batch.n_tokens):
                batch.token[row], batch.pos[row] = tokens[position], position
                batch.n_seq_id[row], batch.seq_id[row][0], batch.logits[row] = 1, sequence, position + 1 == len(tokens)
            batch.n_tokens += len(tokens) - start
            ends.append(batch.n_tokens - 1)
        if (code := self.api.llama_decode(self.context, batch)) != 0:
            raise RuntimeError(f"llama_decode gave {code}")
        logits = (self.api.llama_get_logits_ith(self.context, end) for end in ends)
        return [int(np.ctypeslib.as_array(row, (self.vocabulary,)).argmax()) for row in logits]

    def generate(self, prompt: Tokens, count: int, on_token: OnToken) -> None:
        tokens, start = list(prompt), shared_length(self.cached, prompt)
        self.api.llama_memory_seq_rm(self.api.llama_get_memory(self.context), 0, start, -1)
        for _ in range(count):
            tokens += self.step({0: (tokens, start)})
            start = len(tokens) - 1
            on_token(tokens[-1])
        self.cached = tokens[:-1]

    def generate_together(self, prompts: list[Tokens], counts: list[int]) -> None:
        """As its server does: one batch without padding, which each sequence leaves when it ends."""
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), False)
        self.cached = []
        running = {index: (prompt, 0) for index, prompt in enumerate(prompts)}
        for made in range(1, max(counts) + 1):
            chosen = zip(running.items(), self.step(running), strict=True)
            running = {i: ([*tokens, new], len(tokens)) for (i, (tokens, _)), new in chosen if made < counts[i]}


RUNTIMES: dict[str, Callable[..., Runtime]] = {"frit": Frit, "genai": Genai, "llama.cpp": LlamaCpp}


def generate(runtime: Runtime, prompt: Tokens, count: int) -> dict[str, Any]:
    """The new tokens, and the seconds from the call until each."""
    steps: list[tuple[int, float]] = []
    start = time.perf_counter()
    runtime.generate(prompt, count, lambda token: steps.append((token, time.perf_counter() - start)))
    if len(steps) != count:
        raise RuntimeError(f"asked for {count} tokens, and got {len(steps)}")
    return {"tokens": [token for token, _ in steps], "seconds": [seconds for _, seconds in steps]}


def generate_together(runtime: Runtime, prompts: list[Tokens], counts: list[int]) -> float:
    start = time.perf_counter()
    runtime.generate_together(prompts, counts)
    return time.perf_counter() - start


def peak_mib() -> float:
    """Of this program alone: getrusage would count what the parent held when it forked."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text(encoding="utf-8"))[0]) / 1024


def main() -> None:
    runtime = RUNTIMES[sys.argv[1]](**json.loads(sys.argv[2]))
    calls: dict[str, Callable[..., Any]] = {
        "generate": partial(generate, runtime),
        "generate_together": partial(generate_together, runtime),
        "peak_mib": peak_mib,
    }
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(calls[name](*arguments)), flush=True)


if __name__ == "__main__":
    main()
