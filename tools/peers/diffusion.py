"""Times Stable Diffusion 1.5's UNet and VAE decoder at full size, with random weights, for a picture of 512 by 512.

Each runtime has a process of its own, so that the peak memory is its own. They take turns, one run at a time.
"""

import argparse
import multiprocessing
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from benchmark import describe_setting, print_row, time_rounds, wait_until_idle
from common import Array, Feeds
from convolutional import CONTEXT_WIDTH
from models import BATCH, Model
from runtimes import RUNTIMES, Run, largest_error

IMAGE = {0: "batch", 2: "height", 3: "width"}
SIDE = 64  # Of the latents.
TRACED_SIDE = 16  # An export runs the network once.
TARGET = 1.3


def noisy_latents(batch: int, side: int | None) -> Feeds:
    random, side = np.random.default_rng(0), side or SIDE
    return {
        "sample": random.standard_normal((batch, 4, side, side), np.float32),
        "timestep": np.full(batch, 500, np.float32),
        "encoder_hidden_states": random.standard_normal((batch, 77, CONTEXT_WIDTH), np.float32),
    }


def clean_latents(batch: int, side: int | None) -> Feeds:
    return {"z": noisy_latents(batch, side)["sample"]}


def make_unet(folder: Path) -> None:
    import random_models

    folder.mkdir()
    axes = {"sample": IMAGE, "timestep": BATCH, "encoder_hidden_states": BATCH}
    replace(random_models.unet(tiny=False), sample=noisy_latents(2, TRACED_SIDE), axes=axes).save(folder / "model.onnx")


def make_vae_decoder(path: Path) -> None:
    import diffusers
    import torch
    from random_models import Network, vary_vectors

    torch.manual_seed(0)
    vae = diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    decoder = torch.nn.Sequential(vae.post_quant_conv, vae.decoder)
    Network(vary_vectors(decoder), clean_latents(2, TRACED_SIDE // 2), {"z": IMAGE}).save(path)


# With their batch sizes. A guided step runs with the prompt and without it.
CASES = {
    "unet": (Model("sd15-unet", make_unet, noisy_latents, 32, member=("sd15-unet", "model.onnx")), 2),
    "vae": (Model("sd15-vae-decoder", make_vae_decoder, clean_latents, 1), 1),
}


@cache
def loaded(runtime: str, path: Path, threads: int) -> Run:
    return RUNTIMES[runtime](path, threads)


def run_once(runtime: str, path: Path, threads: int, feeds: Feeds) -> tuple[float, list[Array]]:
    run = loaded(runtime, path, threads)
    start = time.perf_counter()
    outputs = run(feeds)
    seconds = time.perf_counter() - start
    wait_until_idle()
    return seconds, outputs


def peak_gigabytes() -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e9


def compare(model: Model, feeds: Feeds, arguments: argparse.Namespace) -> bool:
    """Prints a row for each runtime, and returns whether the outputs agree and the targets are met."""
    names = ["frit", *arguments.peers]
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}

        def run(name: str) -> tuple[float, list[Array]]:
            return workers[name].submit(run_once, name, model.path(), arguments.threads, feeds).result()

        outputs = {name: run(name)[1] for name in names}
        times = time_rounds({name: partial(lambda name: run(name)[0], name) for name in names}, arguments.rounds)
        peaks = {name: workers[name].submit(peak_gigabytes).result() for name in names}

    print_row([model.name, "frit", f"{median(times['frit']):.2f}", f"{peaks['frit']:.2f}", "", "", ""])
    passed = True
    for peer in arguments.peers:
        ratios = [theirs / ours for theirs, ours in zip(times[peer], times["frit"], strict=True)]
        error = largest_error(outputs["frit"], outputs[peer])
        met = median(ratios) >= TARGET and peaks["frit"] <= peaks[peer] and error <= model.tolerance
        speed_up = f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
        figures = [f"{median(times[peer]):.2f}", f"{peaks[peer]:.2f}", speed_up, f"{error:.0e}"]
        print_row(["", peer, *figures, "met" if met else "MISSED"])
        passed &= met
    return passed


def main() -> int:
    peers = [name for name in RUNTIMES if name != "frit"]
    parser = argparse.ArgumentParser(prog="./dev bench diffusion", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="after one run that is not timed")
    parser.set_defaults(precision="fp32")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    cases = [CASES[name] for name in arguments.only]
    for model, _ in cases:
        model.path()
    print(f"{describe_setting(arguments)}\nThe target is a speed-up of {TARGET}, with no more memory.\n")
    print_row(["Model", "Runtime", "Seconds", "Peak memory, GB", "Frit's speed-up", "Error", "Target"])
    print_row(["---", "---", *["---:"] * 4, "---"])
    passed = [compare(model, model.feeds(batch, None), arguments) for model, batch in cases]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
