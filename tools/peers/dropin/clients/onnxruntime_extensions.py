"""onnxruntime-extensions' operator library, through the package and through the C API, on models from its own tools."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from common import Array, Feeds

from dropin.case import Case, Trial, Work, in_python
from dropin.side import Side

TOKENIZER_FILES = ["config.json", "tokenizer*.json", "vocab.*", "merges.txt", "spiece.model"]
HEADER = '<ir_version: 9, opset_import: ["": 18, "ai.onnx.contrib": 1, "com.microsoft.extensions": 1]>'
STRINGS = """g (string[n] text) => (string[n] joined, int64[n] lengths, int64[?, 2] places, string[?] words) {
  upper = ai.onnx.contrib.StringUpper(text)
  joined = ai.onnx.contrib.StringConcat(upper, text)
  lengths = ai.onnx.contrib.StringLength(joined)
  space = Constant<value_strings = [" "]>()
  skips = Constant<value = bool[1] {1}>()
  places, words, extents = ai.onnx.contrib.StringSplit(text, space, skips)
}"""
# It halves the photo, as ONNX Runtime rounds the coordinates of other scales to float32.
IMAGE = """g (uint8[n] file) => (uint8[h, w, 3] pixels, float[1, 3, 300, 256] scaled) {
  pixels = com.microsoft.extensions.DecodeImage(file)
  planes = Transpose<perm = [2, 0, 1]>(pixels)
  numbers = Cast<to = 1>(planes)
  zero = Constant<value_ints = [0]>()
  batch = Unsqueeze(numbers, zero)
  sizes = Constant<value_ints = [1, 3, 300, 256]>()
  scaled = Resize<mode = "linear">(batch, "", "", sizes)
}"""


@dataclass(frozen=True)
class Job:
    model: Path
    feeds: Feeds
    outputs: list[str]


def start_package(jobs: list[Job]) -> Work:
    from onnxruntime_extensions import OrtPyFunction

    functions = [OrtPyFunction.from_model(str(job.model)) for job in jobs]

    def work() -> list[Array]:
        results = [function(*job.feeds.values()) for function, job in zip(functions, jobs, strict=True)]
        return [array for result in results for array in (result if isinstance(result, tuple) else [result])]

    return work


def start_c_api(jobs: list[Job], library: str, threads: int) -> Work:
    from dropin.c_api import Api

    api = Api()
    options = api.create("CreateSessionOptions")
    api.call("SetIntraOpNumThreads", options, threads)
    api.call("RegisterCustomOpsLibrary_V2", options, library.encode())
    sessions = [(api.create("CreateSession", api.env, bytes(job.model), options), job) for job in jobs]
    return lambda: [array for session, job in sessions for array in api.run(session, job.outputs, job.feeds)]


def start_python_operator(sentences: Array) -> Work:
    from onnxruntime_extensions import OrtPyFunction, PyOp, onnx_op

    def mirror(text: Array) -> Array:
        return np.array([each[::-1] for each in text])

    onnx_op(op_type="Mirror", inputs=[PyOp.dt_string], outputs=[PyOp.dt_string])(mirror)
    graph = "g (string[n] text) => (string[n] y) { y = ai.onnx.contrib.Mirror(text) }"
    function = OrtPyFunction.from_model(onnx.parser.parse_model(HEADER + graph))
    return lambda: [function(sentences)]


def job_of(folder: Path, name: str, model: onnx.ModelProto, *inputs: Array) -> Job:
    onnx.save(model, path := folder / f"{name}.onnx")
    feeds = {port.name: array for port, array in zip(model.graph.input, inputs, strict=True)}
    return Job(path, feeds, [port.name for port in model.graph.output])


def tokenizer_jobs(folder: Path, sentences: Array) -> list[Job]:
    """WordPiece, byte-pair encoding there and back, and SentencePiece."""
    from huggingface_hub import snapshot_download
    from onnxruntime_extensions import gen_processing_models
    from transformers import AutoTokenizer

    # The converter opens the tokenizer's files by its name, which must therefore be a folder.
    bert, gpt2, t5 = (
        AutoTokenizer.from_pretrained(snapshot_download(repository, allow_patterns=TOKENIZER_FILES))
        for repository in ("google-bert/bert-base-uncased", "openai-community/gpt2", "google-t5/t5-small")
    )
    encode, decode = gen_processing_models(gpt2, pre_kwargs={}, post_kwargs={})
    return [
        job_of(folder, "bert", gen_processing_models(bert, pre_kwargs={})[0], sentences[2:3]),
        job_of(folder, "gpt2", encode, sentences),
        job_of(folder, "gpt2-decoder", decode, np.array(gpt2.encode(sentences[3]))),
        job_of(folder, "t5", gen_processing_models(t5, pre_kwargs={"WITH_DEFAULT_INPUTS": True})[0], sentences),
    ]


def cases(folder: Path) -> list[Case]:
    from matplotlib.cbook import get_sample_data
    from onnxruntime_extensions import get_library_path
    from samples import SENTENCES

    sentences = np.array(SENTENCES)
    photo = np.fromfile(get_sample_data("grace_hopper.jpg", asfileobj=False), np.uint8)
    text = tokenizer_jobs(folder, sentences)
    text.append(job_of(folder, "strings", onnx.parser.parse_model(HEADER + STRINGS), sentences))
    image = [job_of(folder, "image", onnx.parser.parse_model(HEADER + IMAGE), photo)]

    def through_c_api(side: Side) -> Trial:
        return in_python(start_c_api, text + image, get_library_path(), side.threads)(side)

    return [
        Case("Three tokenizers and string operators", in_python(start_package, text)),
        Case("Decodes and resizes a photo", in_python(start_package, image)),
        Case("Both of those, through the C API", through_c_api),
        Case("An operator written in Python", in_python(start_python_operator, sentences)),
    ]
