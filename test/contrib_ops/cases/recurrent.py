"""LSTM's two extensions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from case import Array, Case, Operand, Weight, floats, int32, integers, positive, rng
from quantized import random_bytes

STEPS, BATCH = 4, 3
ALL = (0, 1, 2)


def noise(*shape: int) -> Array:
    """Unlike coarse values, these do not fall on ties when they are quantised."""
    return rng.normal(0.1, 0.5, shape).astype(np.float32)


def lstm_options(directions: int, hidden: int, batch: int = BATCH) -> list[Operand]:
    """B, sequence_lens, initial_h, initial_c and P."""
    states = [noise(directions, batch, hidden) for _ in range(2)]
    lengths = int32(2, 3, 1)[:batch]
    return [Weight(floats(directions, 8 * hidden)), lengths, *states, Weight(floats(directions, 3 * hidden))]


def dynamic_quantize_lstm() -> Iterator[Case]:
    def case(
        name: str,
        dtype: Any = np.int8,
        per_channel: bool = False,
        options: bool = False,
        fed: bool = False,
        shape: tuple[int, int, int] = (STEPS, BATCH, 7),
        hidden: int = 9,
        outputs: tuple[int, ...] = ALL,
        **attributes: Any,
    ) -> Case:
        directions = 2 if attributes.get("direction") == "bidirectional" else 1
        each = (directions, 4 * hidden)[: 1 + per_channel]
        stored = [random_bytes(directions, depth, 4 * hidden, dtype=dtype) for depth in (shape[2], hidden)]
        for _ in range(2):
            # ONNX Runtime wants one zero point for all columns, and 0 if they are signed.
            zero = integers(100, 150) if dtype == np.uint8 else 0
            stored += [positive(*each) / 4, np.full(each, zero, dtype)]
        weights: list[Operand] = [x if fed else Weight(x) for x in stored]
        rest = lstm_options(directions, hidden, shape[1]) if options else [None] * 5
        operands = [noise(*shape), *weights[:2], *rest, *weights[2:]]
        return Case(name, "DynamicQuantizeLSTM", operands, {"hidden_size": hidden, **attributes}, outputs)

    for dtype in (np.int8, np.uint8):
        name = np.dtype(dtype).name
        yield case(name, dtype)
        yield case(f"{name}_per_channel", dtype, per_channel=True, options=True, direction="bidirectional")
        yield case(f"{name}_fed_weights", dtype, options=True, fed=True, direction="bidirectional")
    yield case("reverse", options=True, direction="reverse", clip=0.7)
    yield case(
        "coupled_gates",
        input_forget=1,
        activations=["HardSigmoid", "Softsign", "Relu"],
        activation_alpha=[0.3],
        activation_beta=[0.4],
    )
    yield case("last_state", outputs=(1,))
    yield case("many_rows", np.uint8, shape=(50, 2, 5), hidden=2, outputs=(0,))
    yield case("deep", shape=(2, 1, 70), hidden=17, direction="bidirectional")


def attention_lstm() -> Iterator[Case]:
    def case(name: str, full: bool, **attributes: Any) -> Case:
        directions = 2 if attributes.get("direction") == "bidirectional" else 1
        features, hidden, depth, memory = 2, 3, 4, 5
        width = 6 if full else memory

        def weight(*shape: int) -> Weight:
            return Weight(floats(directions, *shape))

        operands: list[Operand] = [floats(STEPS, BATCH, features)]
        operands += [weight(4 * hidden, features + width), weight(4 * hidden, hidden)]
        operands += lstm_options(directions, hidden) if full else [None] * 5
        operands += [weight(hidden, depth), weight(memory, depth), weight(depth), floats(BATCH, 3, memory)]
        if full:
            operands[4] = int32(2, STEPS, 1)
            operands += [int32(3, 1, 2), weight(hidden + memory, width)]
        return Case(name, "AttnLSTM", operands, {"hidden_size": hidden, **attributes}, ALL)

    yield case("plain", False)
    yield case("full", True, clip=0.9)
    yield case("reverse", True, direction="reverse")
    functions = ["Sigmoid", "Tanh", "Tanh", "Sigmoid", "Softsign", "Relu"]
    yield case("bidirectional", True, direction="bidirectional", activations=functions)


FAMILIES = [dynamic_quantize_lstm, attention_lstm]
