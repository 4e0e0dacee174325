"""The attributes, names and versions that importers rely on survive."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import all_nodes, make_model, onnxquant, save_model
from preprocessing import ints, noise, preprocess, preprocess_alike


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("y = Trilu<upper=1>(x)", "upper"),
        (
            "y = RoiAlign<sampling_ratio=0, output_height=1>(x, rois, batch)",
            "sampling_ratio output_height",
        ),
        ("y = LeakyRelu<alpha=0.01>(x)", "alpha"),
        ("y = MaxPool<kernel_shape=[2, 2], dilations=[1, 1]>(x)", "kernel_shape dilations"),
        (
            "y = AveragePool<kernel_shape=[2, 2], dilations=[1, 1], ceil_mode=0>(x)",
            "kernel_shape ceil_mode",
        ),
        ("y = AveragePool<kernel_shape=[2, 2], dilations=[1, 2]>(x)", "kernel_shape dilations"),
        ('y = ScatterND<reduction="none">(x, first, x)', ""),
        ('y = ScatterND<reduction="add">(x, first, x)', "reduction"),
    ],
)
def test_only_a_default_that_a_runtime_refuses_is_dropped(tmp_path, body, kept):
    text = f"g (float[1,2,4,4] x) => (float[?,?,?,?] y) {{ {body} }}"
    model = make_model(text, 19, rois=[[0.0, 0, 3, 3]], batch=ints(0), first=ints(0)[None])
    (node,) = preprocess_alike(model, tmp_path).graph.node
    assert [attribute.name for attribute in node.attribute] == kept.split()


def interface(graph):
    return [value.name for value in graph.input], [value.name for value in graph.output]


@pytest.mark.parametrize("command", ["preprocess", "dynamic"])
def test_the_subgraphs_of_an_unknown_operator_keep_their_names(tmp_path, command):
    text = """g (float[2,64] ids) => (float[2,64] logits) {
        outer = Identity(ids)
        found = my.Search<
            encoder = e (float[2,64] ids) => (float[2,64] logits, float[2,64] state) {
                logits = MatMul(ids, w) state = Identity(logits) },
            decoder = d (float[2,64] ids, float[2,64] state)
                    => (float[2,64] logits, float[2,64] same) {
                a = Sub(ids, outer) b = MatMul(a, w) logits = Identity(b)
                same = Identity(state) }>(ids)
        logits = Relu(found) }"""
    model = make_model(text, domains={"my": 1}, w=noise(64, 64))
    onnxquant(command, save_model(model, tmp_path), tmp_path / "out.onnx")
    result = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    before, after = (next(n for n in m.graph.node if n.domain).attribute for m in (model, result))
    assert [interface(body.g) for body in after] == [interface(body.g) for body in before]
    # The decoder's own `ids` hides the outer one, which it also reads.
    inner, outer = next(n for n in all_nodes(result.graph) if n.op_type == "Sub").input
    assert inner == "ids"
    assert [list(n.input) for n in result.graph.node if outer in n.output] == [["ids"]]


@pytest.mark.parametrize(
    ("element", "version"),
    [("INT8", 8), ("FLOAT8E4M3FN", 9), ("INT4", 10), ("FLOAT4E2M1", 11), ("UINT2", 13)],
)
@pytest.mark.parametrize("place", ["initializer", "attribute", "input"])
def test_the_ir_version_has_every_element_type(tmp_path, element, version, place):
    model = make_model("g (float[4] x) => (float[4] y) { y = my.Op(x, q) }", domains={"my": 1})
    model.ir_version = 13
    tensor = helper.make_tensor("q", getattr(TensorProto, element), [4], [1] * 4)
    if place == "initializer":
        model.graph.initializer.append(tensor)
    elif place == "input":
        model.graph.input.append(helper.make_tensor_value_info("q", tensor.data_type, [4]))
    else:
        del model.graph.node[0].input[1]
        model.graph.node[0].attribute.append(helper.make_attribute("q", tensor))
    assert preprocess(model, tmp_path).ir_version == version


def test_attributes_bring_their_external_data_along(tmp_path):
    model = make_model("g (float[4] x) => (float[4] y) { y = my.Op(x) }", domains={"my": 1})
    arrays = [noise(512, seed=seed) for seed in range(3)]
    first, *rest = (numpy_helper.from_array(array, f"t{i}") for i, array in enumerate(arrays))
    model.graph.node[0].attribute.extend(map(helper.make_attribute, ("one", "list"), (first, rest)))
    (tmp_path / "in").mkdir()
    source = tmp_path / "in" / "model.onnx"
    onnx.save(model, source, save_as_external_data=True, location="data", convert_attribute=True)
    onnxquant("preprocess", source, tmp_path / "out.onnx")
    one, many = onnx.load(tmp_path / "out.onnx").graph.node[0].attribute
    np.testing.assert_array_equal(
        [numpy_helper.to_array(t) for t in (one.t, *many.tensors)], arrays
    )
    assert [tensor.name for tensor in many.tensors] == ["t1", "t2"]


@pytest.mark.parametrize("rows", [1, -1])
def test_a_size_of_minus_one_is_saved_as_one_that_varies(tmp_path, rows):
    text = "g (float[1,32] x) => (float[1,1,8] y) { s = Concat<axis=0>(a, b) y = Reshape(x, s) }"
    model = make_model(text, a=ints(0), b=ints(-1, 8))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = rows
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = -1
    (output,) = preprocess_alike(model, tmp_path, [{"x": noise(1, 32)}]).graph.output
    assert not output.type.tensor_type.shape.dim[1].HasField("dim_value")
