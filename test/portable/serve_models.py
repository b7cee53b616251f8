"""Runs a command, and parses the models whose text it prints. serialize.cc is the other end."""

import subprocess
import sys
from base64 import b64decode, b64encode

from onnx import parser


def answer(request):
    try:
        return b"MODEL " + b64encode(parser.parse_model(b64decode(request).decode()).SerializeToString())
    except parser.ParseError as error:
        return b"ERROR " + b64encode(str(error).encode())


def main():
    with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        for line in program.stdout:
            if line.startswith(b"PARSE "):
                program.stdin.write(answer(line.split()[1]) + b"\n")
                program.stdin.flush()
            elif line.strip():
                sys.stdout.buffer.write(line)
                sys.stdout.flush()
    return program.returncode != 0


if __name__ == "__main__":
    sys.exit(main())
