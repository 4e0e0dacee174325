"""The non-standard operators: they run as in ONNX Runtime, and those with weights are split."""

import numpy as np
import onnx
import pytest

from harness import (
    assert_same_outputs,
    make_model,
    onnxquant,
    run_executor,
    run_ort,
    save_model,
    save_samples,
    sqnr_db,
)
from single_node import Fed, Node, floats, ints, levels, normal

F, U8, I32 = np.float32, np.uint8, np.int32
TOKENS, IMAGE = normal(2, 5, 8), normal(2, 4, 6, 7)
MASK = Fed(ints([1, 1, 1, 0, 0], [1, 1, 1, 1, 1], dtype=I32))


def fused(op_type, *inputs, **attributes):
    return Node(f"com.microsoft::{op_type}", *inputs, **{"opset": 13, **attributes})


def with_weights():
    conv = IMAGE, normal(4, 2, 3, 3), normal(4)
    window = {"group": 2, "pads": [1, 1, 1, 1]}
    yield fused("FusedConv", *conv, Fed(IMAGE), activation="Relu", **window)
    for name, numbers in {
        "Clip": [0.0, 6.0],
        "LeakyRelu": [0.2],
        "HardSigmoid": [0.1, 0.4],
    }.items():
        yield fused("FusedConv", *conv, activation=name, activation_params=numbers, **window)
    gemm = normal(3, 4), normal(5, 4), normal(5)
    yield fused("FusedGemm", *gemm, transB=1, alpha=0.5, activation="Tanh")
    yield fused("FusedGemm", *gemm, transB=1, activation="LeakyRelu", activation_alpha=0.3)
    yield fused("FusedMatMul", TOKENS, normal(3, 8), transB=1, alpha=0.25)
    yield fused("TransposeMatMul", TOKENS, normal(5, 3), transA=1)
    yield fused(
        "FusedMatMul",
        normal(4, 2, 3, 5),
        Fed(normal(4, 2, 3, 6)),
        transA=1,
        transBatchA=1,
        transBatchB=1,
    )

    projection = TOKENS, normal(8, 24) / 3, normal(24)
    bounds = [Fed(ints(3, 5, dtype=I32)), Fed(ints(4, 5, 1, 2, dtype=I32))]
    for mask in [None, MASK, *bounds, Fed(np.tril(np.ones((2, 5, 5), I32)))]:
        yield fused("Attention", *projection, mask, num_heads=2)
    past = Fed(normal(2, 2, 2, 3, 4))
    yield fused("Attention", *projection, None, past, outputs=2, num_heads=2, unidirectional=1)
    uneven = {"num_heads": 2, "qkv_hidden_sizes": [6, 6, 12], "scale": 0.3}
    yield fused("Attention", *projection, MASK, None, Fed(normal(1, 2, 5, 5)), **uneven)

    ids = (levels(U8, 2, 5) % 9).astype(I32)
    tables, norm = (normal(9, 8), normal(7, 8)), (normal(8), normal(8))
    yield fused(
        "EmbedLayerNormalization", ids, Fed(ids % 2), *tables, normal(2, 8), *norm, MASK, outputs=3
    )
    yield fused(
        "EmbedLayerNormalization", ids, None, *tables, None, *norm, None, Fed(ids % 7), outputs=2
    )


def without_weights():
    yield fused("Gelu", TOKENS)
    yield fused("BiasGelu", TOKENS, normal(8))
    yield fused("FastGelu", TOKENS, normal(8))
    yield fused("QuickGelu", TOKENS)
    skip, with_sum = (TOKENS, Fed(normal(2, 5, 8)), normal(8)), ["y", "", "", "sum"]
    yield fused("SkipLayerNormalization", *skip)
    yield fused(
        "SkipLayerNormalization", *skip, normal(8), normal(8), outputs=with_sum, epsilon=0.1
    )
    yield fused("SkipSimplifiedLayerNormalization", *skip, normal(8), outputs=with_sum)
    yield Node("SimplifiedLayerNormalization", TOKENS, normal(8), epsilon=0.1, opset=14)

    queries, packed, split = Fed(TOKENS, sized=True), Fed(normal(2, 5, 8)), Fed(normal(2, 2, 3, 4))
    yield fused("MultiHeadAttention", queries, packed, packed, normal(24), MASK, num_heads=2)
    yield fused("MultiHeadAttention", queries, split, split, num_heads=2)
    cached = packed, packed, None, None, None, split, split
    yield fused("MultiHeadAttention", queries, *cached, outputs=3, num_heads=2, unidirectional=1)

    yield fused("GridSample", IMAGE, Fed(normal(2, 3, 3, 2)), mode="bicubic")
    yield fused("QuantizeLinear", TOKENS, F(0.001), np.int16(5))
    yield fused("DequantizeLinear", levels(np.uint16, 2, 3), floats(1, 2, 3), levels(np.uint16, 3))
    weights, scales, zero_points = levels(U8, 8, 3), np.abs(normal(3)), levels(U8, 3)
    yield fused("DynamicQuantizeMatMul", TOKENS, weights, scales, zero_points, normal(3))
    yield fused(
        "MatMulIntegerToFloat", levels(U8, 5, 8), weights, F(0.1), scales, U8(9), zero_points
    )
    for shape in [(1,), (1, 16)]:
        grid = np.abs(normal(*shape)) / 200, np.full(shape, 128, U8)
        lstm = TOKENS, levels(U8, 1, 8, 16), levels(U8, 1, 4, 16), normal(1, 32), *[None] * 4
        yield fused("DynamicQuantizeLSTM", *lstm, *grid, *grid, outputs=3, hidden_size=4)


WITH_WEIGHTS = list(with_weights())


def preprocess(model, folder):
    onnxquant("preprocess", save_model(model, folder), folder / "out.onnx")
    return onnx.load(folder / "out.onnx")


@pytest.mark.parametrize("node", [*WITH_WEIGHTS, *without_weights()], ids=repr)
def test_matches_onnx_runtime(node, tmp_path):
    node.assert_gives(node.run_ort(), tmp_path)


@pytest.mark.parametrize("node", WITH_WEIGHTS, ids=repr)
def test_is_split_into_standard_nodes(node, tmp_path):
    model = preprocess(node.model, tmp_path)
    assert {part.domain for part in model.graph.node} == {""}
    weighted = ("Conv", "Gemm", "MatMul", "Gather")
    assert any(part.name == "it" and part.op_type in weighted for part in model.graph.node)
    assert_same_outputs(run_ort(model, [node.feeds]), node.run_ort())


def test_a_form_that_is_not_covered_stays_as_it_is(tmp_path):
    node = fused("Attention", TOKENS, normal(8, 24), normal(24), num_heads=2, do_rotary=1)
    assert [part.op_type for part in preprocess(node.model, tmp_path).graph.node] == ["Attention"]


BERT = """
g (int32[b, s] ids, int32[b, s] mask) => (float[b, s, 128] y) {
    x, ends = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", gamma, beta, mask)
    mixed = com.microsoft.Attention<num_heads = 4>(x, qkv, qkv_bias, ends)
    projected = MatMul(mixed, out)
    middle = com.microsoft.SkipLayerNormalization(projected, x, gamma, beta, beta)
    raised = MatMul(middle, up)
    active = com.microsoft.BiasGelu(raised, up_bias)
    lowered = MatMul(active, down)
    y = com.microsoft.SkipLayerNormalization(lowered, middle, gamma, beta)
}
"""


@pytest.mark.parametrize("command", ["static", "dynamic"])
def test_a_fused_bert_is_quantized(command, tmp_path):
    shapes = {"words": (256, 128), "places": (16, 128), "qkv": (128, 384), "out": (128, 128)}
    shapes |= {"up": (128, 256), "down": (256, 128), "qkv_bias": (384,), "up_bias": (256,)}
    weights = {name: normal(*shape) / 12 for name, shape in {**shapes, "beta": (128,)}.items()}
    model = make_model(BERT, 13, {"com.microsoft": 1}, gamma=np.ones(128, F), **weights)
    samples = [
        {
            "ids": levels(U8, 2, size).astype(I32),
            "mask": (np.arange(size) < [[size], [3]]).astype(I32),
        }
        for size in range(4, 16)
    ]
    expected = run_ort(model, samples)
    assert_same_outputs(run_executor(model, samples), expected)
    source, result = save_model(model, tmp_path), tmp_path / "int8.onnx"
    flags = ["--calib", save_samples(samples, tmp_path)] if command == "static" else []
    onnxquant(command, *flags, source, result)
    assert result.stat().st_size < source.stat().st_size / 2
    assert sqnr_db(expected, run_ort(result, samples), "y") > 25


def mmcv_twins():
    grid = IMAGE, Fed(normal(2, 3, 3, 2))
    yield (
        Node("mmcv::grid_sampler", *grid, interpolation_mode=1, padding_mode=2, align_corners=1),
        Node("GridSample", *grid, mode="nearest", padding_mode="reflection", align_corners=1),
    )
    regions = floats([1, 0, 1, 5, 4], [0, 2, 2, 3, 6])
    pooled = {"output_height": 2, "output_width": 2, "sampling_ratio": 2, "mode": "avg"}
    yield (
        Node("mmcv::MMCVRoiAlign", IMAGE, Fed(regions), aligned=1, **pooled),
        Node("RoiAlign", IMAGE, regions[:, 1:], ints(1, 0), **pooled),
    )
    weights, offsets, mask, bias = (
        normal(3, 4, 3, 3),
        normal(2, 18, 3, 4),
        normal(2, 9, 3, 4),
        normal(3),
    )
    theirs = {
        "stride": [2, 2],
        "padding": [1, 1],
        "dilation": [1, 1],
        "groups": 1,
        "deform_groups": 1,
    }
    ours = {"strides": [2, 2], "pads": [1, 1, 1, 1]}
    yield (
        Node("mmcv::MMCVDeformConv2d", IMAGE, offsets, weights, **theirs),
        Node("DeformConv", IMAGE, weights, offsets, **ours),
    )
    yield (
        Node("mmcv::MMCVModulatedDeformConv2d", IMAGE, offsets, mask, weights, bias, **theirs),
        Node("DeformConv", IMAGE, weights, offsets, bias, mask, **ours),
    )


@pytest.mark.parametrize(("node", "twin"), list(mmcv_twins()), ids=repr)
def test_mmcv_matches_its_standard_twin(node, twin, tmp_path):
    node.assert_gives(twin.run_ort(), tmp_path)
