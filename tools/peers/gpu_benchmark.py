"""Times Frit in fp16 on a GPU beside PyTorch, and prints a Markdown table with each target.

Inputs and outputs stay on the GPU, and each time ends when it is idle. torch.compile uses CUDA graphs. ONNX Runtime
joins in if it has CUDA. Weights are random, so nothing is downloaded, except by left-padding, which runs only if named.
The status is 1 if an output is wrong; a missed target is only reported.
"""

import argparse
import sys

import frit
import gpu_generation
import gpu_networks
import torch
from gpu_setting import Setting, print_heading

BENCHMARKS = {
    "bert": gpu_networks.bert,
    "classifier": gpu_networks.classifier,
    "lengths": gpu_networks.lengths,
    "vit": gpu_networks.vit,
    "resnet": gpu_networks.resnet,
    "unet": gpu_networks.unet,
    "gpt2": gpu_generation.gpt2,
    "llama": gpu_generation.llama,
    "threads": gpu_networks.threads,
}
WITH_DOWNLOADS = {"left-padding": gpu_generation.left_padding}


def main() -> int:
    known = BENCHMARKS | WITH_DOWNLOADS
    parser = argparse.ArgumentParser(prog="./dev bench-gpu", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS), metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("--tiny", action="store_true", help="test the scripts, with small models on the CPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - known.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if not arguments.tiny and frit.get_device() != "GPU":
        parser.exit(1, "the CUDA provider is not available; `frit run --provider cuda` says why\n")
    if not arguments.tiny and not torch.cuda.is_available():
        parser.exit(
            1, f"PyTorch {torch.__version__} finds no GPU; set FRIT_PEERS_PYTHON to a Python with a CUDA build\n"
        )

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # Outputs are held against float32.
    machine = "Small models on the CPU" if arguments.tiny else f"{torch.cuda.get_device_name()}, fp16"
    print(f"{machine}; PyTorch {torch.__version__}\n")
    print_heading()
    correct = [row for name in arguments.names for row in known[name](Setting(arguments.tiny))]
    return 0 if all(correct) else 1


if __name__ == "__main__":
    sys.exit(main())
