"""Holds requests that share a generator to the tokens that each gives alone."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import frit
import samples

REQUESTS, THREADS = 200, 16
# Too little for all the threads' requests at once.
CACHE_BYTES = 48 << 20


class Request(NamedTuple):
    prompt: list[int]
    settings: dict[str, Any]
    steps: int | None  # After these its caller cancels it.

    def run(self, generator: frit.Generator) -> list[list[int]]:
        seen = count(1)
        return generator.run(
            {"input_ids": [self.prompt]}, lambda _: next(seen) != self.steps, **self.settings
        ).sequences


def make_request(seed: int, tokenizer: Any) -> Request:
    """Half of them open with the same text."""
    draw = random.Random(seed)
    opening = samples.SENTENCES[:3] if draw.random() < 0.5 else []
    text = " ".join([*opening, *draw.sample(samples.SENTENCES, draw.randint(1, 3))])
    search: dict[str, Any] = draw.choice([{}, {}, {"do_sample": True, "seed": seed}, {"num_beams": 2}])
    settings = {"max_new_tokens": draw.randint(1, 16), "do_sample": False} | search
    return Request(tokenizer.encode(text).ids[:-1], settings, draw.randint(1, 6) if draw.random() < 0.2 else None)


def check_concurrency(folder: Path) -> Iterator[tuple[bool, str]]:
    alone = frit.Generator(folder)
    requests = [make_request(seed, alone.tokenizer) for seed in range(REQUESTS)]
    expected = [request.run(alone) for request in requests]
    shared = frit.Generator(folder, frit.SessionOptions(kv_cache_limit=CACHE_BYTES))
    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(lambda request: request.run(shared), requests))
    equal = sum(result == tokens for result, tokens in zip(results, expected, strict=True))
    yield (
        equal == REQUESTS,
        f"{equal} of {REQUESTS} requests from {THREADS} threads give the tokens that they give alone",
    )
