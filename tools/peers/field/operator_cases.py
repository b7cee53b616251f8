"""Single operators and tiny graphs, at the sizes that models give them."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper
from onnx.helper import make_node as node

from field.operator_graphs import (
    Case,
    Constant,
    boxes,
    distinct,
    f32,
    graph,
    i64,
    ints,
    loop,
    nms,
    normal,
    op,
    resize,
    rng,
    rnn,
    scan,
    scatter_loop,
    scatter_points,
    sequence_loop,
    uniform,
    weights,
    words,
)

TINY = np.float32(1e-40)

CASES: dict[str, Callable[..., Case]] = {
    "Conv1d 256ch k7 x2000": lambda: op("Conv", normal(1, 256, 2000), weights(256, 256, 7), pads=[3, 3]),
    "Conv1d 1->512 k10 s5 (wav2vec2)": lambda: op("Conv", normal(1, 1, 48000), weights(512, 1, 10), strides=[5]),
    "Conv1d 32ch k11 dilation 5 (vocoder)": lambda: op(
        "Conv", normal(1, 32, 40000), weights(32, 32, 11), dilations=[5], pads=[25, 25]
    ),
    "Conv1d depthwise k31": lambda: op("Conv", normal(1, 512, 1000), weights(512, 1, 31), group=512, pads=[15, 15]),
    "Conv1d 1->514 k512 s160 (STFT)": lambda: op("Conv", normal(1, 1, 160000), weights(514, 1, 512), strides=[160]),
    "Conv1d 32->1 k7": lambda: op("Conv", normal(1, 32, 100000), weights(1, 32, 7), pads=[3, 3]),
    "Conv1d 1->1 k255 (FIR)": lambda: op("Conv", normal(1, 1, 160000), weights(1, 1, 255)),
    "Conv1d 16 groups k128": lambda: op("Conv", normal(1, 768, 150), weights(768, 48, 128), group=16, pads=[64, 64]),
    "Conv2d 3->32 k3 s2 640": lambda: op(
        "Conv", normal(1, 3, 640, 640), weights(32, 3, 3, 3), strides=[2, 2], pads=[1] * 4
    ),
    "Conv2d 64->3 k3 256": lambda: op("Conv", normal(1, 64, 256, 256), weights(3, 64, 3, 3), pads=[1] * 4),
    "Conv2d 1->1 k5 1080p (blur)": lambda: op("Conv", normal(1, 1, 1080, 1920), weights(1, 1, 5, 5), pads=[2] * 4),
    "Conv2d depthwise 3ch k11 512 (blur)": lambda: op(
        "Conv", normal(1, 3, 512, 512), weights(3, 1, 11, 11), group=3, pads=[5] * 4
    ),
    "Conv2d 32 groups of 4 (ResNeXt)": lambda: op(
        "Conv", normal(1, 128, 56, 56), weights(128, 4, 3, 3), group=32, pads=[1] * 4
    ),
    "Conv2d dilation 12": lambda: op(
        "Conv", normal(1, 256, 33, 33), weights(256, 256, 3, 3), dilations=[12, 12], pads=[12] * 4
    ),
    "Conv2d depthwise k7": lambda: op("Conv", normal(1, 96, 56, 56), weights(96, 1, 7, 7), group=96, pads=[3] * 4),
    "Conv2d depthwise multiplier 2": lambda: op(
        "Conv", normal(1, 64, 80, 80), weights(128, 1, 3, 3), group=64, pads=[1] * 4
    ),
    "Conv2d computed weights": lambda: op("Conv", normal(1, 256, 32, 32), normal(256, 256, 3, 3) / 48, pads=[1] * 4),
    "Conv3d 32ch k3": lambda: op("Conv", normal(1, 32, 16, 32, 32), weights(32, 32, 3, 3, 3), pads=[1] * 6),
    "Conv3d depthwise": lambda: op("Conv", normal(1, 54, 16, 40, 40), weights(54, 1, 3, 3, 3), group=54, pads=[1] * 6),
    "ConvTranspose1d k16 s8": lambda: op(
        "ConvTranspose", normal(1, 256, 800), weights(256, 128, 16), strides=[8], pads=[4, 4]
    ),
    "ConvTranspose1d 1026->1 k1024 (ISTFT)": lambda: op(
        "ConvTranspose", normal(1, 1026, 400), weights(1026, 1, 1024), strides=[256]
    ),
    "ConvTranspose2d k2 s2": lambda: op(
        "ConvTranspose", normal(1, 128, 64, 64), weights(128, 64, 2, 2), strides=[2, 2]
    ),
    "ConvTranspose2d k4 s2": lambda: op(
        "ConvTranspose", normal(1, 128, 48, 48), weights(128, 64, 4, 4), strides=[2, 2], pads=[1] * 4
    ),
    "ConvTranspose2d depthwise": lambda: op(
        "ConvTranspose", normal(1, 64, 64, 64), weights(64, 1, 4, 4), group=64, strides=[2, 2], pads=[1] * 4
    ),
    "ConvTranspose3d k2 s2": lambda: op(
        "ConvTranspose", normal(1, 64, 16, 24, 24), weights(64, 32, 2, 2, 2), strides=[2] * 3
    ),
    "Resize nearest x2": lambda: resize(
        normal(1, 256, 40, 40), [1, 1, 2, 2], coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    ),
    "Resize linear x4": lambda: resize(normal(1, 21, 128, 128), [1, 1, 4, 4], mode="linear"),
    "Resize linear 1080p /4": lambda: resize(normal(1, 3, 1080, 1920), [1, 1, 0.25, 0.25], mode="linear"),
    "Resize linear antialias 1080p /4": lambda: resize(
        normal(1, 3, 1080, 1920), [1, 1, 0.25, 0.25], mode="linear", antialias=1
    ),
    "Resize cubic x2": lambda: resize(normal(1, 3, 256, 256), [1, 1, 2, 2], mode="cubic"),
    "Resize linear uint8 NHWC 1080p /2": lambda: resize(
        ints(256, 1, 1080, 1920, 3, dtype=np.uint8), [1, 0.5, 0.5, 1], mode="linear"
    ),
    "Resize nearest uint8 NHWC x2": lambda: resize(ints(256, 1, 480, 640, 3, dtype=np.uint8), [1, 2, 2, 1]),
    "Resize trilinear x2": lambda: resize(normal(1, 8, 32, 32, 32), [1, 1, 2, 2, 2], mode="linear"),
    "Resize 1d nearest x300": lambda: resize(normal(1, 9, 500), [1, 1, 300]),
    "GridSample": lambda: op("GridSample", normal(1, 32, 128, 128), uniform(1, 128, 128, 2) * 2 - 1),
    "RoiAlign 300": lambda: op(
        "RoiAlign",
        normal(1, 256, 50, 50),
        boxes(300),
        ints(1, 300),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
        spatial_scale=1 / 16,
    ),
    "MaxPool k3 s2": lambda: op("MaxPool", normal(1, 64, 112, 112), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "MaxPool k13 s1 (SPP)": lambda: op("MaxPool", normal(1, 512, 20, 20), kernel_shape=[13, 13], pads=[6] * 4),
    "MaxPool 1ch k9 s1 (keypoints)": lambda: op("MaxPool", normal(1, 1, 480, 640), kernel_shape=[9, 9], pads=[4] * 4),
    "MaxPool with indices": lambda: op("MaxPool", normal(1, 64, 112, 112), kernel_shape=[2, 2], strides=[2, 2], outs=2),
    "MaxPool1d k3 s3": lambda: op("MaxPool", normal(1, 80, 16000), kernel_shape=[3], strides=[3]),
    "MaxPool3d k2": lambda: op("MaxPool", normal(1, 32, 32, 48, 48), kernel_shape=[2] * 3, strides=[2] * 3),
    "AveragePool k3 s1": lambda: op("AveragePool", normal(1, 256, 35, 35), kernel_shape=[3, 3], pads=[1] * 4),
    "AveragePool1d k100 s100": lambda: op("AveragePool", normal(1, 128, 10000), kernel_shape=[100], strides=[100]),
    "GlobalAveragePool": lambda: op("GlobalAveragePool", normal(8, 2048, 7, 7)),
    "LSTM 500 steps, batch 1, 256": lambda: rnn("LSTM", 500, 1, 256, 256),
    "LSTM both ways, batch 16, 128": lambda: rnn("LSTM", 100, 16, 128, 128, 2),
    "LSTM 1 step, 128 (VAD)": lambda: rnn("LSTM", 1, 1, 128, 128),
    "LSTM 5000 steps, 32": lambda: rnn("LSTM", 5000, 1, 8, 32),
    "GRU 500 steps, batch 1, 256": lambda: rnn("GRU", 500, 1, 256, 256, linear_before_reset=1),
    "GRU batch 64, 64": lambda: rnn("GRU", 50, 64, 64, 64),
    "STFT 512": lambda: op(
        "STFT", normal(1, 160000, 1), Constant(np.int64(160)), Constant(np.hanning(512).astype(np.float32))
    ),
    "STFT 400": lambda: op(
        "STFT", normal(1, 32000, 1), Constant(np.int64(160)), Constant(np.hanning(400).astype(np.float32))
    ),
    "DFT 256x1024": lambda: op("DFT", normal(256, 1024, 1), axis=1, opset=17),
    "Einsum bhqd,bhkd": lambda: op(
        "Einsum", normal(1, 12, 256, 64), normal(1, 12, 256, 64), equation="bhqd,bhkd->bhqk"
    ),
    "Einsum bqc,bchw (masks)": lambda: op(
        "Einsum", normal(1, 100, 256), normal(1, 256, 64, 64), equation="bqc,bchw->bqhw"
    ),
    "Einsum bd,bd->b": lambda: op("Einsum", normal(20000, 64), normal(20000, 64), equation="bd,bd->b"),
    "Einsum bi,bj->bij": lambda: op("Einsum", normal(1000, 32), normal(1000, 32), equation="bi,bj->bij"),
    "Einsum bi,ijk,bk->bj": lambda: op(
        "Einsum", normal(256, 64), weights(64, 32, 64), normal(256, 64), equation="bi,ijk,bk->bj"
    ),
    "MatMul 20000 of 4x4": lambda: op("MatMul", normal(20000, 4, 4), normal(20000, 4, 4)),
    "MatMul 20000 of 3x3 by 3x1": lambda: op("MatMul", normal(20000, 3, 3), normal(20000, 3, 1)),
    "MatMul 2048 of 27x16x27 (DLRM)": lambda: op("MatMul", normal(2048, 27, 16), normal(2048, 16, 27)),
    "MatMul 200000x3 by 3x3": lambda: op("MatMul", normal(200000, 3), weights(3, 3)),
    "MatMul 100000x128 by vector": lambda: op("MatMul", normal(100000, 128), normal(128, 1)),
    "MatMul weights first": lambda: op("MatMul", weights(80, 201), normal(1, 201, 3000)),
    "MatMul float64": lambda: op("MatMul", normal(512, 512).astype(float), Constant(normal(512, 512).astype(float))),
    "MatMul int64": lambda: op("MatMul", ints(9, 256, 256), ints(9, 256, 256)),
    "TopK 100 of 1M": lambda: op("TopK", distinct(1, 1000000), Constant(i64(100)), outs=2),
    "TopK 5 of 1000, 1024 rows": lambda: op("TopK", distinct(1024, 1000), Constant(i64(5)), outs=2),
    "TopK 2 of 8, 50000 rows": lambda: op("TopK", distinct(50000, 8), Constant(i64(2)), outs=2),
    "TopK 1 of 80, 8400 rows": lambda: op("TopK", distinct(8400, 80), Constant(i64(1)), outs=2),
    "TopK sort 100000": lambda: op("TopK", distinct(100000), Constant(i64(100000)), outs=2),
    "TopK 1000 of rising 200000": lambda: op("TopK", np.arange(200000, dtype=np.float32), Constant(i64(1000)), outs=2),
    "NMS 8400x80, few pass": lambda: nms(8400, 80, 100, 0.99),
    "NMS 8400x80, all pass": lambda: nms(8400, 80, 100, 0),
    "NMS 5000x1, keep all": lambda: nms(5000, 1, 10**6, 0),
    "NonZero 1M": lambda: op("NonZero", uniform(1000, 1000) > 0.9),
    "Compress 1M": lambda: op("Compress", normal(1000000), uniform(1000000) > 0.5, axis=0),
    "Unique 100000 int64": lambda: op("Unique", ints(20000, 100000), outs=4),
    "Gather rows of 64": lambda: op("Gather", Constant(normal(200000, 64)), ints(200000, 1024, 26)),
    "Gather scalars": lambda: op("Gather", normal(100000), ints(100000, 1000000)),
    "Gather columns": lambda: op("Gather", normal(20000, 100), Constant(ints(100, 30)), axis=1),
    "Gather BGR->RGB uint8": lambda: op(
        "Gather", ints(256, 720, 1280, 3, dtype=np.uint8), Constant(i64(2, 1, 0)), axis=2
    ),
    "Gather+ReduceSum (embedding bag)": lambda: graph(
        [node("Gather", ["t", "i"], ["e"]), node("ReduceSum", ["e", "a"], ["y"])],
        {"t": Constant(normal(100000, 64)), "i": ints(100000, 1024, 50), "a": Constant(i64(1))},
    ),
    "GatherElements last axis": lambda: op("GatherElements", normal(12, 256, 512), ints(512, 12, 256, 256), axis=2),
    "GatherElements axis 1": lambda: op(
        "GatherElements", normal(1, 8400, 256), np.repeat(ints(8400, 1, 900, 1), 256, 2), axis=1
    ),
    "GatherND points": lambda: op("GatherND", normal(512, 512), ints(512, 200000, 2)),
    "ScatterND rows": lambda: op(
        "ScatterND", normal(50000, 64), rng.permutation(50000)[:10000, None], normal(10000, 64)
    ),
    "ScatterND points": scatter_points,
    "ScatterElements add (GNN)": lambda: op(
        "ScatterElements", normal(5000, 64), np.repeat(ints(5000, 20000, 1), 64, 1), normal(20000, 64), reduction="add"
    ),
    "OneHot 100": lambda: op("OneHot", ints(100, 20000), Constant(np.int64(100)), Constant(f32(0, 1))),
    "Transpose 2048x2048": lambda: op("Transpose", normal(2048, 2048)),
    "Transpose HWC->CHW float": lambda: op("Transpose", normal(1, 640, 640, 3), perm=[0, 3, 1, 2]),
    "Transpose HWC->CHW uint8": lambda: op("Transpose", ints(256, 1, 1080, 1920, 3, dtype=np.uint8), perm=[0, 3, 1, 2]),
    "Transpose CHW->HWC float": lambda: op("Transpose", normal(1, 3, 640, 640), perm=[0, 2, 3, 1]),
    "Transpose 0213": lambda: op("Transpose", normal(8, 256, 12, 64), perm=[0, 2, 1, 3]),
    "Transpose 6d (pixel shuffle)": lambda: op("Transpose", normal(1, 16, 2, 2, 128, 128), perm=[0, 1, 4, 2, 5, 3]),
    "DepthToSpace 4": lambda: op("DepthToSpace", normal(1, 48, 180, 180), blocksize=4, mode="CRD"),
    "Concat channels": lambda: op("Concat", normal(1, 128, 80, 80), normal(1, 128, 80, 80), axis=1),
    "Concat 50 columns": lambda: op("Concat", *[normal(10000, 1) for _ in range(50)], axis=1),
    "Split 4 columns": lambda: op("Split", normal(200000, 4), axis=1, num_outputs=4, outs=4),
    "Slice step 2": lambda: op(
        "Slice",
        normal(1, 3, 640, 640),
        Constant(i64(0, 0)),
        Constant(i64(640, 640)),
        Constant(i64(2, 3)),
        Constant(i64(2, 2)),
    ),
    "Slice reversed": lambda: op(
        "Slice", normal(1000, 1000), Constant(i64(-1)), Constant(i64(-9999)), Constant(i64(1)), Constant(i64(-1))
    ),
    "Pad constant": lambda: op("Pad", normal(1, 64, 128, 128), Constant(i64(0, 0, 1, 1, 0, 0, 1, 1))),
    "Pad reflect": lambda: op("Pad", normal(1, 64, 128, 128), Constant(i64(0, 0, 3, 3, 0, 0, 3, 3)), mode="reflect"),
    "Pad reflect 1d": lambda: op("Pad", normal(1, 480000), Constant(i64(0, 200, 0, 200)), mode="reflect"),
    "Pad uint8 NHWC (letterbox)": lambda: op(
        "Pad", ints(256, 1, 720, 1280, 3, dtype=np.uint8), Constant(i64(0, 280, 0, 0, 0, 280, 0, 0))
    ),
    "Tile rows": lambda: op("Tile", normal(1, 256), Constant(i64(5000, 1))),
    "Tile last axis x2": lambda: op("Tile", normal(500000, 1), Constant(i64(1, 2))),
    "Expand column": lambda: op("Expand", normal(20000, 1), Constant(i64(1, 64))),
    "Trilu": lambda: op("Trilu", normal(1, 1024, 1024)),
    **{
        f"{kind} axis {axis} of 32x256x256": lambda kind=kind, axis=axis: op(
            kind, normal(32, 256, 256), Constant(i64(axis))
        )
        for kind in ("ReduceSum", "ReduceMax")
        for axis in range(3)
    },
    "ReduceSum all 4M": lambda: op("ReduceSum", uniform(4000000)),
    "ReduceSum rows of 3": lambda: op("ReduceSum", normal(500000, 3), Constant(i64(1))),
    "ReduceMean columns of 3": lambda: op("ReduceMean", normal(500000, 3), Constant(i64(0))),
    "ReduceL2 rows of 128": lambda: op("ReduceL2", normal(10000, 128), Constant(i64(1))),
    "ReduceLogSumExp": lambda: op("ReduceLogSumExp", normal(1000, 1000), Constant(i64(1))),
    "ReduceSum int64": lambda: op("ReduceSum", ints(9, 2000, 512), Constant(i64(1))),
    "ReduceSum float64": lambda: op("ReduceSum", normal(2000, 512).astype(float), Constant(i64(1))),
    "ArgMax channels": lambda: op("ArgMax", normal(1, 21, 256, 256), axis=1),
    "ArgMax rows of 32000": lambda: op("ArgMax", normal(64, 32000), axis=1),
    "CumSum last axis": lambda: op("CumSum", uniform(1000, 1000), Constant(np.int64(1))),
    "CumSum first axis": lambda: op("CumSum", uniform(1000, 1000), Constant(np.int64(0))),
    "CumSum 1x200000x9 axis 1": lambda: op("CumSum", uniform(1, 200000, 9), Constant(np.int64(1))),
    "Softmax channels": lambda: op("Softmax", normal(1, 21, 256, 256), axis=1),
    "Softmax rows of 2": lambda: op("Softmax", normal(200000, 2)),
    "LogSoftmax rows of 5000": lambda: op("LogSoftmax", normal(300, 5000)),
    "InstanceNorm": lambda: op("InstanceNormalization", normal(1, 64, 128, 128), weights(64), weights(64)),
    "BatchNorm 2d input": lambda: op(
        "BatchNormalization", normal(10000, 64), weights(64), weights(64), weights(64), Constant(uniform(64) + 1)
    ),
    "LayerNorm rows of 16": lambda: op("LayerNormalization", normal(50000, 16), weights(16), weights(16)),
    "LpNormalization": lambda: op("LpNormalization", normal(5000, 256)),
    "LRN": lambda: op("LRN", normal(1, 96, 55, 55), size=5),
    **{
        f"Cast {np.dtype(a).name}->{np.dtype(b).name}": lambda a=a, b=b: op(
            "Cast", (uniform(2000000) * 200).astype(a), to=helper.np_dtype_to_tensor_dtype(np.dtype(b))
        )
        for a, b in [
            ("u1", "f4"),
            ("f4", "u1"),
            ("f4", "f2"),
            ("i8", "f4"),
            ("f8", "f4"),
            ("f4", "i8"),
            ("i8", "i4"),
            ("i8", "?"),
            ("i2", "f4"),
        ]
    },
    "Where broadcast": lambda: op(
        "Where", uniform(1, 1, 384, 384) > 0.5, normal(1, 12, 384, 384), Constant(np.float32(-1e4))
    ),
    "Where int64": lambda: op("Where", uniform(1000000) > 0.5, ints(9, 1000000), ints(9, 1000000)),
    **{f"Pow {e}": lambda e=e: op("Pow", uniform(1000000), Constant(np.float32(e))) for e in (2, 0.3)},
    "Pow broadcast": lambda: op("Pow", uniform(1000, 1) + 1, uniform(1, 1000)),
    **{
        kind: lambda kind=kind: op(kind, uniform(1000000) * 3 + 0.01)
        for kind in ("Exp", "Erf", "Log", "Sin", "Atan", "Softplus", "Mish", "Round")
    },
    "Sin of large phases": lambda: op("Sin", uniform(1000000) * 1e5),
    "PRelu": lambda: op("PRelu", normal(1, 64, 112, 112), weights(64, 1, 1)),
    "Sub HWC by 3": lambda: op("Sub", normal(640, 640, 3), weights(3)),
    "Sub pairs Nx1x2 - 1xMx2": lambda: op("Sub", normal(1000, 1, 2), normal(1, 500, 2)),
    "Mod float": lambda: op("Mod", uniform(1000000) * 100, Constant(np.float32(1)), fmod=1),
    **{
        f"{kind} {np.dtype(t).name}": lambda kind=kind, t=t: op(
            kind, (uniform(1000000) * 99).astype(t), (uniform(1000000) * 9 + 1).astype(t)
        )
        for kind, t in [
            ("Add", "i8"),
            ("Div", "i8"),
            ("Mod", "i8"),
            ("Equal", "i8"),
            ("Mul", "i4"),
            ("Mul", "f8"),
            ("Add", "u1"),
            ("Add", "f2"),
            ("Greater", "f4"),
            ("And", "?"),
            ("BitwiseAnd", "u1"),
        ]
    },
    **{
        f"{kind} float64": lambda kind=kind: op(kind, uniform(1000000).astype(float))
        for kind in ("Exp", "Tanh", "Sqrt", "Sigmoid")
    },
    "QuantizeLinear": lambda: op(
        "QuantizeLinear", normal(2000000), Constant(np.float32(0.03)), Constant(np.uint8(128))
    ),
    "DequantizeLinear": lambda: op(
        "DequantizeLinear", ints(256, 2000000, dtype=np.uint8), Constant(np.float32(0.03)), Constant(np.uint8(128))
    ),
    "LabelEncoder strings": lambda: op(
        "LabelEncoder",
        words(50000, 1000),
        domain="ai.onnx.ml",
        keys_strings=[f"Word{i}" for i in range(1000)],
        values_int64s=range(1000),
    ),
    "LabelEncoder int64": lambda: op(
        "LabelEncoder",
        ints(1000, 200000),
        domain="ai.onnx.ml",
        keys_int64s=range(1000),
        values_floats=uniform(1000).tolist(),
    ),
    "OneHotEncoder strings": lambda: op(
        "OneHotEncoder", words(20000, 50), domain="ai.onnx.ml", cats_strings=[f"Word{i}" for i in range(50)]
    ),
    "Scaler": lambda: op(
        "Scaler", normal(20000, 50), domain="ai.onnx.ml", offset=normal(50).tolist(), scale=normal(50).tolist()
    ),
    "StringConcat": lambda: op("StringConcat", words(50000, 1000), words(50000, 1000)),
    "StringSplit": lambda: op("StringSplit", np.array([" ".join(words(10, 99))] * 5000, object), outs=2),
    "RegexFullMatch": lambda: op("RegexFullMatch", words(50000, 1000), pattern=r"W\w+[0-4]"),
    "Cast string->float": lambda: op("Cast", uniform(50000).astype(str).astype(object), to=TensorProto.FLOAT),
    "Loop 10000 adds": lambda: loop(10000, "add"),
    "Loop 10000 with rows": lambda: loop(10000, "scan"),
    "Loop 2000 growing Concat": lambda: loop(2000, "concat"),
    "Loop 1000 SequenceInsert": lambda: sequence_loop(1000),
    "Loop 500 ScatterND of a row": lambda: scatter_loop(500),
    "Scan 10000": lambda: scan(10000),
    "denormal Mul": lambda: op("Mul", normal(1000000) * TINY, Constant(np.float32(0.5))),
    "denormal MatMul": lambda: op("MatMul", normal(128, 512) * TINY, weights(512, 512)),
    "denormal Conv weights": lambda: op(
        "Conv", normal(1, 64, 56, 56), Constant(normal(64, 64, 3, 3) * TINY), pads=[1] * 4
    ),
    "denormal Softmax results": lambda: op("Softmax", normal(1000, 1000) * 30),
}
