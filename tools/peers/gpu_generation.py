"""The GPU benchmarks of decoders. Each yields, for every row that it prints, whether that passed."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import random_models
import torch
import transformers
from benchmark import time_turn
from common import Array
from gpu_frit import Generate, open_session, tokens_per_second, watch_counters, with_generator
from gpu_networks import synchronize
from gpu_setting import Setting, report
from models import MODELS
from random_models import Network, tokens
from samples import SENTENCES

PROMPT_TOKENS = NEW_TOKENS = 128
# In standard deviations of the logits. Rounding may settle a near tie either way, after which two loops differ.
MOST_SHORTFALL = 0.05


def prompt_of(setting: Setting) -> Array:
    return tokens([setting.size(PROMPT_TOKENS)])["input_ids"]


def with_frit(setting: Setting, network: Network) -> Generate:
    with network.exported() as path:
        return with_generator(setting, path, prompt_of(setting))


def with_static_cache(setting: Setting, network: Network) -> Generate:
    """One compiled graph for each token, without the overhead of transformers' own loop."""
    model = setting.place(network.module.model)
    given, total = setting.size(PROMPT_TOKENS), setting.size(PROMPT_TOKENS + NEW_TOKENS)
    cache = transformers.StaticCache(config=model.config, max_cache_len=total)
    # Newer caches count their own positions.
    takes_positions = "cache_position" in inspect.signature(model.forward).parameters

    def step(ids: Any, positions: Any) -> Any:
        where = {"position_ids": positions[None]} | ({"cache_position": positions} if takes_positions else {})
        return model(ids, past_key_values=cache, use_cache=True, **where).logits[:, -1:].argmax(-1)

    compiled, prompt = setting.compile(step), torch.from_numpy(prompt_of(setting)).to(setting.device)
    places = torch.arange(total, device=setting.device)

    def generate(count: int) -> list[int]:
        with torch.no_grad():
            cache.reset()
            token = step(prompt, places[:given])
            sequence = [*prompt[0].tolist(), token.item()]
            for place in range(given, given + count - 1):
                # The next replay overwrites its own output.
                token = compiled(token.clone(), places[place : place + 1].clone())
                sequence.append(token.item())
        return sequence

    return generate


def shortfall(setting: Setting, network: Network, sequence: list[int]) -> float:
    """How far, at worst, a chosen token is below the likeliest one in float32."""
    if len(sequence) != setting.size(PROMPT_TOKENS + NEW_TOKENS):
        return np.inf
    setting.configure_torch(exact=True)
    given = setting.size(PROMPT_TOKENS)
    ids = torch.tensor([sequence], device=setting.device)
    with torch.no_grad():
        logits = setting.place(network.module.model, exact=True)(ids).logits[0, given - 1 : -1]
    chosen = logits.gather(1, ids[0, given:, None])[:, 0]
    return float(((logits.amax(1) - chosen) / logits.std(1)).max())


def gpt2(setting: Setting) -> Iterator[bool]:
    network, target = random_models.gpt2(setting.tiny), 1.2
    new, counts = setting.size(NEW_TOKENS), watch_counters(setting)
    loops = with_frit(setting, network), with_static_cache(setting, network)
    ours, theirs = (tokens_per_second(setting, loop, new) for loop in loops)
    own_error, other_error = (shortfall(setting, network, loop(new)) for loop in loops)
    yield report(
        f"GPT-2, {new} tokens after {setting.size(PROMPT_TOKENS)}",
        "speed-up over torch.compile",
        f"{ours / theirs:.2f}×",
        f"{target}×",
        ours >= target * theirs,
        own_error <= MOST_SHORTFALL and other_error <= MOST_SHORTFALL,
        f"Frit {ours:.0f} tokens/s, torch.compile {theirs:.0f}; shortfall {own_error:.3f}, its {other_error:.3f}",
        counts(),
    )


def bandwidth(setting: Setting) -> tuple[float, str]:
    """In bytes per second, and where the figure is from."""
    card = None if setting.tiny else torch.cuda.get_device_properties()
    if card is not None and hasattr(card, "memory_clock_rate"):
        return 2 * 1000 * card.memory_clock_rate * card.memory_bus_width / 8, "the card's rating"
    source = torch.rand(1 << (20 if setting.tiny else 29), device=setting.device)
    target = torch.empty_like(source)

    def copy(_: object) -> list[Any]:
        target.copy_(source)
        synchronize(setting)
        return []

    return 2 * source.nbytes / time_turn(copy, {}, setting.seconds), "a large copy"


def llama(setting: Setting) -> Iterator[bool]:
    network, target = random_models.llama(setting.tiny), 0.6
    new, counts = setting.size(NEW_TOKENS), watch_counters(setting)
    generate = with_frit(setting, network)
    rate, error = tokens_per_second(setting, generate, new), shortfall(setting, network, generate(new))
    # The embedding is the output layer too, so a step reads every weight once.
    weights = sum(parameter.numel() for parameter in network.module.parameters())
    cached = sum(array[0, :, 0].size for name, array in network.sample.items() if name.startswith("past"))
    step_bytes = np.dtype(np.float16).itemsize * (weights + cached * (setting.size(PROMPT_TOKENS) + new / 2))
    most, source = bandwidth(setting)
    share = rate * step_bytes / most
    yield report(
        f"Llama of {weights / 1e9:.2f}B, {new} tokens after {setting.size(PROMPT_TOKENS)}",
        "share of the memory bandwidth",
        f"{share:.0%}",
        f"{target:.0%}",
        share >= target,
        error <= MOST_SHORTFALL,
        f"{rate:.0f} tokens/s of {step_bytes / 1e9:.2f} GB; {most / 1e9:.0f} GB/s by {source}; shortfall {error:.3f}",
        counts(),
    )


def left_padding(setting: Setting) -> Iterator[bool]:
    """Whether the published GPT-2 in fp16 keeps fp32's likeliest tokens at least as often in Frit as in PyTorch."""
    published = MODELS["gpt2-torchscript"]
    on_the_right = published.feeds(len(SENTENCES), None)
    shifts = (on_the_right["attention_mask"] == 0).sum(1)
    feeds = {name: np.stack(list(map(np.roll, rows, shifts))) for name, rows in on_the_right.items()}
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2").eval()
    tensors = {name: torch.from_numpy(array).to(setting.device) for name, array in feeds.items()}
    with torch.no_grad():
        exact, half = (
            setting.place(model, exact)(**tensors).logits.argmax(-1).cpu().numpy() for exact in (True, False)
        )
    session = open_session(setting, published.path())
    own = session.run(None, feeds)[0].argmax(-1)
    ours, theirs = (float(np.mean((each == exact)[feeds["attention_mask"] == 1])) for each in (own, half))
    case, met = "GPT-2 with its own weights, padded on the left", ours >= theirs
    yield report(
        case, "tokens that agree with fp32", f"{ours:.1%}", f"{theirs:.1%}", met, met, "the target is eager's", {}
    )
