"""Layers whose result is read at one token compute only that token, and give what they did."""

import json

import numpy as np
import onnx
import pytest

from encoders import WIDTH, encoder, fused_encoder
from harness import (
    assert_same_outputs,
    make_model,
    onnxquant,
    run_executor,
    run_ort,
    save_model,
    save_samples,
)
from quantized import Quantized, network, weights

INDICES = {"front": 0, "last": -1, "third": 2}
BOUNDS = {"at_0": [0], "at_1": [1], "at_end": [-1], "beyond": [2**62]}
PICKS = {
    "first": ("y = Gather<axis = 1>(all, front)", np.s_[:, 0]),
    "last": ("y = Gather<axis = -2>(all, last)", np.s_[:, -1]),
    "slice": ("y = Slice(all, at_0, at_1, at_1)", np.s_[:, :1]),
    "last slice": ("y = Slice(all, at_end, beyond, at_1)", np.s_[:, -1:]),
}


def picking(source, pick, rank=None):
    """The model with `pick` after its output, which is then called `all`."""
    model, samples = source
    rank = rank or (2 if "Gather" in pick else 3)
    indices = {name: np.int64(at) for name, at in (INDICES | BOUNDS).items()}
    tail = make_model(f"g () => (float[{','.join('?' * rank)}] y) {{ {pick} }}", **indices).graph
    model.graph.node[-1].output[0] = "all"
    model.graph.node.extend(tail.node)
    model.graph.initializer.extend(tail.initializer)
    model.graph.output[0].CopyFrom(tail.output[0])
    return model, samples


def rows_multiplied(result):
    """For each product with weights that ONNX Runtime sees, in order."""
    model = onnx.load(result.path)
    constant = set(result.constants)
    for node in model.graph.node:
        if constant.issuperset(node.input):
            constant.update(node.output)
    products = [
        (node.output[0], 1 if node.op_type == "Conv" else -1)
        for node in model.graph.node
        if node.op_type in ("MatMul", "MatMulInteger", "MatMulNBits", "Gemm", "Conv")
        and node.input[1] in constant
    ]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name, _ in products)
    outputs = run_ort(model, result.samples[:1], optimize=False)[0]
    return [outputs[name].size // outputs[name].shape[axis] for name, axis in products]


@pytest.mark.parametrize("pick", PICKS)
@pytest.mark.parametrize("opset", [13, 17])
def test_the_token_is_the_same_as_among_all(tmp_path_factory, pick, opset):
    text, where = PICKS[pick]
    whole = Quantized(tmp_path_factory.mktemp("whole"), encoder(opset=opset))
    result = Quantized(tmp_path_factory.mktemp("one"), picking(encoder(opset=opset), text))
    assert rows_multiplied(result) == [18, 18, 18, 2, 2, 2]
    assert result.kernels()["QGemm"] + result.kernels()["MatMulIntegerToFloat"] == 6
    expected = [{"y": each["y"][where]} for each in run_ort(whole.path, whole.samples)]
    for run in (run_ort, run_executor):
        assert_same_outputs(run(result.path, result.samples), expected, 1e-2)


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("dynamic", []),
        ("weights", ["--bits", "8"]),
        ("static", ["--target", "openvino"]),
        ("static", ["--target", "tensorrt"]),
    ],
)
def test_every_command_and_target_spares_the_other_tokens(tmp_path, command, flags):
    result = Quantized(tmp_path, picking(encoder(), PICKS["first"][0]), *flags, command=command)
    assert rows_multiplied(result) == [18, 18, 18, 2, 2, 2]
    assert result.sqnr(optimize=False) > 30


def test_so_does_a_fused_encoder(tmp_path):
    result = Quantized(tmp_path, picking(fused_encoder("rows"), PICKS["first"][0]))
    assert rows_multiplied(result) == [18, 2, 2, 2]
    assert result.sqnr() > 30


@pytest.mark.parametrize(
    ("pick", "rank"),
    [
        ("y = Gather<axis = 1>(all, third)", 2),
        ("y = Gather<axis = 2>(all, front)", 2),
        ("a = Gather<axis = 1>(all, front) b = Gather<axis = 1>(all, last) y = Add(a, b)", 2),
        ("a = Gather<axis = 1>(all, at_0) b = ReduceMean<axes = [1]>(all) y = Add(a, b)", 3),
        ("a = Softmax<axis = 1>(all) y = Gather<axis = 1>(a, front)", 2),
        ("a = LayerNormalization<axis = 1>(all, all) y = Gather<axis = 1>(a, front)", 2),
        ("y = Slice(all, at_0, beyond, at_1)", 3),
    ],
)
def test_tokens_that_matter_are_kept(tmp_path, pick, rank):
    result = Quantized(tmp_path, picking(encoder(), pick, rank))
    assert rows_multiplied(result) == [18] * 6


def shared_input():
    """One pair serves a layer of which one row is read, and one of which all are."""
    body = """a = MatMul(x, w) b = Add(a, table) c = Add(b, each) d = Gather<axis = 1>(c, last)
        e = MatMul(x, v) f = ReduceMean<axes = [1], keepdims = 0>(e) y = Add(d, f)"""
    constants = {"w": weights(WIDTH, 32), "v": -weights(WIDTH, 32), "last": np.int64(-1)}
    constants |= {"table": weights(9, 32), "each": weights(1, 1, 32)}
    return network([2, 9, WIDTH], body, rank=2, declared=f"B,9,{WIDTH}", **constants)


def test_a_shared_input_and_broadcast_operands(tmp_path):
    result = Quantized(tmp_path, shared_input())
    assert rows_multiplied(result) == [2, 18]
    assert not result.kernels().keys() & {"MatMul", "Gemm"}
    assert result.sqnr() > 30
    assert run_ort(result.path, [{"x": np.zeros((0, 9, WIDTH), "f")}])[0]["y"].shape == (0, 32)


def test_the_report_ranks_those_layers_and_predicts_their_gain(tmp_path):
    reports = []
    for name, source in (("all", encoder()), ("one", picking(encoder(), PICKS["first"][0]))):
        (folder := tmp_path / name).mkdir()
        files = [
            save_samples(source[1], folder),
            save_model(source[0], folder),
            folder / "out.onnx",
        ]
        onnxquant("static", "--report", folder / "report.json", "--calib", *files)
        reports.append(json.loads((folder / "report.json").read_text()))
    layers = reports[1]["verification"]["layers"]
    assert {layer["node"] for layer in layers} == {"q", "k", "v", "out", "up", "down"}
    assert reports[1]["predicted_speedup"] > 1.1 * reports[0]["predicted_speedup"]


def test_a_bias_stays_with_a_layer_that_needs_all_rows(tmp_path):
    body = "a = MatMul(x, w) b = Add(a, bias) c = MatMul(b, v) y = Gather<axis = 1>(c, front)"
    constants = {"w": weights(2, WIDTH, WIDTH, fan_in=WIDTH), "v": weights(WIDTH, WIDTH)}
    source = network(
        [2, 9, WIDTH], body, 2, bias=4 + weights(WIDTH), front=np.int64(0), **constants
    )
    result = Quantized(tmp_path, source)
    assert rows_multiplied(result) == [18, 2]
    assert result.sqnr() > 30
