"""Says what `import onnxruntime` gives in this environment."""

import argparse
import os
from importlib.metadata import version

from . import HOME, SWITCH, find_real


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m frit_onnxruntime", description=__doc__)
    parser.add_argument("--library", action="store_true", help="print the path of Frit's libonnxruntime instead")
    if parser.parse_args().library:
        print(os.path.join(HOME, "onnxruntime/capi/libonnxruntime.so.1"))
        return
    real = find_real()
    if os.environ.get(SWITCH) == "0":
        print(f"onnxruntime is {f'ONNX Runtime, in {real}' if real else 'not installed'}, as {SWITCH} is 0.")
        return
    print(f"onnxruntime is Frit {version('frit')}, which follows ONNX Runtime {version('onnxruntime')}.")
    print(f"{SWITCH}=0 switches to the real one, in {real}." if real else "The real one is not installed.")


if __name__ == "__main__":
    main()
