"""`onnxquant dynamic`, judged by what ONNX Runtime makes of its models."""

import numpy as np
import onnx
import pytest

from harness import onnxquant, run_ort, save_model
from quantized import Quantized, network, weights


def dynamic(folder, source, *flags):
    return Quantized(folder, source, *flags, command="dynamic")


@pytest.mark.parametrize("kind", ["int8", "uint8"])
@pytest.mark.parametrize(
    "body",
    [
        "a = MatMul(x, w) y = Add(a, bias)",
        "y = Gemm<transB = 1, alpha = 0.5, beta = 3.0>(x, w, bias)",
        "y = Gemm<transA = 1>(x, w, x)",
    ],
)
def test_products_fuse_into_integer_kernels(tmp_path, body, kind):
    source = network([64, 64], body, w=weights(64, 64), bias=weights(64))
    result = dynamic(tmp_path, source, "--weights", kind)
    kernels = result.kernels()
    assert kernels["DynamicQuantizeMatMul"] + kernels["MatMulIntegerToFloat"] == 1
    assert result.constants["w_q"].dtype == kind
    assert result.sqnr() > 34


def test_transposed_weights_obey_the_pair_rule(tmp_path):
    source = network([8, 64], "y = Gemm<transB = 1>(x, w)", w=np.abs(weights(32, 64)))
    stored = dynamic(tmp_path, source).constants["w_q"].astype(int)
    assert stored.shape == (64, 32)
    assert 120 < (stored[0::2] + stored[1::2]).max() <= 128


def test_layers_share_the_quantization_of_their_input_and_take_an_empty_one(tmp_path):
    body = "a = MatMul(x, w) b = MatMul(x, v) y = Mul(a, b)"
    source = network([8, 64], body, None, "n,64", w=weights(64, 16), v=-weights(64, 16))
    result = dynamic(tmp_path, source)
    assert result.operators["DynamicQuantizeLinear"] == 1
    assert run_ort(result.path, [{"x": np.zeros((0, 64), np.float32)}])[0]["y"].shape == (0, 16)


def test_a_convolution_only_stores_its_weights(tmp_path):
    body = "a = Conv(x, w, bias) y = Relu(a)"
    result = dynamic(
        tmp_path, network([1, 32, 8, 8], body, w=weights(32, 32, 3, 3), bias=weights(32))
    )
    assert result.constants["w_q"].dtype == np.int8
    assert set(result.kernels()) <= {"Conv", "FusedConv", "ReorderInput", "ReorderOutput"}
    assert result.sqnr() > 40
    assert "no faster" in result.report["warnings"][0]


@pytest.mark.parametrize(
    ("operator", "hidden", "kernel"),
    [("LSTM", 128, "DynamicQuantizeLSTM"), ("LSTM", 32, "LSTM"), ("GRU", 128, "GRU")],
)
def test_recurrent_layers_are_integer_where_that_gains(tmp_path, operator, hidden, kernel):
    rows = hidden * (4 if operator == "LSTM" else 3)
    body = f'y = {operator}<hidden_size = {hidden}, direction = "bidirectional">(x, w, r, b)'
    constants = {
        "w": weights(2, rows, 48, fan_in=48),
        "r": weights(2, rows, hidden, fan_in=hidden),
        "b": weights(2, 2 * rows, fan_in=100),
    }
    result = dynamic(tmp_path, network([6, 2, 48], body, 4, **constants))
    assert result.kernels() == {kernel: 1}
    assert result.constants["w_q"].dtype == result.constants["r_q"].dtype == np.int8
    assert result.sqnr() > 32


def test_a_target_without_dynamic_kernels_is_a_usage_error(tmp_path):
    path = save_model(network([8, 64], "y = MatMul(x, w)", w=weights(64, 16))[0], tmp_path)
    done = onnxquant("dynamic", "--target", "tensorrt", path, tmp_path / "out.onnx", status=2)
    assert "onnxquant static" in done.stderr


def test_a_layer_with_an_attribute_of_a_later_opset_stays_untouched(tmp_path):
    future = onnx.defs.onnx_opset_version() + 5
    model, _ = network([1, 8], "y = Gemm<novelty = 1>(x, w)", opset=future, w=weights(8, 8))
    onnxquant("dynamic", save_model(model, tmp_path), tmp_path / "out.onnx")
    (node,) = onnx.load(tmp_path / "out.onnx").graph.node
    assert (node.op_type, node.input, node.attribute[0].name) == ("Gemm", ["x", "w"], "novelty")


def test_only_a_gemm_has_factors_and_transposes(tmp_path):
    results = []
    for attributes in ("", "<transB = [1], alpha = 2.0>"):
        model, _ = network([1, 8], f"y = MatMul{attributes}(x, w)", w=weights(8, 8))
        onnxquant("dynamic", save_model(model, tmp_path), tmp_path / "out.onnx")
        results.append((tmp_path / "out.onnx").read_bytes())
    assert results[0] == results[1]
