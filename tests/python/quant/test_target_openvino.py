"""OpenVINO runs the planned layers with int8 kernels, and accurately."""

import sys

import numpy as np
import onnx
import pytest

from harness import ROOT, run_ort, sqnr_db
from quantized import Quantized, network, residual_network, weights

LAYERS = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")


@pytest.fixture(scope="module")
def core():
    # Its model converter reports usage when imported; the runtime needs neither.
    sys.modules["openvino_telemetry"] = sys.modules["openvino.tools.ovc"] = None
    return pytest.importorskip("openvino").Core()


def run_openvino(core, result):
    """The precision of each layer's kernel, the types of all kernels, and the SQNR."""
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = core.compile_model(result.path, "CPU", settings)
    kernels = [op.get_rt_info() for op in compiled.get_runtime_model().get_ordered_ops()]
    types = [kernel["layerType"].value for kernel in kernels]
    precisions = [k["runtimePrecision"].value for k, kind in zip(kernels, types) if kind in LAYERS]
    actual = [{"y": compiled(sample)[0]} for sample in result.samples]
    return precisions, types, sqnr_db(run_ort(result.original, result.samples), actual, "y")


def volume():
    body = "a = Conv(x, w, bias) r = Relu(a) y = Conv(r, w)"
    return network([1, 16, 8, 8, 8], body, w=weights(16, 16, 3, 3, 3), bias=weights(16))


def upsampling():
    body = "a = Conv(x, w) b = ConvTranspose<strides = [2, 2]>(a, up) y = Conv(b, w)"
    return network([1, 32, 8, 8], body, w=weights(32, 32, 1, 1), up=weights(32, 32, 2, 2))


def perceptron():
    body = "a = MatMul(x, w) b = Add(a, bias) t = Tanh(b) y = MatMul(t, w)"
    return network([1, 16, 64], body, w=weights(64, 64), bias=weights(64))


def bright_on_three_channels():
    """Saturates without VNNI unless the pairs of weights restart at each tap."""
    model, samples = network([1, 3, 16, 16], "y = Conv(x, w)", w=1 + weights(16, 3, 3, 3))
    return model, [{"x": 1 - np.abs(sample["x"]) / 10} for sample in samples]


@pytest.mark.parametrize(
    ("source", "layers"),
    [
        (residual_network, 5),
        (volume, 2),
        (upsampling, 3),
        (perceptron, 2),
        (bright_on_three_channels, 1),
    ],
)
def test_layers_run_as_int8(core, tmp_path, source, layers):
    result = Quantized(tmp_path, source(), "--target", "openvino", "--prefer", "size")
    precisions, _, sqnr = run_openvino(core, result)
    assert len(precisions) == layers
    assert set(precisions) <= {"u8", "i8"}
    assert sqnr > 28


@pytest.mark.parametrize("middle", ["m = HardSwish(a)", "m = HardSigmoid<beta = 0.4>(a)"])
def test_a_hard_gate_takes_no_kernel_of_its_own(core, tmp_path, middle):
    body = f"a = Conv(x, w)  {middle}  y = Conv(m, w)"
    source = network([1, 16, 8, 8], body, w=weights(16, 16, 1, 1))
    _, types, sqnr = run_openvino(core, Quantized(tmp_path, source, "--target", "openvino"))
    assert not {"Math", "Eltwise"} & set(types)
    assert sqnr > 30


def test_a_pool_after_a_relu_works_on_bytes(core, tmp_path):
    result = Quantized(tmp_path, residual_network(), "--target", "openvino")
    compiled = core.compile_model(result.path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    kernels = [op.get_rt_info() for op in compiled.get_runtime_model().get_ordered_ops()]
    pools = [kernel for kernel in kernels if "Pool" in kernel["layerType"].value]
    assert pools[0]["runtimePrecision"].value == "u8"


def test_activations_and_the_residual_add_fuse_into_the_convolutions(core, tmp_path):
    result = Quantized(tmp_path, residual_network(), "--target", "openvino")
    _, types, _ = run_openvino(core, result)
    assert "Eltwise" not in types


def test_a_depthwise_layer_with_a_multiplier_becomes_a_true_one(core, tmp_path):
    body = "a = Conv(x, w) r = Relu(a) b = Conv<group = 64>(r, many) y = Conv(b, back)"
    constants = {"many": weights(256, 1, 3, 3), "back": weights(16, 256, 1, 1)}
    source = network([1, 16, 40, 40], body, w=weights(64, 16, 1, 1), **constants)
    result = Quantized(tmp_path, source, "--target", "openvino")
    assert onnx.helper.get_node_attr_value(result.node("b"), "group") == 256
    precisions, _, sqnr = run_openvino(core, result)
    assert precisions[1] == "u8"
    assert sqnr > 28


def without_vnni():
    return "--costs", ROOT / "src" / "quant" / "targets" / "openvino" / "costs_avx2.json"


def products(shape, declared=None, between="b = Add(a, bias) t = Tanh(b)"):
    body = f"a = MatMul(x, w) {between} y = MatMul(t, v)"
    constants = {"w": weights(512, 1024), "v": weights(1024, 256), "bias": weights(1024)}
    return network([*shape, 512], body, declared=declared, **constants)


def gemms():
    body = "a = Gemm<transB = 1, alpha = 0.5>(x, w, bias) t = Tanh(a) y = Gemm(t, v, x)"
    w, v = weights(1024, 512, fan_in=512), weights(1024, 512)
    return network([8, 512], body, declared="B,512", w=w, v=v, bias=weights(1024))


@pytest.mark.parametrize(
    "source",
    [
        products([2, 40]),
        products([2, 40], "B,S,512"),
        products([1, 6, 7], between="t = Add(a, bias)"),
        gemms(),
    ],
    ids=["tokens", "any tokens", "pixels", "rows"],
)
def test_without_vnni_a_product_is_a_convolution(core, tmp_path, source):
    result = Quantized(tmp_path, source, "--target", "openvino", *without_vnni())
    precisions, types, sqnr = run_openvino(core, result)
    assert (types.count("Convolution"), precisions) == (2, ["u8", "u8"])
    assert min(sqnr, result.sqnr()) > 30
    assert result.report["predicted_speedup"] > 1.2


def test_a_product_stays_one_for_any_cpu(tmp_path):
    result = Quantized(tmp_path, products([2, 40]), "--target", "openvino")
    assert (result.operators["MatMul"], result.operators["Conv"]) == (2, 0)


def test_rows_that_the_data_chooses_may_be_none(tmp_path):
    body = """top = ReduceMax<axes = [0, 2], keepdims = 0>(x) is_kept = Greater(top, zero)
        kept = Compress<axis = 1>(x, is_kept) y = MatMul(kept, w)"""
    source = network([1, 64, 512], body, w=weights(512, 1024), zero=0.0)
    result = Quantized(
        tmp_path, source, "--target", "openvino", "--prefer", "size", *without_vnni()
    )
    assert run_ort(result.path, [{"x": -np.ones((1, 64, 512), "f")}])[0]["y"].shape == (1, 0, 1024)


@pytest.mark.parametrize("target", ["openvino", "onnxruntime"])
@pytest.mark.parametrize(("read", "axis"), [("x", 0), ("r", 2), ("t", 3)])
def test_a_model_that_reads_its_sizes_keeps_its_biases(core, tmp_path, target, read, axis):
    body = f"""a = Conv<strides = [2, 2]>(x, stem, bias) r = Relu(a) b = Conv(r, w, bias)
        t = Relu(b) c = Conv(t, w, bias) sizes = Shape({read}) size = Gather(sizes, axis)
        shape = Concat<axis = 0>(size, ones) mask = ConstantOfShape(shape) zero = ReduceMax(mask)
        y = Add(c, zero)"""
    layers = {"stem": weights(32, 3, 7, 7), "w": weights(32, 32, 1, 1), "bias": 4 * weights(32)}
    source = network([2, 3, 32, 32], body, declared="B,3,H,W", axis=[axis], ones=[1] * 3, **layers)
    result = Quantized(tmp_path, source, "--target", target)
    precisions, _, sqnr = run_openvino(core, result)
    assert precisions == ["u8"] * 3
    assert min(sqnr, result.sqnr()) > 30
