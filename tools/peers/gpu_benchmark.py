"""Times Frit in fp16 and TF32 on a GPU beside PyTorch, and prints a Markdown table with each target.

Inputs and outputs stay on the GPU, and each time ends when it is idle. torch.compile uses CUDA graphs. ONNX Runtime
joins in if it has CUDA. Weights are random, so nothing is downloaded, except by left-padding, which runs only if named.
The status is 1 if an output is wrong, a library refused a call or no graph was replayed; a missed target is only
reported. It is 77 if every benchmark was skipped.
"""

import argparse
import sys
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec

import frit
from gpu_frit import open_probe
from gpu_setting import Setting, print_heading
from gpu_stand_ins import STAND_INS

SKIPPED = 77
# The module of each, and the packages that it needs.
PEER = ("torch", "transformers")
BENCHMARKS = {
    "int4": ("gpu_int4", ()),
    "bert": ("gpu_networks", PEER),
    "classifier": ("gpu_networks", PEER),
    "lengths": ("gpu_networks", PEER),
    "vit": ("gpu_networks", PEER),
    "resnet": ("gpu_networks", PEER),
    "unet": ("gpu_networks", (*PEER, "diffusers")),
    "gpt2": ("gpu_generation", PEER),
    "llama": ("gpu_generation", PEER),
    "threads": ("gpu_networks", PEER),
}
WITH_DOWNLOADS = {"left-padding": ("gpu_generation", PEER)}
KNOWN = BENCHMARKS | WITH_DOWNLOADS


def run(name: str, setting: Setting) -> bool | None:
    """Whether every row passed; None if it was skipped."""
    module, packages = KNOWN[name]
    if lacking := [package for package in packages if find_spec(package) is None]:
        stands_in = setting.tiny and name in STAND_INS
        if stands_in and not all([*STAND_INS[name](setting)]):
            return False
        print(f"{name} needs {' and '.join(lacking)}" + "; only Frit's side ran, on a model of the zoo" * stands_in)
        return None
    if packages and not setting.tiny and not import_module("torch").cuda.is_available():
        sys.exit("PyTorch finds no GPU; set FRIT_PEERS_PYTHON to a Python with a CUDA build")
    return all([*getattr(import_module(module), name.replace("-", "_"))(setting)])


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench-gpu", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS), metavar="NAME", help=f"of {', '.join(KNOWN)}")
    parser.add_argument("--tiny", action="store_true", help="test the scripts: small models, and PyTorch on the CPU")
    parser.add_argument("--provider", choices=["cuda", "cpu"], help="Frit's (default: cuda, or with --tiny cpu)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - KNOWN.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    setting = Setting(arguments.tiny, arguments.provider or ("cpu" if arguments.tiny else "cuda"))
    if setting.provider == "cuda" and frit.get_device() != "GPU":
        parser.exit(1, "the CUDA provider is not available; `frit check --provider cuda` says why\n")

    facts = open_probe(setting).explain()["device"]
    facts |= {package: version(package) for package in PEER if find_spec(package)}
    print(", ".join(f"{name} {fact}" for name, fact in facts.items()), end="\n\n")
    print_heading()
    passed = [run(name, setting) for name in arguments.names]
    return 1 if False in passed else 0 if True in passed else SKIPPED


if __name__ == "__main__":
    sys.exit(main())
