"""Raising the opset leaves what a model computes as it was. ONNX Runtime is the judge."""

import numpy as np
import onnx
import pytest

from harness import (
    assert_same_outputs,
    make_model,
    onnxquant,
    run_ort,
    save_model,
    save_samples,
)
from preprocessing import ints, noise, op_types, preprocess, preprocess_alike, random_feeds

WEIGHTS = {
    "up": np.float32([1, 1, 1.7, 2.5]),
    "down": np.float32([1, 1, 0.6, 0.7]),
    "mixed": np.float32([1, 1, 0.6, 1.6]),
    "none": np.float32([]),
    "sizes": ints(3, 4, 7, 3),
    "c": noise(4),
    "positive": np.abs(noise(4)) + 0.1,
    "each": np.abs(noise(4, 5, 6)) + 0.1,
    "two": noise(2),
    "indices": np.ones((2, 1, 5, 6), np.int64),
    "updates": noise(2, 1, 5, 6),
    "classes": ints(0, 1, 2, 5).reshape(1, 1, 4),
    "depth": ints(3),
    "rois": np.float32([[0.3, 0.2, 4, 3.5]]),
    "batch": ints(1),
}


def model_of(body, opset, element="float"):
    """A graph from x to y, with those of WEIGHTS that it names."""
    words = body.replace("(", " ").replace(")", " ").replace(",", " ").split()
    weights = {name: weight for name, weight in WEIGHTS.items() if name in words}
    text = f"g ({element}[N,4,5,6] x) => ({element}[?,?,?,?] y) {{ {body} }}"
    return make_model(text, opset, **weights)


OLD_FORMS = [
    (7, "y = Upsample<scales=[1.0, 1.0, 1.7, 2.5]>(x)"),
    (7, 'y = Upsample<scales=[1.0, 1.0, 2.0, 3.0], mode="linear">(x)'),
    (9, "y = Upsample(x, up)"),
    (9, 'y = Upsample<mode="linear">(x, up)'),
    *((10, f"y = Resize(x, {scales})") for scales in ("up", "down", "mixed")),
    *((10, f'y = Resize<mode="linear">(x, {scales})') for scales in ("up", "down", "mixed")),
    (10, "s = Abs(mixed) y = Resize(x, s)"),
    (11, 'y = Resize<mode="cubic">(x, none, none, sizes)'),
    (11, 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, none, up)'),
    *(
        (11, f"y = {op}{axis}(x)")
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for axis in ("", "<axis=0>", "<axis=-2>", "<axis=3>", "<axis=-1>")
    ),
    (7, "y = Clip<min=-0.5, max=0.25>(x)"),
    (10, "y = Clip<max=0.25>(x)"),
    (7, "y = Pad<pads=[0, 0, 1, 2, 0, 1, 0, -1], value=1.5>(x)"),
    (10, 'y = Pad<pads=[0, 0, 1, 2, 0, 0, 2, 1], mode="reflect">(x)'),
    (9, "y = Slice<starts=[1, -3], ends=[99, -1], axes=[3, 2]>(x)"),
    (9, "y = Slice<starts=[1, 1], ends=[2, 3]>(x)"),
    (9, "y, where = TopK<k=2, axis=2>(x)"),
    (11, "u = Unsqueeze<axes=[0, -1]>(x) v = Squeeze<axes=[0]>(u) y = Squeeze(v)"),
    (11, "a, y = Split<axis=1, split=[1, 3]>(x)"),
    (11, "a, y = Split<axis=1>(x)"),
    (11, "y = ReduceSum<axes=[1, -1]>(x)"),
    (11, "y = ReduceSum(x)"),
    (7, "y, mask = Dropout<ratio=0.3>(x)"),
    (7, "y = BatchNormalization<spatial=1>(x, c, c, c, positive)"),
    (7, "y = BatchNormalization<spatial=0, epsilon=0.1>(x, each, each, each, each)"),
    (9, "y = Scatter<axis=1>(x, indices, updates)"),
    (9, "y = OneHot(classes, depth, two)"),
    (7, "y = ImageScaler<scale=0.5, bias=[1.0, 2.0, 3.0, 4.0]>(x)"),
    (7, "y = Affine<alpha=0.5, beta=2.0>(x)"),
    (8, "y = Scale<scale=0.5>(x)"),
    (7, "y = ScaledTanh<alpha=0.5, beta=2.0>(x)"),
    (7, "y = ParametricSoftplus<alpha=0.5, beta=2.0>(x)"),
    (7, "y = Crop<border=[1, 2, 0, 1]>(x)"),
    (7, "y = Crop<border=[1, 2, 0, 0], scale=[2, 3]>(x)"),
    (7, "y = ThresholdedRelu<alpha=0.5>(x)"),
    (7, "y = MeanVarianceNormalization(x)"),
    (7, "y = MeanVarianceNormalization<normalize_variance=0>(x)"),
]


@pytest.mark.parametrize(("opset", "body"), OLD_FORMS)
def test_an_old_form_computes_the_same_at_opset_13(tmp_path, opset, body):
    result = preprocess_alike(model_of(body, opset), tmp_path)
    assert [(entry.domain, entry.version) for entry in result.opset_import] == [("", 13)]
    assert result.ir_version == 7


@pytest.mark.parametrize("element", ["float16", "double"])
def test_attributes_become_inputs_of_the_data_type(tmp_path, element):
    body = "a = Neg(x) y = Pad<pads=[0, 0, 1, 0, 0, 0, 0, 1], value=2.0>(a)"
    preprocess_alike(model_of(body, 9, element), tmp_path)


def test_a_softmax_over_the_last_axis_stays_one_node(tmp_path):
    for shape in ("N,7", "N,7,1,1"):
        model = make_model(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Softmax(x) }}", 9)
        assert op_types(preprocess_alike(model, tmp_path)) == ["Softmax"]


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(
    ("dims", "axis", "opset"),
    [("1,N,4,3", 2, 13), ("N,2,4,3", 0, 13), ("N,2,4,3", 1, 13), ("N,M,K,3", 1, 14)],
)
def test_an_old_softmax_takes_empty_tensors(tmp_path, op_type, dims, axis, opset):
    text = f"g (float[{dims}] x) => (float[{dims}] y) {{ y = {op_type}<axis={axis}>(x) }}"
    sizes = [{"N": 2, "M": 3, "K": 4, **change} for change in ({}, {"N": 0}, {"M": 0}, {"K": 0})]
    shapes = [[int(size.get(dim, dim)) for dim in dims.split(",")] for size in sizes]
    result = preprocess_alike(make_model(text, 11), tmp_path, [{"x": noise(*s)} for s in shapes])
    assert result.opset_import[0].version == opset


@pytest.mark.parametrize(("opset", "element"), [(7, "float"), (9, "double"), (11, "bool")])
def test_a_dropout_keeps_its_mask(tmp_path, opset, element):
    data = "double" if element == "double" else "float"
    text = f"g ({data}[N] x) => ({data}[N] y, {element}[N] mask) {{ y, mask = Dropout(x) }}"
    preprocess_alike(make_model(text, opset), tmp_path)


def test_the_float_type_is_followed_through_branches_and_fills(tmp_path):
    text = """g (float16[N] x, bool go) => (float16[?] y, float[?] z) {
        a = If(go)<then_branch = t () => (float16[N] p) { p = Neg(x) },
                   else_branch = e () => (float16[N] q) { q = Abs(x) }>
        y = Pad<pads=[1, 0], value=2.0>(a)
        s = Shape(x) zeros = ConstantOfShape(s) z = Clip<min=1.0>(zeros) }"""
    samples = [{"x": noise(3).astype(np.float16), "go": np.array(True)}]
    preprocess_alike(make_model(text, 9), tmp_path, samples)


X = noise(2, 4, 5, 6)


@pytest.mark.parametrize(
    ("opset", "body", "expected"),
    [
        (6, "y = PRelu(x, c)", np.where(X > 0, X, X * WEIGHTS["c"][:, None, None])),
        (6, "y = PRelu(x, each)", np.where(X > 0, X, X * WEIGHTS["each"])),
        (6, "y = Mul<broadcast=1, axis=-1>(x, each)", X * WEIGHTS["each"]),
        (5, "y = Selu(x)", 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
        (6, "y = Upsample<height_scale=2.0, width_scale=3.0>(x)", X.repeat(2, 2).repeat(3, 3)),
        (7, "y = ConstantFill<value=2.0>(x)", np.full_like(X, 2)),
        (7, "y = ConstantFill<shape=[1, 2, 3, 4]>()", np.zeros((1, 2, 3, 4), np.float32)),
        (
            7,
            "s = Shape(each) y = ConstantFill<input_as_shape=1, extra_shape=[2]>(s)",
            np.zeros((4, 5, 6, 2), np.float32),
        ),
        (
            7,
            "y = GivenTensorFill<shape=[1, 1, 2, 1], values=[3.0, 4.0]>()",
            np.float32([3, 4]).reshape(1, 1, 2, 1),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_form_that_onnx_runtime_lacks_follows_its_specification(tmp_path, opset, body, expected):
    result = preprocess(model_of(body, opset), tmp_path)
    assert_same_outputs(run_ort(result, [{"x": X}]), [{"y": expected}], 1e-6)


def test_scan_loses_its_batch_axis(tmp_path):
    text = """g (float[2,3] h, float[2,4,3] x) => (float[2,3] last, float[2,4,3] all) {
        last, all = Scan<num_scan_inputs=1, directions=[1],
            body = b (float[3] s, float[3] e) => (float[3] t, float[3] o) {
                m = Mul(s, w) t = Add(m, e) o = Neg(t) }>("", h, x) }"""
    preprocess_alike(make_model(text, 8, w=noise(3)), tmp_path)


def test_broadcasting_from_an_axis_at_opset_6(tmp_path):
    result = preprocess(model_of("y = Add<broadcast=1, axis=1>(x, c)", 6), tmp_path)
    x = noise(2, 4, 5, 6)
    expected = [{"y": x + WEIGHTS["c"][:, None, None]}]
    assert_same_outputs(run_ort(result, [{"x": x}]), expected)
    assert op_types(result) == ["Add"]


def test_a_form_without_an_equivalent_is_refused_by_name(tmp_path):
    path = save_model(model_of('[old] y = Cast<to="FLOAT">(x)', 5), tmp_path)
    assert "Cast 'old' from opset 5" in onnxquant("preprocess", path, status=1).stderr


def test_versions_from_the_future_pass_through(tmp_path):
    model = model_of("a = Relu<novelty=1>(x) y = Identity(a)", 99)
    model.ir_version = 77
    onnxquant("preprocess", save_model(model, tmp_path))
    result = onnx.load(tmp_path / "model.pre.onnx")
    assert (result.ir_version, result.opset_import[0].version) == (77, 99)
    assert result.graph.node[0].attribute == model.graph.node[0].attribute


@pytest.mark.parametrize(
    "body",
    [
        "y = RoiAlign<output_height=2, output_width=2>(x, rois, batch)",
        "a = ReduceMean<axes=[1]>(x) b = ReduceMax<axes=[-1]>(x) d = ReduceL2(x) y = Sum(a, b, d)",
        "a, y = Split<axis=1>(x)",
        "y = BatchNormalization(x, c, c, c, positive)",
    ],
)
def test_a_form_of_opset_13_computes_the_same_at_19(tmp_path, body):
    """Scales in float16 need that opset. The layer that gets them stands beside the form."""
    model = model_of(body, 13)
    side = make_model("g (float[8,64] p) => (float[8,64] q) { q = MatMul(p, w) }", w=noise(64, 64))
    model.graph.MergeFrom(side.graph)
    samples = [random_feeds(model)]
    calibration, output = save_samples(samples, tmp_path), tmp_path / "out.onnx"
    flags = ["--target", "tensorrt", "--float-type", "fp16", "--prefer", "size"]
    onnxquant("static", *flags, "--calib", calibration, save_model(model, tmp_path), output)
    onnx.checker.check_model(output, full_check=True)
    assert onnx.load(output).opset_import[0].version == 19
    actual, expected = ([{"y": run_ort(m, samples, False)[0]["y"]}] for m in (output, model))
    assert_same_outputs(actual, expected, 1e-2)
