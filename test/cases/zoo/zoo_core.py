"""Turns models into verified test cases in the ONNX backend-test layout."""

import argparse
import json
import os
import re
import shutil
import tempfile
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort
import torch
from onnx import numpy_helper
from torch import Tensor, nn

type Tensors = dict[str, Tensor]
type Arrays = dict[str, np.ndarray]
type Axes = dict[str, dict[int, str]]

NO_OPTIMIZATION = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
FULL_OPTIMIZATION = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
EXPORTERS = {
    "ts17": dict(dynamo=False, opset_version=17),
    "dyn18": dict(dynamo=True, opset_version=18),
    "dyn18raw": dict(dynamo=True, opset_version=18, optimize=False),
    "dyn23": dict(dynamo=True, opset_version=23),
}
QUERY_OR_KEY = re.compile(r"query|key|qkv|c_attn|[qk]_(proj|lin)|(to|linear)_[qk]\b")


@dataclass(frozen=True)
class Size:
    """The dynamic extents of one sample; each family uses those that apply to it."""

    batch: int
    seq: int
    past: int = 0
    context: int = 0  # Length of the sequence that cross-attention reads.
    height: int = 0  # In units of the family's downsampling factor, as is width.
    width: int = 0


EXPORT_SIZE = Size(batch=2, seq=7, past=3, context=6, height=3, width=5)
TEST_SIZES = (
    Size(batch=3, seq=11, past=5, context=9, height=4, width=6),
    Size(batch=1, seq=19, past=2, context=13, height=5, width=2),
)


@dataclass
class Family:
    """A torch model, how to call it, and how to draw inputs for it."""

    model: nn.Module
    call: Callable[[nn.Module, Tensors], Tensors]
    sample: Callable[[Size], Tensors]
    axes: Axes
    attention_blocks: int = 0
    sizes: Sequence[Size] = TEST_SIZES


@dataclass
class Case:
    """An ONNX model with its (inputs, expected outputs) pairs."""

    model: onnx.ModelProto
    data: list[tuple[Arrays, Arrays]]
    reference: str
    rtol: float = 1e-3
    atol: float = 1e-4
    info: dict[str, object] = field(default_factory=dict)


type Recipes = dict[str, Callable[[], Case]]


class Positional(nn.Module):
    """Gives a family the flat tensors-in, tensors-out signature the exporters need."""

    def __init__(self, family: Family, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.call, self.names = family.model, family.call, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.call(self.model, dict(zip(self.names, inputs, strict=False))).values())


@torch.no_grad()
def randomize(family: Family) -> None:
    """Redraws the weights so that attention is peaked and no gain or bias is neutral."""
    for path, module in family.model.named_modules():
        kind = type(module).__name__
        for name, weight in module.named_parameters(recurse=False):
            if "bias" in name and not isinstance(module, nn.Embedding):
                weight.normal_(0, 0.3)
            elif weight.ndim <= 1:
                weight.uniform_(0.6, 1.4)
            elif isinstance(module, nn.Embedding) or "weight" not in name:
                weight.normal_(0, 0.5)
            else:
                fan_in = weight.shape[0] if kind == "Conv1D" else weight[0].numel()
                weight.normal_(0, (1.5 if QUERY_OR_KEY.search(path) else 1) / fan_in**0.5)

    # Without realistic batch statistics a deep network's output stops depending on its input.
    family.model.eval()
    norms = [m for m in family.model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        family.call(family.model, family.sample(Size(8, 16, height=4, width=4)))
    family.model.eval()


def cast(tensors: Tensors, dtype: torch.dtype) -> Tensors:
    return {k: v.to(dtype) if v.is_floating_point() else v for k, v in tensors.items()}


def arrays(tensors: Tensors) -> Arrays:
    return {k: v.numpy().copy() for k, v in tensors.items()}


def strip_metadata(graph: onnx.GraphProto) -> None:
    """Removes the exporter's stack traces, which are bulky and full of local paths."""
    graph.ClearField("metadata_props")
    for node in graph.node:
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                strip_metadata(attribute.g)


def export(family: Family, exporter: str, sample: Tensors, outputs: list[str]) -> onnx.ModelProto:
    if EXPORTERS[exporter]["dynamo"]:
        axes = {"dynamic_shapes": (tuple(family.axes.get(name, {}) for name in sample),)}
    else:  # Unless told otherwise, TorchScript declares the sample's output shapes as static.
        shapes = {k: v.shape for k, v in family.call(family.model, sample).items()}
        free: Axes = {name: {} for name in outputs}
        for size in family.sizes:
            probe = cast(family.sample(size), next(family.model.parameters()).dtype)
            for name, value in family.call(family.model, probe).items():
                free[name] |= {i: f"{name}_{i}" for i, n in enumerate(value.shape) if n != shapes[name][i]}
        axes = {"dynamic_axes": family.axes | free}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        torch.onnx.export(
            Positional(family, list(sample)).eval(), tuple(sample.values()), path,
            input_names=list(sample), output_names=outputs, external_data=False, verbose=False,
            **EXPORTERS[exporter], **axes,
        )  # fmt: skip
        model = onnx.load(path)
    strip_metadata(model.graph)
    return model


@torch.no_grad()
def torch_case(build: Callable[[], Family], exporter: str, half: bool = False) -> Case:
    """Exports a family. Float16 cases expect the float32 result of the rounded weights."""
    torch.manual_seed(0)
    family = build()
    randomize(family)
    dtype = torch.float16 if half else torch.float32
    for weight in family.model.parameters():
        weight.copy_(weight.to(dtype))
    data = []
    for size in family.sizes:
        inputs = cast(family.sample(size), dtype)
        outputs = family.call(family.model, cast(inputs, torch.float32))
        data.append((arrays(inputs), arrays(cast(outputs, dtype))))
    family.model.to(dtype)
    model = export(family, exporter, cast(family.sample(EXPORT_SIZE), dtype), list(outputs))
    info = {"exporter": exporter, "attention_blocks": family.attention_blocks}
    tolerance = {"rtol": 2e-2, "atol": 5e-2} if half else {}
    return Case(model, data, "pytorch", info=info, **tolerance)


def run_ort(model: onnx.ModelProto, inputs: Arrays, level: ort.GraphOptimizationLevel) -> Arrays:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = level
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    values = session.run(None, {i.name: inputs[i.name] for i in session.get_inputs()})
    return {output.name: value for output, value in zip(session.get_outputs(), values, strict=False)}


def mismatch(case: Case, level: ort.GraphOptimizationLevel) -> str | None:
    """Says how ONNX Runtime fails a case, or returns None if it passes."""
    for index, (inputs, expected) in enumerate(case.data):
        try:
            actual = run_ort(case.model, inputs, level)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            return f"set {index}: {summary(error)}"
        for name, want in expected.items():
            got, where = actual[name], f"set {index}, {name}"
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                return f"{where}: {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
            got, want = got.astype(np.float64), want.astype(np.float64)
            if not np.isfinite(want).all() or not np.allclose(got, want, case.rtol, case.atol):
                return f"{where}: off by {np.abs(got - want).max():.3g}"
    return None


def write(case: Case, folder: Path) -> None:
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    graph = case.model.graph
    for index, (inputs, outputs) in enumerate(case.data):
        data_set = folder / f"test_data_set_{index}"
        data_set.mkdir()
        for kind, declared, values in (("input", graph.input, inputs), ("output", graph.output, outputs)):
            for n, value in enumerate(declared):
                tensor = numpy_helper.from_array(values[value.name], value.name)
                onnx.save_tensor(tensor, data_set / f"{kind}_{n}.pb")
    meta = {"rtol": case.rtol, "atol": case.atol, "reference": case.reference, **case.info}
    (folder / "data.json").write_text(json.dumps(meta, indent=2) + "\n")


def summary(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def make(name: str, recipe: Callable[[], Case], out: Path, debug: Path | None) -> str:
    """Builds one case, keeps it if ONNX Runtime reproduces it, and returns its status."""
    shutil.rmtree(out / name, ignore_errors=True)
    if debug:
        shutil.rmtree(debug / name, ignore_errors=True)
    try:
        case = recipe()
    except Exception as error:  # One broken exporter must not stop the other cases.
        if debug:
            (debug / name).mkdir(parents=True)
            (debug / name / "error.txt").write_text(traceback.format_exc())
        return f"export failed: {summary(error)}"
    if problem := mismatch(case, FULL_OPTIMIZATION):
        if debug:
            write(case, debug / name)
        plain = "also fails" if mismatch(case, NO_OPTIMIZATION) else "passes"
        return f"rejected ({plain} unoptimized): {problem}"
    write(case, out / name)
    return "ok"


def main(recipes: Recipes, description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, help="receives one folder per case, and report.json")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="NAME", help="cases, families or globs")
    parser.add_argument("--debug", type=Path, metavar="DIR", help="keep rejected cases and tracebacks here")
    args = parser.parse_args()
    chosen: Recipes = {}
    for pattern in args.only:
        matches = {k: v for k, v in recipes.items() if fnmatch(k, pattern) or k.startswith(f"{pattern}_")}
        if not matches:
            parser.error(f"no case matches {pattern!r}; the cases are: {' '.join(recipes)}")
        chosen |= matches

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    args.out.mkdir(parents=True, exist_ok=True)
    report_path = args.out / "report.json"
    report = json.loads(report_path.read_text()) if report_path.exists() else {}
    for name, recipe in chosen.items():
        report[name] = make(name, recipe, args.out, args.debug)
        print(f"{name}\t{report[name]}", flush=True)
        report_path.write_text(json.dumps(report, indent=2, sort_keys=True) + "\n")
