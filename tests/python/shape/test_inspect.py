"""`inspect`, and that inference finds what is there to be found."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness import make_model, onnxquant, save_model
from shape_proof import inspect


@pytest.fixture
def infer(tmp_path):
    """Gives the shapes and the symbols of a model, each by name."""

    def run(model, flags=("--no-prepare",)):
        found = inspect(save_model(model, tmp_path), *flags)
        shapes = {value["name"]: value["shape"] for value in found["inputs"] + found["values"]}
        return shapes, {symbol["name"]: symbol for symbol in found["symbols"]}

    return run


def test_attention_heads_resolve_to_the_inputs_sizes(infer):
    text = """g (float[batch, seq, 48] x) => (float[] y) {
        sizes = Shape <end = 2> (x)
        split = Concat <axis = 0> (sizes, heads)
        headed = Reshape (x, split)
        q = Transpose <perm = [0, 2, 1, 3]> (headed)
        k = Transpose <perm = [0, 2, 3, 1]> (headed)
        scores = MatMul (q, k)
        rows = Reshape (x, flat)
        back = Concat <axis = 0> (sizes, width)
        restored = Reshape (rows, back)
        length = Shape <start = 1, end = 2> (x)
        positions = Slice (table, zero, length)
        y = Add (restored, positions)
    }"""
    constants = {"heads": [-1, 8], "flat": [-1, 48], "width": [48], "zero": [0]}
    shapes, symbols = infer(make_model(text, **constants, table=np.zeros((64, 48))))
    assert shapes["scores"] == ["batch", 6, "seq", "seq"]
    assert shapes["rows"] == ["batch*seq", 48]
    assert shapes["positions"] == ["min(seq, 64)", 48]
    assert shapes["y"] == ["batch", "seq", 48]
    assert list(symbols) == ["batch", "seq"]


def test_an_image_that_a_convolution_reads_is_not_empty(infer):
    text = """g (float[n, 3, h, w] x) => (float[] y) {
        features = Conv <strides = [2, 2], pads = [1, 2, 1, 2]> (x, kernel)
        height = Shape <start = 2, end = 3> (features)
        target = Concat <axis = 0> (height, rest)
        y = Reshape (features, target)
    }"""
    shapes, symbols = infer(make_model(text, kernel=np.zeros((4, 3, 3, 3)), rest=[-1]))
    assert [symbols[name]["min"] for name in "nhw"] == [0, 1, 0]
    assert shapes["y"][0] == "(h + 1)//2"


def test_sizes_computed_in_float_resolve_once_the_model_is_prepared(infer):
    text = """g (float[5] x) => (float[] y) {
        size = Shape (x)
        real = Cast <to = 1> (size)
        scaled = Mul (real, factor)
        repeats = Cast <to = 7> (scaled)
        y = Tile (x, repeats)
    }"""
    assert infer(make_model(text, factor=0.5), flags=())[0]["y"] == [10]


DETECTOR = """g (float[1, 50, 4] boxes, float[1, 2, 50] scores) => (float[] y) {
    [nms] kept = NonMaxSuppression (boxes, scores, most)
    index = Gather <axis = 1> (kept, two)
    number = Cast <to = 1> (index)
    y = Add (number, thirty)
}"""


def detector():
    return make_model(DETECTOR, most=[20], two=2, thirty=np.zeros(30))


def test_a_data_dependent_size_has_its_node_and_bound(infer):
    shapes, symbols = infer(detector())
    count = symbols[shapes["kept"][0]]
    assert (count["source"], count["min"], count["max"]) == ("data", 0, 40)
    assert count["origin"] == "NonMaxSuppression 'nms'"
    assert shapes["y"] == [30]
    assert shapes["number"] == [count["name"]]


def test_a_size_that_may_be_zero_is_not_trusted_in_reshape(infer):
    text = """g (float[4, 6] x, float[n] other) => (float[] y) {
        size = Shape (other)
        target = Concat <axis = 0> (size, rest)
        y = Reshape (x, target)
    }"""
    shapes, _ = infer(make_model(text, rest=[-1]))
    assert shapes["y"][0] != "n"


def test_a_count_may_be_zero_together_with_an_inputs_size(infer):
    text = """g (float[a, 6] x, bool[6] mask) => (float[] y) {
        kept = Compress <axis = 1> (x, mask)
        sizes = Shape (kept)
        target = Gather (sizes, swap)
        y = Reshape (kept, target)
    }"""
    shapes, _ = infer(make_model(text, swap=[1, 0]))
    assert shapes["y"][0] != shapes["kept"][1]


def test_sizes_that_may_be_one_broadcast_to_a_third_that_is_shared(infer):
    text = """g (float[n] a, float[m] b) => (float[] y) {
        p = Add (a, b)
        q = Mul (b, a)
        r = Add (p, q)
        y = Add (r, a)
    }"""
    shapes, _ = infer(make_model(text))
    assert shapes["p"] == shapes["q"] == shapes["y"]
    assert shapes["y"] not in (["n"], ["m"])


def test_only_real_names_tie_input_sizes_together(infer):
    model = make_model("g (float[n, w, w, k] a, float[n, w, k] b) => (float[] y) { y = Neg (a) }")
    for declared in model.graph.input:
        declared.type.tensor_type.shape.dim[-1].dim_param = "?"
    shapes, _ = infer(model)
    assert shapes["a"] == ["n", "a_1", "a_2", "a_3"]
    assert shapes["b"] == ["n", "b_1", "b_2"]


CUSTOM = """g (float[n, 3, 8, 8] x) => (float[1, 1] y, float[n, 7] z) {
    [warp] warped, z = acme.Warp (x)
    y = Conv (warped, w)
}"""


def custom():
    return make_model(CUSTOM, domains={"acme": 1}, w=np.zeros((5, 3, 1, 1)))


def test_inference_goes_on_after_an_unknown_operator_and_believes_no_declared_size(infer):
    model = custom()
    model.graph.value_info.append(helper.make_tensor_value_info("warped", TensorProto.FLOAT, [9]))
    shapes, symbols = infer(model)
    assert (len(shapes["y"]), shapes["y"][1]) == (4, 5)
    assert [symbols[dim]["source"] for dim in shapes["z"]] == ["unknown_operator"] * 2


def test_a_function_body_serves_as_the_shape_rule(infer):
    text = "g (float[n, 5] x, int64[n] t) => (float[] y) {"
    text += 'y = NegativeLogLikelihoodLoss <reduction = "none"> (x, t) }'
    assert infer(make_model(text))[0]["y"] == ["n"]


def test_json_lists_what_cannot_run(tmp_path):
    found = inspect(save_model(custom(), tmp_path))
    assert found["version"] == 1
    assert [entry["operator"] for entry in found["unsupported"]] == ["acme::Warp"]
    assert [output["name"] for output in found["outputs"]] == ["y", "z"]


def test_text_names_each_unknown_and_what_cannot_run(tmp_path):
    path = save_model(detector(), tmp_path)
    text = onnxquant("inspect", path).stdout
    assert "0 to 40  depends on the data at NonMaxSuppression 'nms'" in text
    assert "number" not in text
    assert "number" in onnxquant("inspect", "--all", path).stdout
    text = onnxquant("inspect", save_model(custom(), tmp_path)).stdout
    assert "Cannot run\n  acme::Warp" in text
