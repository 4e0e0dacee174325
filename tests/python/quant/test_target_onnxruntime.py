"""What is planned as integer runs as integer in ONNX Runtime, and nothing else does."""

import numpy as np
import onnx
import pytest

from harness import onnxquant, run_ort, save_model, save_samples
from quantized import PADDED, Quantized, network, residual_network, weights

FLOAT_LAYERS = ("Conv", "FusedConv", "Gemm", "FusedGemm", "MatMul", "FusedMatMul")


def float_layers(kernels):
    return sum(kernels[name] for name in FLOAT_LAYERS)


def integer_products(kernels):
    return kernels["QGemm"] + kernels["MatMulIntegerToFloat"] + kernels["QLinearMatMul"]


def sandwich(middle, channels=64, side=32, **constants):
    """`middle` makes `b` from `a`, between two convolutions that clearly gain as integer."""
    body = f"a = Conv<{PADDED}>(x, first) {middle} y = Conv<{PADDED}>(b, last)"
    ends = {"first": weights(64, 64, 3, 3), "last": weights(64, channels, 3, 3)}
    return network([1, 64, side, side], body, **ends, **constants)


def test_a_residual_network_is_integer_from_end_to_end(tmp_path):
    result = Quantized(tmp_path, residual_network(), "--prefer", "size")
    kernels = result.kernels()
    assert (kernels["QLinearConv"], kernels["QLinearAdd"], kernels["QGemm"]) == (4, 1, 1)
    assert (kernels["QuantizeLinear"], kernels["DequantizeLinear"]) == (1, 0)
    assert kernels["Relu"] == kernels["Clip"] == float_layers(kernels) == 0
    assert result.reasons() == {}
    assert result.report["predicted_speedup"] > 1.3
    assert result.model.opset_import[0].version == 17
    assert result.sqnr() > 28


@pytest.mark.parametrize(
    "flags", [("--weights", "uint8"), ("--per-tensor",), ("--activations", "int8")], ids=str
)
def test_other_types_run_as_integer_too(tmp_path, flags):
    result = Quantized(tmp_path, sandwich("b = Relu(a)"), *flags)
    assert result.kernels()["QLinearConv"] == 2
    assert result.constants["first_q"].dtype == ("uint8" if "uint8" in flags else "int8")
    assert result.constants["first_scale"].size == (1 if "--per-tensor" in flags else 64)
    assert result.constants["x_zero_point"].dtype == ("int8" if "int8" in flags else "uint8")
    assert result.sqnr() > 28


@pytest.mark.parametrize(
    "flags", [("--activations", "int8", "--weights", "uint8"), ("--float-type", "fp16")], ids=str
)
def test_types_without_kernels_are_a_usage_error(tmp_path, flags):
    path = save_model(residual_network()[0], tmp_path)
    done = onnxquant("static", *flags, "--calib", tmp_path, path, tmp_path / "out.onnx", status=2)
    assert "onnxruntime has no" in done.stderr


@pytest.mark.parametrize("dims", ["8,64", "n,64", "1,8,64", "n,m,64"])
@pytest.mark.parametrize(
    "after",
    ["b = Add(a, bias)", "c = Add(bias, a) b = Relu(c)", "b = Relu(a)", "b = Add(a, x)"],
    ids=["bias", "bias-relu", "relu", "residual"],
)
def test_a_matmul_stays_integer_whatever_follows_it(tmp_path, dims, after):
    shape = [1, 8, 64][-len(dims.split(",")) :]
    body = f"a = MatMul(x, w) {after} y = MatMul(b, w)"
    result = Quantized(
        tmp_path, network(shape, body, None, dims, w=weights(64, 64), bias=weights(64))
    )
    kernels = result.kernels()
    assert (integer_products(kernels), float_layers(kernels)) == (2, 0)
    assert result.sqnr() > 30


@pytest.mark.parametrize("product", ["MatMul(x, w)", "Gemm(x, w, bias)"])
@pytest.mark.parametrize("clamp", ["Relu(a)", "Clip(a, low, high)"])
def test_a_product_stays_integer_before_a_clamp_whose_result_is_float(tmp_path, product, clamp):
    body = f"a = {product} b = {clamp} c = Tanh(b) y = MatMul(c, w)"
    constants = {"w": weights(64, 64), "bias": weights(64), "low": -1.0, "high": 2.0}
    result = Quantized(tmp_path, network([8, 64], body, **constants))
    kernels = result.kernels()
    assert (integer_products(kernels), float_layers(kernels)) == (2, 0)
    assert result.sqnr() > 30


@pytest.mark.parametrize("addend", [(32,), (8, 32), (8, 1), ()], ids=str)
def test_a_gemm_with_factors_and_any_addend_is_integer(tmp_path, addend):
    body = "y = Gemm<alpha = 0.5, beta = 2.0, transA = 1, transB = 1>(x, w, c)"
    addend = np.random.default_rng(0).normal(size=addend)
    result = Quantized(tmp_path, network([64, 8], body, w=weights(32, 64), c=addend))
    assert result.kernels()["QGemm"] == 1
    assert result.sqnr() > 35


def test_a_transformer_block_has_pairs_only_before_its_weights(tmp_path):
    body = """
        n = LayerNormalization(x, gain, bias)
        q = MatMul(n, w)  k = MatMul(n, v)  kt = Transpose<perm = [0, 2, 1]>(k)
        scores = MatMul(q, kt)  small = Mul(scores, eighth)  p = Softmax(small)
        mixed = MatMul(p, n)  o = MatMul(mixed, w)  ob = Add(o, bias)  y = Add(ob, x)"""
    constants = {"w": weights(64, 64), "v": -weights(64, 64).T, "bias": weights(64)}
    source = network([1, 8, 64], body, gain=np.ones(64), eighth=0.125, **constants)
    result = Quantized(tmp_path, source)
    assert {n.input[0] for n in result.nodes if n.op_type == "QuantizeLinear"} == {"n", "mixed"}
    assert integer_products(result.kernels()) == 3
    assert result.reasons()["scores"] == "no_weights"
    assert result.sqnr() > 30


@pytest.mark.parametrize(
    "middle",
    [
        "kept = Conv(a, w) b = Relu(kept)",
        "kept = Conv(a, w) b = MaxPool<kernel_shape = [2, 2]>(kept)",
        "t = Transpose<perm = [0, 1, 3, 2]>(a) kept = Conv(t, w) b = Identity(kept)",
    ],
)
def test_an_excluded_convolution_between_pairs_stays_float(tmp_path, middle):
    result = Quantized(tmp_path, sandwich(middle, w=weights(64, 64, 1, 1)), "--exclude", "kept")
    kernels = result.kernels()
    assert (kernels["QLinearConv"], float_layers(kernels)) == (2, 1)
    assert result.reasons()["kept"] == "excluded"


def test_a_max_pool_after_a_float_convolution_stays_float(tmp_path):
    """With channels first, its uint8 kernel is a hundred times slower."""
    source = sandwich("b = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(a)")
    result = Quantized(tmp_path, source, "--exclude", "a", "--prefer", "size")
    assert result.kernels()["QLinearConv"] == 1
    optimized = onnx.load(tmp_path / "optimized.onnx").graph.node
    order = [node.op_type for node in optimized]
    assert order.index("MaxPool") < order.index("QuantizeLinear")


def test_an_excluded_product_between_pairs_stays_float(tmp_path):
    body = """a = Conv(x, k)  f = Flatten(a)  kept = MatMul(f, w)  b = Add(kept, bias)  r = Relu(b)
              y = MatMul(r, w)"""
    constants = {"k": weights(4, 4, 1, 1), "w": weights(64, 64), "bias": weights(64)}
    result = Quantized(tmp_path, network([1, 4, 4, 4], body, 2, **constants), "--exclude", "kept")
    kernels = result.kernels()
    assert (integer_products(kernels), float_layers(kernels)) == (1, 1)


@pytest.mark.parametrize(
    ("middle", "kernel"),
    [
        ("b = AveragePool<kernel_shape = [3, 3], dilations = [1, 1]>(a)", "AveragePool"),
        ("b = Softmax(a)", "Softmax"),
    ],
)
def test_operators_that_are_slow_as_integer_stay_float(tmp_path, middle, kernel):
    kernels = Quantized(tmp_path, sandwich(middle, opset=19)).kernels()
    assert (kernels["QLinearConv"], kernels[kernel]) == (2, 1)


@pytest.mark.parametrize(
    "middle",
    [
        "b = HardSwish(a)",
        "s = Add(a, three) c = Clip(s, zero, six) g = Div(c, six) b = Mul(a, g)",
        "g = HardSigmoid(a) b = Mul(g, a)",
    ],
)
def test_a_hard_swish_runs_as_an_integer_add_and_mul(tmp_path, middle):
    result = Quantized(tmp_path, sandwich(middle, zero=0.0, three=3.0, six=6.0))
    kernels = result.kernels()
    assert (kernels["QLinearAdd"], kernels["QLinearMul"], kernels["QuantizeLinear"]) == (1, 1, 1)
    assert result.sqnr() > 29
    assert result.sqnr(optimize=False) > 29


def test_a_depthwise_convolution_with_a_multiplier_becomes_a_true_one(tmp_path):
    middle = f"b = Conv<group = 64, {PADDED}>(a, w)"
    result = Quantized(tmp_path, sandwich(middle, channels=128, w=weights(128, 1, 3, 3)))
    assert [a.i for a in result.node("b").attribute if a.name == "group"] == [128]
    assert result.kernels()["QLinearConv"] == 3
    assert result.sqnr() > 27


def test_a_convolution_on_three_channels_is_padded_to_four(tmp_path):
    source = network([1, 3, 128, 128], "y = Conv<strides = [2, 2]>(x, w)", w=weights(32, 3, 3, 3))
    result = Quantized(tmp_path, source, "--prefer", "size")
    stored = result.constants["w_q"].astype(int)
    assert stored.shape == (32, 4, 3, 3)
    assert np.abs(stored[:, 0::2] + stored[:, 1::2]).max() <= 128
    assert result.kernels()["QLinearConv"] == 1
    assert result.sqnr() > 31


def thin_layer():
    body = f"y = Conv<group = 512, {PADDED}>(x, w)"
    return network([1, 512, 48, 48], body, w=weights(512, 1, 3, 3))


def test_a_layer_that_is_slower_as_integer_only_stores_its_weights(tmp_path):
    result = Quantized(tmp_path, thin_layer())
    assert result.reasons()["y"] == "weights_only"
    assert result.constants["w_q"].dtype == np.int8
    assert set(result.kernels()) <= {"Conv", "ReorderInput", "ReorderOutput"}
    assert result.sqnr() > 40


def test_prefer_size_quantizes_it_all_the_same(tmp_path):
    result = Quantized(tmp_path, thin_layer(), "--prefer", "size")
    assert result.kernels()["QLinearConv"] == 1
    assert result.report["predicted_speedup"] < 1


def test_a_transposed_convolution_computes_in_float_from_stored_weights(tmp_path):
    result = Quantized(tmp_path, sandwich("b = ConvTranspose(a, w)", w=weights(64, 64, 2, 2)))
    kernels = result.kernels()
    assert (kernels["QLinearConv"], kernels["ConvTranspose"], kernels["Cast"]) == (2, 1, 0)
    assert result.constants["w_q"].dtype == np.int8
    assert result.sqnr() > 27


def test_the_cost_model_reads_only_a_pools_window(tmp_path):
    body = "a = Conv(x, w)  b = Tanh<kernel_shape = 1>(a)  y = Conv(b, w)"
    model, samples = network([1, 8, 4, 4], body, w=weights(8, 8, 1, 1))
    files = [save_samples(samples, tmp_path), save_model(model, tmp_path), tmp_path / "out.onnx"]
    assert "2 of 2 layers" in onnxquant("static", "--calib", *files).stdout


def test_inputs_of_a_concat_share_its_grid(tmp_path):
    middle = "p = Conv(a, w) q = Conv(x, w) b = Concat<axis = 1>(p, q)"
    result = Quantized(tmp_path, sandwich(middle, w=weights(32, 64, 1, 1)))
    scales = {n.input[0]: n.input[1] for n in result.nodes if n.op_type == "QuantizeLinear"}
    assert scales["p"] == scales["q"] == scales["b"]
    assert result.kernels()["QLinearConcat"] == 1


def test_a_concat_of_unlike_ranges_stays_float(tmp_path):
    middle = "p = Conv(a, w) q = Conv(x, large) b = Concat<axis = 1>(p, q)"
    source = sandwich(middle, w=weights(32, 64, 1, 1), large=100 * weights(32, 64, 1, 1))
    assert Quantized(tmp_path, source).reasons()["b"] == "mixed_ranges"


def test_box_arithmetic_stays_float(tmp_path):
    body = """d = Conv(x, w)  flat = Reshape(d, rows)  e = Sigmoid(flat)  boxes = Mul(e, flat)
              top, index = TopK<axis = 0>(boxes, k)  y = Add(top, top)"""
    constants = {"w": weights(8, 8, 1, 1), "rows": np.array([-1, 4]), "k": np.array([5])}
    result = Quantized(tmp_path, network([1, 8, 8, 8], body, 2, **constants))
    assert {n.input[0] for n in result.nodes if n.op_type == "QuantizeLinear"} == {"x", "d"}
    assert result.reasons()["boxes"] == "coordinates"
    assert result.reasons()["y"] == "after_last_layer"


def branching(threshold):
    body = """
        a = Conv(x, w)  first = ReduceMean<keepdims = 0>(x)  up = Greater(first, threshold)
        y = If(up) <then_branch = t() => (float[1, 8, 8, 8] high) { high = Conv(a, w) },
                    else_branch = e() => (float[1, 8, 8, 8] low) { low = Conv(a, v) }>"""
    constants = {"w": weights(8, 8, 1, 1), "v": -weights(8, 8, 1, 1), "threshold": threshold}
    model, samples = network([1, 8, 8, 8], body, **constants)
    return model, [*samples, {"x": -samples[0]["x"]}]


def test_layers_fuse_inside_branches(tmp_path):
    result = Quantized(tmp_path, branching(0.0))
    assert result.kernels()["QLinearConv"] == 3
    assert result.sqnr() > 30


@pytest.mark.parametrize(
    "between",
    [
        "b = Relu(r)",
        "b = Clip(r, , large)",
        "c = Transpose<perm = [0, 1, 3, 2]>(r)  b = Transpose<perm = [0, 1, 3, 2]>(c)",
    ],
)
def test_a_branch_reads_integers_from_nodes_that_the_runtime_drops(tmp_path, between):
    """Unguarded, ONNX Runtime aborts the process that loads this."""
    body = f"""
        a = Conv(x, w)  r = Relu(a)  {between}
        mean = ReduceMean<keepdims = 0>(x)  p = Greater(mean, zero)
        y = If(p) <then_branch = t () => (float[?,?,?,?] u) {{ u = Conv(b, w) }},
                   else_branch = e () => (float[?,?,?,?] v) {{ v = Conv(b, w) }}>"""
    source = network([1, 8, 4, 4], body, w=weights(8, 8, 1, 1), zero=0.0, large=100.0)
    result = Quantized(tmp_path, source, "--method", "minmax")
    assert result.kernels()["QLinearConv"] == 3
    assert result.sqnr() > 30


def test_a_branch_that_no_sample_takes_stays_float(tmp_path):
    result = Quantized(tmp_path, branching(-5.0))
    assert result.reasons()["low"] == "never_reached"
    assert result.kernels()["QLinearConv"] == 2


@pytest.mark.parametrize(("rows", "stored"), [(2048, True), (16, False)])
def test_a_table_is_looked_up_before_it_is_dequantized(tmp_path, rows, stored):
    table = weights(rows, 64) * np.logspace(-2, 2, rows)[:, None]
    body = "size = Abs(x) i = Cast<to = 7>(size) y = Gather(table, i)"
    result = Quantized(tmp_path, network([1, 32], body, 3, table=table))
    assert ("table_q" in result.constants) == stored
    assert result.kernels()["DequantizeLinear"] == 0
    assert result.sqnr() > 40


def test_a_float16_model_runs_as_integer_and_keeps_its_interface(tmp_path):
    model, samples = residual_network()
    for tensor in model.graph.initializer:
        half = onnx.numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(onnx.numpy_helper.from_array(half, tensor.name))
    for value in [*model.graph.input, *model.graph.output]:
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    samples = [{"x": sample["x"].astype(np.float16)} for sample in samples]
    result = Quantized(tmp_path, (model, samples))
    assert result.kernels()["QLinearConv"] == 4
    assert run_ort(result.path, samples)[0]["y"].dtype == np.float16
    assert result.sqnr() > 28


def test_a_partly_quantized_model_is_finished(tmp_path):
    (tmp_path / "first").mkdir()
    partly = Quantized(tmp_path / "first", residual_network(), "--include", "b")
    assert partly.kernels()["QLinearConv"] == 1
    assert partly.reasons()["a"] == "not_included"
    result = Quantized(tmp_path, (partly.model, partly.samples))
    assert result.kernels()["QLinearConv"] == 4
    assert result.sqnr() > 28


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize(("axis", "is_spelt_out"), [(1, True), (-3, True), (2, False), (3, False)])
def test_a_softmax_across_planes_is_spelt_out(tmp_path, opset, axis, is_spelt_out):
    body = f"a = Conv(x, w)  b = Mul(a, gain)  y = Softmax<axis = {axis}>(b)"
    constants = {"w": weights(24, 16, 1, 1), "gain": 1.5}
    source = network([2, 16, 12, 12], body, declared="B,16,H,W", opset=opset, **constants)
    result = Quantized(tmp_path, source)
    assert ("Softmax" not in result.kernels()) == is_spelt_out
    assert result.sqnr() > 28
    assert run_ort(result.path, [{"x": np.zeros((0, 16, 3, 3), "f")}])[0]["y"].shape == (
        0,
        24,
        3,
        3,
    )
