"""Small models of one layer or operator each, in float and in int8, for fit_costs.py to time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.parser

# Calls, products, inputs, outputs, weights and windows, as `Work` in src/quant/kernel_costs.h.
Work = tuple[float, float, float, float, float, float]


@dataclass
class Probe:
    kernel: str
    integer: bool
    work: Work
    model: onnx.ModelProto
    shape: list[int]
    # Whether the subject is the layer itself, or the operators between two convolutions.
    is_layer: bool


def with_spill(work: Work, integer: bool) -> tuple[float, ...]:
    """Adds the bytes of input and output beyond a core's own cache."""
    return (*work, max((work[2] + work[3]) * (1 if integer else 4) - 2**20, 0))


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def convolution_kernel(
    integer: bool, rank: int, inputs: int, outputs: int, groups: int, taps: int
) -> str:
    """The same choice as in src/quant/place/cost_model.cpp."""
    dense = "Pointwise" if taps == 1 else "Dense"
    depthwise = groups > 1 and groups == inputs == outputs
    if integer:
        if depthwise:
            return "Depthwise" if groups % 16 == 0 else "OddDepthwise"
        if groups > 1 or inputs % 4 or outputs % 8:
            return "Unfolded"
        return "FewInputs" if inputs < 8 and taps > 1 else dense
    if rank != 2:
        return "Unfolded"
    if depthwise:
        return "Depthwise" if groups % 4 == 0 else "Unfolded"
    if groups > 1:
        return dense if inputs // groups % 16 == 0 and outputs // groups % 16 == 0 else "Unfolded"
    if inputs < 8:
        return "FewInputs"
    return dense if inputs % 4 == 0 else "Unfolded"


def pair(source: str, result: str, scale: str = "scale") -> str:
    return (
        f" {source}_q = QuantizeLinear({source}, {scale}, zero)"
        f" {result} = DequantizeLinear({source}_q, {scale}, zero) "
    )


def build(shape: list[int], body: str, weight: list[int], integer: bool, axis: int = 0) -> Any:
    """The body reads `x` and the weight `w`, and makes `y`."""
    values = np.random.default_rng(0).integers(-60, 60, weight)
    constants: dict[str, Any] = {
        "scale": np.float32(0.1),
        "other_scale": np.float32(0.2),
        "zero": np.uint8(128),
        "twice": np.array([1, 1, 2, 2], np.float32),
        "stored": values.astype(np.int8),
        "scales": np.full(weight[axis], 0.001, np.float32),
        "zeros": np.zeros(weight[axis], np.int8),
    }
    if integer:
        body = f"w = DequantizeLinear<axis = {axis}>(stored, scales, zeros) {body}"
    else:
        constants["w"] = constants.pop("stored").astype(np.float32) / 1000
    header = '<ir_version: 8, opset_import: ["": 17]>'
    result = ",".join("?" * len(shape))
    model = onnx.parser.parse_model(f"{header} g(float{shape} x) => (float[{result}] y) {{{body}}}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


def convolution(
    size: list[int], inputs: int, outputs: int, groups: int, window: int, stride: int
) -> Iterator[Probe]:
    rank, shape = len(size), [1, inputs, *size]
    positions = math.prod(-(-side // stride) for side in size)
    taps, weight = window**rank, [outputs, inputs // groups, *[window] * rank]
    call = f"Conv<group = {groups}, strides = {[stride] * rank}, pads = {[window // 2] * 2 * rank}>"
    depthwise = groups > 1 and groups == inputs == outputs
    for integer in (False, True):
        width = outputs if depthwise else groups * round_up(outputs // groups, 16 if integer else 8)
        kernel = convolution_kernel(integer, rank, inputs, outputs, groups, taps)
        windows = positions * taps * (groups if kernel == "Unfolded" else 1)
        products = positions * width * taps * (inputs // groups)
        work = (1, products, math.prod(shape), positions * outputs, math.prod(weight), windows)
        body = f"{pair('x', 'a')} b = {call}(a, w) {pair('b', 'y')}"
        model = build(shape, body if integer else f"y = {call}(x, w)", weight, integer)
        yield Probe(kernel, integer, work, model, shape, True)


def matrix(rows: int, inputs: int, outputs: int) -> Iterator[Probe]:
    for integer in (False, True):
        products = rows * inputs * round_up(outputs, 16 if integer else 8)
        work = (1, products, rows * inputs, rows * outputs, inputs * outputs, 0)
        body = f"{pair('x', 'a')} y = MatMul(a, w)" if integer else "y = MatMul(x, w)"
        model = build([1, rows, inputs], body, [inputs, outputs], integer, axis=1)
        yield Probe("Matrix", integer, work, model, [1, rows, inputs], True)


# Each makes `b` from `a` and `c`: its text, its output's size over `a`'s, and its window.
OPERATORS = {
    "Add": ("b = Add(a, c)", 1, 0),
    "Mul": ("b = Mul(a, c)", 1, 0),
    "Lookup": ("b = Sigmoid(a)", 1, 0),
    "MaxPool": ("b = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(a)", 0.25, 9),
    "AveragePool": ("b = AveragePool<kernel_shape = [3, 3], strides = [2, 2]>(a)", 0.25, 9),
    "GlobalPool": ("b = GlobalAveragePool(a)", 0, 0),
    "Concat": ("b = Concat<axis = 2>(a, c)", 2, 0),
    "Resize": (
        'b = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
        "(a, , twice)",
        4,
        0,
    ),
}


def operator(kernel: str, channels: int, side: int) -> Iterator[Probe]:
    text, growth, taps = OPERATORS[kernel]
    shape, size = [1, channels, side, side], channels * side * side
    scale = "scale" if kernel in ("MaxPool", "Resize", "Concat") else "other_scale"
    float_body = f"f = Conv(x, w) c = Conv(f, w) a = Conv(c, w) {text} y = Conv(b, w)"
    integer_body = (
        f"{pair('x', 'f')} c0 = Conv(f, w) {pair('c0', 'c')} a0 = Conv(c, w) {pair('a0', 'a')}"
        f" {text} {pair('b', 'd', scale)} y0 = Conv(d, w) {pair('y0', 'y')}"
    )
    work = (1, size * growth * taps, size * (growth == 0), size * growth * (taps == 0), 0, 0)
    for integer, body in enumerate((float_body, integer_body)):
        model = build(shape, body, [channels, channels, 1, 1], bool(integer))
        yield Probe(kernel, bool(integer), work, model, shape, False)


def all_probes() -> Iterator[Probe]:
    """Seeded shapes from the ranges that networks use, each at most about 0.3 GMAC."""
    random = np.random.default_rng(1)

    def pick(*choices: int) -> int:
        return int(random.choice(choices))

    def side_for(products: int, channels: int) -> list[int]:
        sides = [s for s in (7, 14, 28, 56, 112) if s * s * max(products, 200 * channels) < 3e8]
        return [pick(*sides or [4])] * 2

    widths = (8, 16, 24, 32, 40, 64, 96, 144, 256, 512)
    for window in [1] * 36 + [3] * 20:
        inputs, outputs = pick(*widths), pick(*widths)
        size = side_for(inputs * outputs * window**2, max(inputs, outputs))
        yield from convolution(size, inputs, outputs, 1, window, pick(1, 1, 2) if window > 1 else 1)
    for channels in (16, 32, 64, 96, 144, 480, 8, 24, 40, 72, 120, 4, 10) * 3:
        size = side_for(channels * 25, channels)
        yield from convolution(size, channels, channels, channels, pick(3, 3, 5), pick(1, 1, 2))
    for inputs in (1, 3, 4, 4, 4) * 4:
        size = [pick(96, 160, 224)] * 2
        yield from convolution(size, inputs, pick(16, 24, 32, 64), 1, pick(3, 3, 7), pick(1, 2, 2))
    for channels, side in ((16, 320), (32, 160), (64, 160), (128, 80), (24, 200), (72, 120)):
        yield from convolution([side] * 2, channels, channels, 1, 1, 1)
        for stride in (1, 2):
            yield from convolution([side] * 2, channels, channels, channels, 3, stride)
    for groups, inputs, outputs in [
        (32, 4, 4),
        (32, 8, 8),
        (64, 1, 2),
        (96, 1, 4),
        (4, 32, 32),
    ] * 2:
        yield from convolution([pick(14, 28)] * 2, groups * inputs, groups * outputs, groups, 3, 1)
    for outputs in (1, 4, 10, 21, 66, 255) * 2:
        yield from convolution([pick(14, 28, 56)] * 2, pick(64, 128), outputs, 1, pick(1, 1, 3), 1)
    for size in ([8], [100], [1000], [8, 8, 8], [16, 16, 16]) * 2:
        yield from convolution(size, pick(16, 32, 64), pick(32, 64), 1, 3, 1)
    for rows in (1, 8, 64, 200) * 5:
        yield from matrix(rows, pick(32, 128, 384, 768), pick(10, 64, 384, 1536))
    for kernel in OPERATORS:
        for channels, side in ((32, 56), (64, 8), (128, 28), (64, 80)):
            yield from operator(kernel, channels, side)
