"""Reading and writing ONNX files: odd ones load, bad ones are refused, and nothing is lost."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from caps import capped
from harness import make_model, onnxquant, ort_session, save_model
from preprocessing import ints, noise, op_types, preprocess, preprocess_alike

HEAD = "g (float[2] x) => (float[2] y)"


def refusal(model, folder):
    """The message, which names the file. Nothing is written."""
    path = folder / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    message = onnxquant("preprocess", path, status=1, **capped()).stderr
    assert "model.onnx" in message
    assert list(folder.iterdir()) == [path]
    return message


def with_functions(body, functions):
    header = '<domain: "f", opset_import: ["": 17, "f": 1]>'
    text = "\n".join([f"{HEAD} {{ {body} }}", *(f"{header} {f}" for f in functions)])
    return make_model(text, domains={"f": 1})


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("a = Add(x, y) y = Relu(a)", "cycle"),
        ("y = Add(x, y)", "cycle"),
        ("[sum] y = Add(x, ghost)", "Add 'sum' reads 'ghost'"),
        ("a = Relu(x)", "nothing produces the output 'y'"),
        ("y = Relu(x) y = Neg(x)", "'y' is defined twice"),
        ("x = Relu(x) y = Neg(x)", "'x' is defined twice"),
        ("y = Elu<alpha=1.0, alpha=2.0>(x)", "'alpha' twice"),
        ("y = Constant()", "has no value"),
        ("y = If(x)<then_branch = t () => (float p) { p = Neg(y) }>", "cycle"),
    ],
)
def test_a_broken_graph_is_refused(tmp_path, body, words):
    assert words in refusal(make_model(f"{HEAD} {{ {body} }}"), tmp_path)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "it is empty"),
        (b"<!DOCTYPE html><html>404</html>", "not a valid ONNX model"),
        (b"PK\3\4" + bytes(40), "PyTorch checkpoint"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
    ],
)
def test_a_file_of_another_kind_is_refused(tmp_path, contents, words):
    assert words in refusal(contents, tmp_path)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "takes 12 bytes, but there are 8"),
        ({"dims": [3], "float_data": [1, 2, 3, 4]}, "takes 12 bytes, but there are 16"),
        ({"dims": [2**31], "raw_data": bytes(1 << 15)}, "but there are 32768"),
        ({"dims": [-2]}, "negative dim"),
        ({"dims": [2**40, 2**40]}, "too large"),
        ({"dims": [2**40]}, "over the limit"),
        ({"dims": [1] * 33, "float_data": [1]}, "rank 33"),
        ({"data_type": 99}, "element type"),
    ],
)
def test_a_tensor_that_disagrees_with_its_dims_is_refused(tmp_path, fields, words):
    model = make_model(f"{HEAD} {{ y = Add(x, w) }}")
    model.graph.initializer.add(**{"name": "w", "data_type": 1, **fields})
    message = refusal(model, tmp_path)
    assert "'w'" in message
    assert words in message


def nested_graphs(depth):
    """Built in place, since protobuf will not copy so deep a message."""
    model = make_model(f"{HEAD} {{}}")
    graph, output = model.graph, "y"
    for level in range(depth):
        node = graph.node.add(op_type="Hold", domain="custom", input=["x"], output=[output])
        graph = node.attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
        output = graph.output.add(name=f"y{level}").name
    graph.node.add(op_type="Neg", input=["x"], output=[output])
    return model


def test_nesting_has_a_limit(tmp_path):
    assert "limit of 32" in refusal(nested_graphs(33), tmp_path)
    onnxquant("preprocess", save_model(nested_graphs(32), tmp_path), **capped())


def test_recursive_and_exploding_functions_are_refused(tmp_path):
    loop = ["A (i) => (o) { o = f.B(i) }", "B (i) => (o) { o = f.A(i) }"]
    assert "'A' calls itself" in refusal(with_functions("y = f.A(x)", loop), tmp_path)
    doubling = [f"F{n + 1} (i) => (o) {{ t = f.F{n}(i) o = f.F{n}(t) }}" for n in range(30)]
    model = with_functions("y = f.F30(x)", ["F0 (i) => (o) { o = Neg(i) }", *doubling])
    assert "expand to more than" in refusal(model, tmp_path)


def test_functions_are_inlined_with_their_defaults(tmp_path):
    functions = [
        "Leak <slope: float = 0.3> (i) => (o) { o = LeakyRelu<alpha: float = @slope>(i) }",
        """Both <k> (i, cap) => (o, p) { t = f.Leak<slope: float = @k>(i)
            c = Constant<value_float: float = @k>() o = Mul(t, c) p = Clip(t, "", cap) }""",
    ]
    body = "t = f.Leak(x) a, b = f.Both<k=0.7>(t) y = Add(a, b)"
    result = preprocess(with_functions(body, functions), tmp_path)
    assert not result.functions
    (y,) = ort_session(result).run(None, {"x": np.float32([-1, 2])})
    np.testing.assert_allclose(y, [-0.21 * 1.7, 2 * 1.7], 1e-6)


def test_sparse_and_typed_tensors_load(tmp_path):
    body = """h = Constant<value = float16[2] {15360, 16384}>() f = Cast<to=1>(h)
              l = Constant<value_floats=[0.5, 4.0]>() y = Sum(x, f, l, flat, coordinates)"""
    model = make_model(f"{HEAD} {{ {body} }}")
    for name, indices in {"flat": ints(1), "coordinates": ints(0)[None]}.items():
        values = numpy_helper.from_array(np.float32([7]), name)
        sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2])
        model.graph.sparse_initializer.append(sparse)
    preprocess_alike(model, tmp_path)
    (tmp_path / "bad").mkdir()
    model.graph.sparse_initializer[0].dims[0] = 1
    assert "index 1 is out of range" in refusal(model, tmp_path / "bad")


def stored_forms(array):
    """A large tensor in each of the ways in which a file may hold it."""
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    yield numpy_helper.from_array(array, "w")
    yield helper.make_tensor("w", element, array.shape, array)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "int64", "uint32"])
def test_large_tensors_are_read_wherever_they_are(tmp_path, dtype):
    array = np.abs(noise(20_000) * 20).astype(dtype)
    for tensor in stored_forms(array):
        body = "y = my.Op<body = b () => (float[2] r) { r = my.Op(w) }>(x, c) c = Constant()"
        model = make_model(f"{HEAD} {{ {body} }}", domains={"my": 1})
        holder, constant = model.graph.node
        holder.attribute[0].g.initializer.append(tensor)
        constant.attribute.append(helper.make_attribute("value", tensor))
        sparse = helper.make_sparse_tensor(
            tensor, numpy_helper.from_array(np.arange(20_000)), [20_000]
        )
        holder.attribute.extend(map(helper.make_attribute, "tls", (tensor, [tensor], sparse)))
        result = preprocess(model, tmp_path).graph
        one, many, rare, body = result.node[0].attribute
        assert (many.tensors[0], rare.sparse_tensor) == (tensor, sparse)
        for found in (one.t, body.g.initializer[0], result.initializer[0]):
            np.testing.assert_array_equal(numpy_helper.to_array(found), array, strict=True)


def field(number, contents):
    """Any bytes under a number below 16, whose tag takes one byte."""
    return bytes([number << 3 | 2]) + onnx.TensorProto(raw_data=contents).SerializeToString()[1:]


@pytest.mark.parametrize("cut", [10, 5000, 9990])
def test_floats_may_come_in_several_runs(tmp_path, cut):
    """Encoded messages that follow each other merge, as a streaming writer's do."""
    array = noise(10_000)
    first = onnx.TensorProto(name="w", data_type=1, dims=[10_000], float_data=array[:cut])
    tensor = (
        first.SerializeToString() + onnx.TensorProto(float_data=array[cut:]).SerializeToString()
    )
    graph = field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, tensor)
    model = make_model("g (float[1] x) => (float[10000] y) { y = Add(x, w) }")
    (tmp_path / "m.onnx").write_bytes(
        model.SerializeToString() + field(onnx.ModelProto.GRAPH_FIELD_NUMBER, graph)
    )
    onnxquant("preprocess", tmp_path / "m.onnx")
    (weight,) = onnx.load(tmp_path / "m.pre.onnx").graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(weight), array)


def test_listed_weights_are_constants_and_other_defaults_stay_inputs(tmp_path):
    def inputs_after(listed):
        text = f"g (float[2,2] x, {listed}) => (float[2,2] y) {{ m = MatMul(x, w) y = Max(m, t) }}"
        result = preprocess_alike(make_model(text, w=noise(2, 2), t=0.5), tmp_path)
        return [value.name for value in result.graph.input]

    assert inputs_after("float[2,2] w, float t") == ["x"]
    assert inputs_after("float[2,2] w") == ["x"]
    assert inputs_after("float t") == ["x", "t"]


def test_outputs_keep_their_names_whatever_they_return(tmp_path):
    text = """g (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] x, float[2] w,
                                 float[2] d, float[2] e) {
        a = Relu(x) b = Identity(a) c = Relu(x) d = Identity(w)
        e = If(yes)<then_branch = t () => (float[2] p) { p = Identity(x) },
                    else_branch = f () => (float[2] q) { q = Neg(x) }> }"""
    preprocess_alike(make_model(text, w=noise(2), yes=True), tmp_path)


@pytest.mark.parametrize("declared", ["[5,3]", "[6]", "[]"])
def test_an_output_shape_that_folding_disproves_is_not_written(tmp_path, declared):
    text = f"g (float[6] x) => (float{declared} y) {{ s = Abs(size) y = Reshape(x, s) }}"
    result = preprocess(make_model(text, size=ints(2, 3)), tmp_path)
    assert ort_session(result).get_outputs()[0].shape == [2, 3]


def test_names_of_the_main_graph_win_over_those_of_subgraphs(tmp_path):
    text = """g (float[2] x, bool go) => (float[2] y) {
        r = If(go)<then_branch = a () => (float[2] t) { t = Neg(x) },
                   else_branch = b () => (float[2] t) { t = Abs(x) }>
        t = Relu(r) t_1 = Exp(t) y = Add(t, t_1) }"""
    samples = [{"x": noise(2), "go": np.array(go)} for go in (True, False)]
    result = preprocess_alike(make_model(text), tmp_path, samples)
    assert [node.output[0] for node in result.graph.node] == ["r", "t", "t_1", "y"]


def test_what_we_do_not_understand_passes_through(tmp_path):
    model = make_model(f"{HEAD} {{ a = my.Op(x) b = Relu(a) y = Neg(b) }}", domains={"my": 3})
    model.doc_string = model.graph.doc_string = model.graph.input[0].doc_string = "about"
    model.producer_name = "exporter"
    helper.set_model_props(model, {"labels": "cat,dog"})
    model.graph.input[0].type.denotation = "IMAGE"
    node = model.graph.node[0]
    node.doc_string = "custom"
    node.metadata_props.add(key="module", value="head")
    tensor = numpy_helper.from_array(noise(2))
    for name, value in {"tensors": [tensor], "type": model.graph.input[0].type, "s": ["a"]}.items():
        node.attribute.append(helper.make_attribute(name, value))
    model.graph.value_info.extend(helper.make_tensor_value_info(name, 1, [2]) for name in "ab")

    result = preprocess(model, tmp_path)
    del model.graph.value_info[1]  # only the custom operator's output needs one
    assert op_types(result) == ["Op", "Relu", "Neg"]
    model.ir_version = result.ir_version
    for each in model.graph.node:
        each.name = each.output[0]
    assert (
        str(result).replace('domain: ""', "").split()
        == str(model).replace('domain: ""', "").split()
    )
