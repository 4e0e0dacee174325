"""Every layer's weights become integers, with scales that fit them, and are stored once."""

import numpy as np
import pytest

from harness import make_model
from quantized import Quantized, network, weights

HEADS = {
    "transposed": "t = Transpose(table) y = MatMul(h, t)",
    "gemm": "y = Gemm<transB = 1>(h, table)",
    "branches": """mean = ReduceMean<keepdims = 0>(h) which = Greater(mean, low)
        y = If(which) <
            then_branch = a () => (float[?,?] p) { s = Transpose(table) p = MatMul(h, s) },
            else_branch = b () => (float[?,?] q) { u = Transpose(table) q = MatMul(h, u) }>""",
}


def tied(head):
    text = f"""g (int64[n] ids) => (float[?,?] y) {{
        rows = Gather(table, ids)  h = Tanh(rows)  {head} }}"""
    random = np.random.default_rng(0)
    model = make_model(text, table=weights(2000, 64, fan_in=4), low=-9.0)
    return model, [{"ids": random.integers(0, 2000, 16)} for _ in range(4)]


def size_of(result):
    return result.report["output_bytes"] / result.report["input_bytes"]


@pytest.mark.parametrize("command", ["static", "dynamic"])
@pytest.mark.parametrize("head", HEADS)
def test_tied_embeddings_are_stored_once(tmp_path, head, command):
    result = Quantized(tmp_path, tied(HEADS[head]), command=command)
    assert size_of(result) < 0.33
    assert result.sqnr() > 33
    assert result.kernels().keys() & {"QGemm", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"}


def test_tied_embeddings_are_stored_once_as_uint8_too(tmp_path):
    result = Quantized(tmp_path, tied(HEADS["transposed"]), "--weights", "uint8", command="dynamic")
    assert size_of(result) < 0.33
    assert result.sqnr() > 33


def test_a_table_that_is_needed_as_floats_is_not_stored_again(tmp_path):
    result = Quantized(tmp_path, tied(HEADS["transposed"]), "--exclude", "op:MatMul")
    assert size_of(result) < 1.01
    assert result.reasons()["rows"] == "shared_table"


@pytest.mark.parametrize("groups", [4, 32])
@pytest.mark.parametrize("target", ["dynamic", "onnxruntime", "openvino", "tensorrt"])
def test_each_group_of_a_transposed_convolution_has_its_own_scales(tmp_path, target, groups):
    gains = np.geomspace(0.01, 10, groups).repeat(32 // groups).reshape(32, 1, 1)
    source = network(
        [1, 32, 6, 6],
        f"a = ConvTranspose<group = {groups}, strides = [2, 2]>(x, w, b) y = Div(a, gains)",
        w=weights(32, 32 // groups, 3, 3) * gains[..., None],
        b=weights(32) * gains.ravel(),
        gains=gains * np.ones((13, 13)),
    )
    if target == "dynamic":
        result = Quantized(tmp_path, source, command="dynamic")
    else:
        result = Quantized(tmp_path, source, "--target", target, "--prefer", "size")
    assert result.constants["w_q"].dtype == np.int8
    assert result.sqnr(optimize=target in ("dynamic", "onnxruntime")) > 33


@pytest.mark.parametrize("command", ["static", "dynamic"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrent_weights_are_stored_as_integers(tmp_path, operator, gates, dtype, command):
    kind = "float" if dtype == np.float32 else "float16"
    model = make_model(
        f"g ({kind}[6,1,48] x) => ({kind}[6,1,1,128] y) {{"
        f"y = {operator}<hidden_size = 128>(x, w, r) }}",
        w=weights(1, gates * 128, 48, fan_in=48).astype(dtype),
        r=weights(1, gates * 128, 128, fan_in=128).astype(dtype),
    )
    inputs = np.random.default_rng(0).normal(size=(3, 6, 1, 48)).astype(dtype)
    result = Quantized(tmp_path, (model, [{"x": x} for x in inputs]), command=command)
    assert size_of(result) < 1.15 / np.dtype(dtype).itemsize
    assert result.sqnr() > 32


@pytest.mark.parametrize(
    "reading",
    [
        "y = MatMul(state, w)",
        "e = Exp(state) y = MatMul(e, w)",
        "both = Concat<axis = 0>(x, state) y = MatMul(both, w)",
        "h = Gemm(state, w, b) y = MatMul(h, w)",
    ],
)
def test_an_input_that_is_always_zero_gives_its_readers_no_range(tmp_path, reading):
    model = make_model(
        f"""g (float[4,32] x, float[4,32] state) => (float[?,32] y, float[4,32] z) {{
            {reading}  z = MatMul(x, v) }}""",
        w=weights(32, 32),
        v=-weights(32, 32),
        b=weights(32) / 9,
    )
    inputs = np.random.default_rng(0).normal(size=(4, 4, 32)).astype(np.float32)
    result = Quantized(tmp_path, (model, [{"x": x / 9, "state": 0 * x} for x in inputs]))
    assert result.reasons()["y"] == "always_zero"
    assert "z" not in result.reasons()
    assert result.sqnr(samples=[{"x": x / 9, "state": x} for x in inputs]) > 40
