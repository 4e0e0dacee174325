"""What onnx's backend tests cover thinly: unusual modes, empty tensors and bad inputs."""

import itertools

import numpy as np
import onnx
import pytest

from harness import ROOT, make_model, onnxquant, save_model, save_samples
from single_node import Fed, Node, floats, ints, levels, normal

F, U8, I8 = np.float32, np.uint8, np.int8
IMAGE = normal(2, 3, 7, 9)
REGIONS = floats([0, 0, 17, 13], [-6, 2, 5.5, 30], [4, 4, 4, 4], [3.3, 1.2, 9.1, 8.7])


def reductions():
    for name in ["Sum", "Mean", "Prod", "Min", "Max", "L1", "L2", "SumSquare", "LogSumExp"]:
        yield Node(f"Reduce{name}", normal(3, 4, 1, 5, 11), ints(0, -2), keepdims=0)
    for axes in [(0,), (1, 2), (2, 3)]:
        yield Node("ReduceMean", normal(5, 40, 30, 21), ints(*axes))
    yield Node("ReduceMax", normal(3, 70), Fed(ints(1)))
    yield Node("ReduceSum", normal(0, 4), ints(1))
    yield Node("ReduceSum", normal(3, 0, 4), ints(1))
    yield Node("ReduceMean", ints([7, 2], [-7, 2], dtype=np.int32), ints(1))
    yield Node("ReduceMin", levels(I8, 5, 20), ints(0))
    yield Node("CumSum", ints([1, -2, 3], [4, 5, -6]), np.int64(0), exclusive=1, reverse=1)


def orderings():
    ties = np.round(normal(3, 50, 4))
    for largest in (0, 1):
        yield Node("TopK", ties, ints(7), outputs=2, axis=1, largest=largest)
        yield Node("ArgMax", ties, axis=1, select_last_index=largest)
    yield Node("TopK", normal(0), Fed(ints(0)), outputs=2)
    yield Node("ArgMin", levels(np.int32, 4, 5), keepdims=0)
    yield Node("Unique", ties, outputs=4, sorted=0)
    yield Node("Unique", np.sign(normal(2, 30)), outputs=4, axis=1)


def detections():
    boxes, scores = np.abs(normal(2, 200, 4)), Fed(np.round(normal(2, 3, 200), 1))
    for centered in (0, 1):
        limits = ints(40), floats(0.3), floats(0.1)
        yield Node("NonMaxSuppression", boxes, scores, *limits, center_point_box=centered)
    yield Node("NonMaxSuppression", boxes, scores, ints(2**63 - 1), floats(0.5))
    yield Node("NonMaxSuppression", normal(1, 0, 4), Fed(normal(1, 1, 0)), ints(5))
    pooled = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    for opset, ratio in itertools.product((13, 16), (0, 2)):
        regions = Fed(REGIONS), ints(1, 0, 0, 1)
        yield Node("RoiAlign", IMAGE, *regions, opset=opset, sampling_ratio=ratio, **pooled)
    yield Node("RoiAlign", IMAGE, Fed(normal(0, 4)), Fed(ints()), **pooled)
    numbered = np.hstack([floats([1], [0], [0], [1]), REGIONS])
    yield Node("MaxRoiPool", IMAGE, Fed(numbered), pooled_shape=[2, 3], spatial_scale=0.5)


def resamplings():
    mappings = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
    for mapping, mode in itertools.product(
        [*mappings, "asymmetric"], ["nearest", "linear", "cubic"]
    ):
        modes = {"mode": mode, "coordinate_transformation_mode": mapping}
        yield Node("Resize", IMAGE, None, floats(1, 1, 0.6, 2.5), **modes)
    for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]:
        yield Node(
            "Resize", levels(U8, 1, 2, 6, 14), None, None, ints(1, 2, 3, 49), nearest_mode=rounding
        )
    yield Node("Resize", normal(1, 2, 3, 4, 5), None, Fed(floats(1, 1, 2, 2, 2)), mode="linear")
    yield Node("Resize", normal(1, 5, 6, 3), None, floats(1, 2, 2, 1), mode="linear")
    yield Node(
        "Resize", normal(1, 2, 30, 41), None, None, ints(1, 2, 7, 9), mode="cubic", antialias=1
    )
    for size in range(3, 14, 2):
        yield Node("Resize", normal(1, 1, 14, 20), None, None, ints(1, 1, size, 2 * size))
    yield Node("Resize", normal(0, 2, 3, 3), None, floats(1, 1, 2, 2))
    grid = Fed(normal(2, 5, 6, 2) * 2)
    paddings = ["zeros", "border", "reflection"]
    for mode, padding, aligned in itertools.product(
        ["linear", "nearest", "cubic"], paddings, (0, 1)
    ):
        yield Node(
            "GridSample", IMAGE, grid, mode=mode, padding_mode=padding, align_corners=aligned
        )
    offsets, mask = Fed(normal(2, 24, 4, 7)), Fed(normal(2, 12, 4, 7))
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 0]}
    inputs = normal(2, 4, 7, 9), normal(6, 2, 3, 2), offsets, normal(6), mask
    yield Node("DeformConv", *inputs, group=2, offset_group=2, **window)
    yield Node("Col2Im", normal(2, 12, 28), ints(7, 9), ints(3, 2), **window)


def recurrent(op_type, direction="bidirectional", peepholes=False, **attributes):
    ways, width = 1 + (direction == "bidirectional"), {"RNN": 5, "GRU": 15, "LSTM": 20}[op_type]
    weights = normal(ways, width, 4), normal(ways, width, 5) / 2, normal(ways, 2 * width)
    states = [Fed(normal(ways, 3, 5)) for _ in range(1 + (op_type == "LSTM"))]
    inputs = [normal(6, 3, 4), *weights, Fed(ints(6, 2, 4, dtype=np.int32)), *states]
    inputs += [normal(ways, 15)] * peepholes
    return Node(
        op_type, *inputs, outputs=1 + len(states), hidden_size=5, direction=direction, **attributes
    )


def recurrences():
    for op_type in ["RNN", "GRU", "LSTM"]:
        yield recurrent(op_type)
        yield recurrent(op_type, "reverse", clip=0.7)
    yield recurrent("GRU", linear_before_reset=1)
    yield recurrent("LSTM", peepholes=True)
    yield recurrent("LSTM", "forward", input_forget=1)
    functions = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    yield recurrent(
        "LSTM", "forward", activations=["HardSigmoid", "LeakyRelu", "Softsign"], **functions
    )


def algebra():
    yield Node("Einsum", normal(2, 3, 4, 5), Fed(normal(2, 3, 6, 5)), equation="bhid,bhjd->bihj")
    yield Node("Einsum", normal(2, 1, 3, 4), normal(1, 5, 4, 2), equation="...ij,...ja->...ai")
    yield Node("Einsum", normal(3, 3, 2), normal(2, 4), normal(4, 5), equation="iij,jk,kl->li")
    yield Node("Einsum", normal(3, 4), normal(5), equation="ij,k->ki")
    packed = normal(2, 5, 24), Fed(normal(2, 7, 12)), Fed(normal(2, 7, 6)), normal(5, 7)
    yield Node("Attention", *packed, opset=23, q_num_heads=4, kv_num_heads=2, is_causal=1)
    yield Node("Det", normal(3, 6, 6))
    yield Node("DFT", normal(2, 11, 3, 2), np.int64(13), np.int64(1), inverse=1)
    yield Node("DFT", normal(2, 20, 1), np.int64(16), onesided=1)
    yield Node("STFT", normal(2, 1000, 1), np.int64(160), normal(400))


def quantizations():
    weights = normal(6, 10, 3) * 20
    for dtype in (U8, I8, np.uint16, np.int16):
        yield Node("QuantizeLinear", np.arange(-600, 600, dtype=F) / 4, F(0.5), dtype(3))
    for axis, block in [(0, 0), (1, 0), (-1, 0), (1, 4), (2, 2)]:
        shape = list(weights.shape) if block else [weights.shape[axis]]
        if block:
            shape[axis] = -(-shape[axis] // block)
        parameters = np.abs(normal(*shape)) + 0.1, levels(I8, *shape) // 4
        yield Node("QuantizeLinear", weights, *parameters, axis=axis, block_size=block)
        yield Node(
            "DequantizeLinear", levels(I8, 6, 10, 3), *parameters, axis=axis, block_size=block
        )
    yield Node("DequantizeLinear", levels(np.int32, 7), normal(7), axis=0)
    yield Node("DequantizeLinear", levels(U8, 70), np.float16(0.5), U8(9))
    yield Node("DynamicQuantizeLinear", normal(5, 300), outputs=3)
    yield Node("DynamicQuantizeLinear", np.zeros(4, F), outputs=3)
    # Sums that a float holds, that it holds in two parts, and that it does not.
    for depth in (40, 3000, 20000):
        yield Node(
            "MatMulInteger",
            levels(U8, 2, 3, depth) | 128,
            levels(U8, depth, 5) | 128,
            U8(1),
            levels(U8, 5) // 16,
        )
    yield Node("ConvInteger", levels(U8, 1, 64, 40, 40), levels(U8, 64, 64, 3, 3), pads=[1] * 4)
    for channels in (4, 400):
        factors = levels(U8, 1, channels, 6, 6) | 128, levels(U8, 8, channels // 2, 3, 3) | 128
        yield Node("ConvInteger", *factors, U8(7), U8(2), group=2, pads=[1, 1, 1, 1])
    x, y = (levels(U8, 2, 3, 6, 6), F(0.02), U8(120)), (F(0.11), U8(100))
    filters = levels(U8, 4, 3, 3, 3), floats(0.01, 0.02, 0.003, 0.004), np.full(4, 128, U8)
    yield Node("QLinearConv", *x, *filters, *y, ints(900, -5, 70, 0, dtype=np.int32))
    yield Node("QLinearMatMul", *x, levels(U8, 6, 4), *filters[1:], *y)


FAMILIES = reductions, orderings, detections, resamplings, recurrences, algebra, quantizations


@pytest.mark.parametrize("node", [node for family in FAMILIES for node in family()], ids=repr)
def test_matches_onnx_runtime(node, tmp_path):
    node.assert_gives(node.run_ort(), tmp_path)


W, R = normal(1, 8, 3), normal(1, 8, 2)
BAD_NODES = [
    (Node("ReduceSum", IMAGE, ints(4)), "axis 4"),
    (Node("CumSum", IMAGE, np.int64(-5)), "axis -5"),
    (Node("ArgMax", normal(0, 2)), "empty"),
    (Node("TopK", IMAGE, ints(10), outputs=2), "k is 10"),
    (Node("TopK", IMAGE, ints(-1), outputs=2), "k is -1"),
    (Node("NonMaxSuppression", normal(1, 5, 4), normal(1, 1, 6)), "boxes must have shape"),
    (Node("RoiAlign", IMAGE, REGIONS, ints(0, 1, 2, 0)), "batch index 2"),
    (Node("RoiAlign", IMAGE, REGIONS, ints(0)), "rois must have shape"),
    (Node("RoiAlign", IMAGE, REGIONS * 1e20, ints(0, 0, 0, 0)), "samples a side"),
    (Node("MaxRoiPool", IMAGE, floats([-1, 0, 0, 1, 1]), pooled_shape=[1, 1]), "batch index -1"),
    (Node("Resize", IMAGE, None, floats(2, 2)), "scales must have shape"),
    (Node("Resize", IMAGE, None, floats(1, 1, np.nan, 1)), "scale of nan"),
    (Node("Resize", IMAGE, None, None, ints(2, 3, -1, 4)), "negative dim"),
    (Node("Resize", IMAGE, None, None, ints(2, 3, 10**6, 10**6)), "over the limit"),
    (Node("Resize", normal(0), None, None, ints(3)), "empty shape"),
    (Node("Resize", IMAGE, None, floats(1, 1, 2, 2), mode="area"), "unknown mode"),
    (Node("GridSample", IMAGE, normal(1, 2, 2, 2)), "does not fit"),
    (Node("DeformConv", IMAGE, normal(1, 3, 1, 1), normal(2, 2, 7, 8)), "offset must have shape"),
    (Node("Col2Im", normal(1, 4, 5), ints(3, 3), ints(2, 2)), "does not hold"),
    (Node("LSTM", normal(4, 1, 5), W, R, hidden_size=2), "W must have shape"),
    (
        Node("LSTM", normal(4, 1, 3), W, R, None, ints(5, dtype=np.int32), hidden_size=2),
        "length is 5",
    ),
    (Node("Einsum", normal(2, 3), normal(4), equation="ij,j"), "broadcast"),
    (Node("Einsum", normal(2, 3), equation="ijk->i"), "does not fit rank 2"),
    (Node("Einsum", normal(2, 3), equation="ij->ii"), "repeated letter"),
    (Node("Attention", IMAGE, IMAGE, normal(2, 3, 6, 9), opset=23), "V must have shape"),
    (Node("Attention", IMAGE, IMAGE, IMAGE, normal(4, 7), opset=23), "broadcast"),
    (Node("GroupedMatMul", normal(1, 3), W, ints([1]), opset=29, transB=1), "no group 1"),
    (Node("Unpack", levels(U8, 2), np.int64(9), opset=29, bits=2), "cannot hold"),
    (Node("Det", normal(2, 3)), "square"),
    (Node("DFT", normal(1, 4, 1), np.int64(0)), "length of a transform"),
    (Node("STFT", normal(1, 9, 1), np.int64(0), normal(4)), "frame_step"),
    (Node("STFT", normal(1, 9, 1), np.int64(1), normal(10)), "longer than the signal"),
    (
        Node("MelWeightMatrix", np.int64(4), np.int64(16), np.int64(100), F(0), F(900)),
        "half the sample rate",
    ),
    (Node("QuantizeLinear", IMAGE, floats(1, 2)), "scale must have shape"),
    (Node("DequantizeLinear", levels(U8, 2, 3), floats(1, 2, 3), levels(U8, 2)), "zero point"),
    (Node("MatMulInteger", levels(U8, 1, 3), levels(U8, 3, 1), levels(U8, 4)), "does not fit"),
]


@pytest.mark.parametrize(("node", "cause"), BAD_NODES, ids=str)
def test_bad_input_is_named(node, cause, tmp_path):
    paths = save_samples([node.feeds], tmp_path), save_model(node.model, tmp_path), tmp_path / "out"
    message = onnxquant("run", "--no-prepare", "--data", *paths, status=1).stderr
    assert cause in message
    assert "'it'" in message


def test_sampling_outside_all_bounds_gives_zeros():
    grid = floats([[[np.nan, 0], [np.inf, 0], [0, -1e30]]])
    assert not Node("GridSample", IMAGE[:1], grid).run()[0]["y0"].any()


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        (Node("RandomNormalLike", np.zeros(10000, F), mean=3.0, scale=2.0), 3, 2),
        (Node("RandomUniformLike", np.zeros(10000, F), low=2.0, high=8.0), 5, 3**0.5),
        (Node("Bernoulli", np.full(10000, 0.2, F)), 0.2, 0.4),
        (Node("Multinomial", np.log(floats([1, 8, 1])), sample_size=10000), 1, 0.2**0.5),
    ],
    ids=str,
)
def test_random_values_repeat_and_have_their_distribution(node, mean, deviation):
    values = node.run()[0]["y0"]
    np.testing.assert_array_equal(values, node.run()[0]["y0"])
    np.testing.assert_allclose(
        [values.mean(), values.std()], [mean, deviation], atol=deviation / 20
    )


def test_a_later_opset_is_known_until_a_node_uses_what_is_new():
    future = onnx.defs.onnx_opset_version() + 5
    assert Node("ReduceSum", floats(1, 2), opset=future, keepdims=0).run()[0]["y0"] == 3
    assert Node("ReduceSum", floats(1, 2), opset=future, novelty=1).run(status=1) == []
    assert Node("ReduceSum", floats(1, 2), ints(0), ints(0), opset=future).run(status=1) == []


def test_an_output_that_the_operator_does_not_have_is_an_error(tmp_path):
    model = make_model("g (float[2] x) => (float[2] y, float[2] z) { y, z = Relu(x) }")
    data = save_samples([{"x": floats(1, 2)}], tmp_path)
    done = onnxquant("run", "--data", data, save_model(model, tmp_path), tmp_path / "out", status=1)
    assert "cannot compute output 1" in done.stderr


def test_the_operators_page_is_current():
    page = (ROOT / "docs" / "operators.md").read_text()
    assert page == onnxquant("operators").stdout, "run: onnxquant operators > docs/operators.md"
