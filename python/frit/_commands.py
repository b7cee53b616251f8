"""The commands that need Python's libraries: chat and serve."""

import argparse
import io
import ipaddress
import os
import re
import signal
import socket
import sys
from pathlib import Path
from typing import Any

from . import _extras
from ._errors import Fail
from ._generator import Generator
from ._options import SessionOptions
from ._providers import OWN_NAMES
from ._terminal_chat import TerminalChat
from ._tokenizer_files import read_text

SUMMARIES = {"chat": "Talk with a language model in the terminal", "serve": "Offer a language model by OpenAI's API"}
_KEY_VARIABLE = "FRIT_API_KEY"


def main(command: str, words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog=f"frit {command}", description=SUMMARIES[command])
    parser.add_argument("model", metavar="MODEL", help="a model's folder, its decoder's file, or its name on the hub")
    parser.add_argument(
        "--provider", type=_device, default="cpu", metavar="DEVICE", help="cpu (the default), cuda or cuda:N"
    )
    parser.add_argument("--threads", type=_count, default=0, metavar="N", help="CPU threads (default: all available)")
    parser.add_argument("--kv-cache-limit", type=_size, default=0, metavar="SIZE", help="such as 512MiB or 2GB")
    parser.add_argument("--weight-cache", metavar="DIR", help="keep packed weights in this folder, for a faster start")
    parser.add_argument("--chat-template", type=Path, metavar="FILE", help="a Jinja template in place of the model's")
    (_add_chat_arguments if command == "chat" else _add_serve_arguments)(parser)
    arguments = parser.parse_args(words)
    try:
        return _chat(arguments) if command == "chat" else _serve(arguments)
    except (Fail, ImportError, OSError) as error:
        print(f"frit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _add_chat_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--system", metavar="TEXT", help="the system prompt")
    add("--max-new-tokens", type=_positive, metavar="N", help="the longest reply (default: to the end of its turn)")
    add("--temperature", type=float, metavar="X", help="0 takes the likeliest tokens (default: the model's)")
    add("--top-k", type=_count, metavar="N", help="sample from this many of the likeliest tokens")
    add("--top-p", type=float, metavar="X", help="sample from the likeliest tokens that make up this share")
    add("--repetition-penalty", type=float, metavar="X", help="above 1, discourage tokens that have occurred")
    add("--seed", type=_count, metavar="N", help="make sampling repeatable")


def _add_serve_arguments(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, kind: Any, default: Any, metavar: str, meaning: str) -> None:
        parser.add_argument(flag, type=kind, default=default, metavar=metavar, help=f"{meaning} (default: {default})")

    add("--host", _word, "127.0.0.1", "ADDRESS", "where to listen")
    add("--port", _port, 8000, "N", "0 takes any free one")
    add("--max-running", _positive, 16, "N", "the most requests that generate at once")
    add("--max-queued", _count, 128, "N", "the most that wait; others get the status 429")
    add("--max-request-bytes", _size, "8MiB", "SIZE", "the largest body")
    parser.add_argument(
        "--api-key",
        type=_word,
        default=os.environ.get(_KEY_VARIABLE),
        metavar="KEY",
        help=f"the key that requests must bear (default: ${_KEY_VARIABLE}, which other users cannot see)",
    )
    parser.add_argument("--name", help="the model's name in replies (default: MODEL without its folders)")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="on loopback, also answer to this Host header"
    )


def _chat(arguments: argparse.Namespace) -> int:
    # As any filter, end quietly when the reader does.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    names = ("max_new_tokens", "temperature", "top_k", "top_p", "repetition_penalty", "seed")
    settings = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if settings.keys() & {"temperature", "top_k", "top_p"}:
        settings["do_sample"] = settings.get("temperature") != 0
    template = _template(arguments)
    return 0 if TerminalChat(_load(arguments, "chat"), arguments.system, template, settings).run() else 1


def _serve(arguments: argparse.Namespace) -> int:
    _extras.require("starlette", "frit serve", "serve")
    uvicorn = _extras.require("uvicorn", "frit serve", "serve")
    from ._server import Server

    # First, as a port in use should not cost the time of loading.
    with _listen(arguments.host, arguments.port) as listener:
        address, port = listener.getsockname()[:2]
        is_local = ipaddress.ip_address(address).is_loopback
        hosts = {name.lower() for name in ("localhost", "127.0.0.1", "::1", arguments.host, *arguments.allow_host)}
        template, generator = _template(arguments), _load(arguments, "serve")
        is_path = os.path.exists(arguments.model)
        name = arguments.name or (os.path.basename(os.path.abspath(arguments.model)) if is_path else arguments.model)
        server = Server(
            generator,
            name,
            chat_template=template,
            api_key=arguments.api_key,
            hosts=hosts | {address} if is_local else None,
            max_request_bytes=arguments.max_request_bytes,
            max_running=arguments.max_running,
            max_queued=arguments.max_queued,
        )
        if not is_local and arguments.api_key is None:
            print(f"frit: anyone who can reach this port can use the model; see {_KEY_VARIABLE}", file=sys.stderr)
        print(f"Serving {name} at http://{f'[{address}]' if ':' in address else address}:{port}/v1", flush=True)
        config = uvicorn.Config(server, log_level="warning", ws="none", lifespan="off", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])
    return 0


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OSError(f"cannot listen on port {port} of {host}: {error.strerror}") from None
    # Connections inherit this. Without it, a stream's small pieces wait for each other.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _load(arguments: argparse.Namespace, extra: str) -> Generator:
    for module in ("tokenizers", "jinja2"):
        _extras.require(module, f"frit {extra}", extra)
    options = SessionOptions(
        intra_op_num_threads=arguments.threads,
        weight_cache=arguments.weight_cache,
        kv_cache_limit=arguments.kv_cache_limit,
    )
    generator = Generator(arguments.model, options, [arguments.provider])
    generator.tokenizer  # noqa: B018  A missing one is an error now, and not in each request.
    return generator


def _template(arguments: argparse.Namespace) -> str | None:
    return read_text(arguments.chat_template) if arguments.chat_template else None


def _count(text: str, least: int = 0, most: int = sys.maxsize) -> int:
    if not (text.isdecimal() and least <= int(text) <= most):
        raise argparse.ArgumentTypeError(f"expected a whole number from {least} to {most}, not {text!r}")
    return int(text)


def _positive(text: str) -> int:
    return _count(text, 1)


def _port(text: str) -> int:
    return _count(text, 0, 65535)


def _device(text: str) -> str:
    if not re.fullmatch(rf"({'|'.join(OWN_NAMES.values())})(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected cpu, cuda or cuda:N, not {text!r}")
    return text


def _size(text: str) -> int:
    """In bytes. As in the frit command, k is 1000 and Ki 1024."""
    if not (match := re.fullmatch(r"(\d{1,12}) ?(?:([kmg])(i?))?b?", text.lower())):
        raise argparse.ArgumentTypeError(f"expected a size such as 512MiB, not {text!r}")
    unit: int = (1024 if match[3] else 1000) ** " kmg".index(match[2] or " ")
    return min(int(match[1]) * unit, sys.maxsize)


def _word(text: str) -> str:
    """An unset variable in a script must not open the server to everyone."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text.strip()
