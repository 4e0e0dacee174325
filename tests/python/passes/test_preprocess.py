"""What `preprocess` rewrites and what it leaves alone. ONNX Runtime judges every result."""

import numpy as np
import onnx
import pytest
from onnx import helper

from caps import capped
from harness import (
    SHARED,
    assert_same_outputs,
    make_model,
    needs_shared,
    onnxquant,
    ort_session,
    run_ort,
    save_model,
)
from preprocessing import ints, noise, op_types, preprocess, preprocess_alike

WEIGHTS = {
    "w": noise(6, 4, 3, 3),
    "grouped": noise(4, 3, 2, 2),
    "matrix": noise(6, 6),
    "b": noise(6),
    "scale": noise(6, seed=1),
    "mean": noise(6, seed=2),
    "variance": np.abs(noise(6, seed=3)) + 0.1,
    "channels": noise(6, 1, 1) + 3,
    "far": np.full(6, 100.0),
    "column": noise(5, 1),
    "pads": ints(0, 0, 1, 2, 0, 0, 0, 1),
    "crop": ints(0, 0, -1, 0, 0, 0, 0, 0),
    "hw": ints(1, 0, 2, 3),
    "axes": ints(-1, 2),
    **{name: np.float32(v) for name, v in {"zero": 0, "one": 1, "three": 3, "six": 6}.items()},
    "sixth": np.float32(1 / 6),
    "yes": np.array(True),
}
NORM = "BatchNormalization<epsilon=0.01>(a, scale, b, mean, variance)"
GATE = "a = Add(x, three) c = Clip(a, zero, six)"


def image_model(body):
    return make_model(f"g (float[N,4,8,8] x) => (float[?,?,?,?] y) {{ {body} }}", 18, **WEIGHTS)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"a = Conv(x, w) y = {NORM}", "Conv"),
        (f"a = Conv(x, w, b) y = {NORM}", "Conv"),
        (f"a = ConvTranspose<group=2>(x, grouped, b) y = {NORM}", "ConvTranspose"),
        (f"a = Conv(x, w) n = {NORM} y = Add(a, n)", "Conv BatchNormalization Add"),
        (f"a = Conv(x, w, b) n = {NORM} m = Conv(x, w, scale) y = Add(m, n)", "Conv Conv Add"),
        ("a = Conv(x, w) m = Mul(channels, a) y = Add(m, channels)", "Conv"),
        ("a = Conv(x, w, b) m = Sub(channels, a) y = Div(m, channels)", "Conv"),
        ("a = Conv(x, w, far) y = Div(channels, a)", "Conv Div"),
        ("a = Conv(x, w) y = Mul(a, b)", "Conv Mul"),  # along the width, which is 6 too
        ("p = Pad(x, pads) y = Conv<pads=[1, 1, 1, 1]>(p, w)", "Conv"),
        ('p = Pad(x, hw, zero, axes) y = Conv<auto_pad="VALID">(p, w)', "Conv"),
        ("p = Pad(x, pads, one) y = Conv(p, w)", "Pad Conv"),
        ("p = Pad(x, crop) y = Conv(p, w)", "Pad Conv"),
        ('p = Pad<mode="edge">(x, pads) y = Conv(p, w)', "Pad Conv"),
        ('p = Pad(x, pads) y = Conv<auto_pad="SAME_UPPER">(p, w)', "Pad Conv"),
        ("t = Transpose<perm=[0, 1, 3, 2]>(w) m = Mul(t, six) y = Conv(x, m)", "Conv"),
        ("a = Identity(x) d = Dropout(a) r = Relu(d) c = Cast<to=1>(r) y = Mul(c, one)", "Relu"),
        ("s = Shape(x) r = Reshape(x, s) y = Relu(r)", "Relu"),
        ("y = Identity(x)", "Identity"),
        ("a = Relu(x) c = Relu(x) y = Add(a, c) unused = Neg(x)", "Relu Add"),
        ("a = Elu<alpha=2.0>(x) c = Elu<alpha=3.0>(x) y = Add(a, c)", "Elu Elu Add"),
        (f"{GATE} y = Div(c, six)", "HardSigmoid"),
        (f"{GATE} m = Mul(x, c) y = Mul(sixth, m)", "HardSigmoid Mul"),
        (f"{GATE} y = Div(c, three)", "Add Clip Div"),
        ("y = HardSwish(x)", "HardSigmoid Mul"),
        (
            """y = If(yes) <then_branch = t () => (float[?,?,?,?] p) { p = Conv(x, w) },
                            else_branch = e () => (float[?,?,?,?] q) { q = Neg(x) }>""",
            "Conv",
        ),
    ],
)
def test_rewrites(tmp_path, body, expected):
    assert op_types(preprocess_alike(image_model(body), tmp_path)) == expected.split()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"a = Gemm<alpha=0.5, beta=2.0>(x, matrix, b) y = {NORM}", "Gemm"),
        (f"a = Gemm<transB=1>(x, matrix) y = {NORM}", "Gemm"),
        (f"a = Gemm<beta=2.0>(x, matrix, column) y = {NORM}", "Gemm BatchNormalization"),
        ("a = Gemm<alpha=3.0>(x, matrix) y = Gemm(a, matrix, one)", "Gemm Gemm"),
    ],
)
def test_gemm_is_left_without_factors(tmp_path, body, expected):
    model = make_model(f"g (float[5,6] x) => (float[5,6] y) {{ {body} }}", **WEIGHTS)
    result = preprocess_alike(model, tmp_path)
    assert op_types(result) == expected.split()
    assert not {a.name for node in result.graph.node for a in node.attribute} & {"alpha", "beta"}


def test_a_folded_layer_keeps_the_names_that_users_know(tmp_path):
    result = preprocess(image_model(f"[stem] a = Conv(x, w) n = {NORM} y = Relu(n)"), tmp_path)
    conv = result.graph.node[0]
    assert (conv.name, conv.input[1], conv.output[0]) == ("stem", "w", "n")


def test_a_fold_that_overflows_float16_is_not_made(tmp_path):
    text = "g (float16[1,1,2,2] x) => (float16[1,1,2,2] y) { a = Conv(x, w) y = Mul(a, k) }"
    model = make_model(text, w=np.full((1, 1, 1, 1), 300, np.float16), k=np.float16(300))
    assert op_types(preprocess(model, tmp_path)) == ["Conv", "Mul"]


def test_only_proved_sizes_are_folded(tmp_path):
    text = """g (float[N,4] x) => (int64[1] rows, int64[1] columns) {
        rows = Shape<end=1>(x) columns = Shape<start=1>(x) }"""
    samples = [{"x": noise(rows, 4)} for rows in (0, 1, 5)]
    assert op_types(preprocess_alike(make_model(text), tmp_path, samples)) == ["Shape"]


@pytest.mark.parametrize(
    ("target", "expected"),
    [("rows, two, two", "Reshape"), ("two, rows, two", "Shape Concat Reshape")],
)
def test_a_reshape_that_keeps_a_size_in_place_gets_a_constant_target(tmp_path, target, expected):
    text = f"""g (float[N,4] x) => (float[?,?,?] y) {{
        rows = Shape<end=1>(x) s = Concat<axis=0>({target}) y = Reshape<allowzero=1>(x, s) }}"""
    samples = [{"x": noise(rows, 4)} for rows in (0, 1, 5)]
    result = preprocess_alike(make_model(text, two=ints(2)), tmp_path, samples)
    assert op_types(result) == expected.split()


@pytest.mark.parametrize(("dims", "expected"), [("N,2,4", 1), ("N,M,4", 3)])
def test_a_free_size_beside_an_empty_one(tmp_path, dims, expected):
    text = f"""g (float[{dims}] x) => (float[N,?] y) {{
        rows = Shape<end=1>(x) s = Concat<axis=0>(rows, rest) y = Reshape<allowzero=1>(x, s) }}"""
    samples = [{"x": noise(rows, 2, 4)} for rows in (0, 5)]
    result = preprocess_alike(make_model(text, rest=ints(-1)), tmp_path, samples)
    assert len(result.graph.node) == expected


def test_inputs_that_share_a_dim_name_may_still_differ(tmp_path):
    text = """g (float[seq] source, float[seq] target) => (float[?] y) {
        end = Shape(target) s = Slice(source, start, end) y = Add(s, target) }"""
    samples = [{"source": noise(5), "target": noise(3)}]
    result = preprocess_alike(make_model(text, start=ints(0)), tmp_path, samples)
    assert result.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "seq"


def test_random_and_quantized_constants_stay(tmp_path):
    text = """g (float[2] x) => (float[2] y) {
        a = RandomUniform<shape=[2]>() b = RandomUniform<shape=[2]>()
        c = DequantizeLinear(q, s) y = Sum(x, a, b, c) }"""
    model = make_model(text, q=np.int8([1, 2]), s=np.float32(0.5))
    assert op_types(preprocess(model, tmp_path)) == op_types(model)


def test_a_rewrite_that_fails_names_its_pass_and_node(tmp_path):
    model = image_model('p = Pad(x, pads) [stem] y = Conv<pads="wide">(p, w)')
    message = onnxquant("preprocess", save_model(model, tmp_path), status=1).stderr
    assert all(words in message for words in ("folding into layers", "Conv 'stem'", "'pads'"))
    assert not (tmp_path / "model.pre.onnx").exists()


@pytest.mark.parametrize(
    "body",
    [
        "big = ConstantOfShape(size)",
        "c0 = Identity(seed) "
        + " ".join(f"c{i + 1} = Concat<axis=0>(c{i}, c{i})" for i in range(32))
        + " big = Identity(c32)",
        " ".join(f"c{i} = Expand(k{i}, part)" for i in range(200))
        + f" big = Concat<axis=0>({', '.join(f'c{i}' for i in range(200))})",
    ],
    ids=["one large", "doubling", "many"],
)
def test_folding_stops_before_it_fills_memory(tmp_path, body):
    text = f"g (float[1] x) => (float[?] y) {{ {body} y = Add(x, big) }}"
    numbers = {f"k{i}": np.float32(i) for i in range(200)}
    model = make_model(text, size=ints(2**31), part=ints(2**21), seed=noise(1), **numbers)
    onnxquant("preprocess", save_model(model, tmp_path), **capped())
    assert (tmp_path / "model.pre.onnx").stat().st_size < 300e6


def test_layer_norm_and_gelu_still_fuse_in_onnx_runtime(tmp_path):
    text = """g (float[N,S,6] x) => (float[N,S,6] y) {
        m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean<axes=[-1]>(p)
        e = Add(v, epsilon) r = Sqrt(e) n = Div(d, r) s = Mul(n, ones) t = Add(s, zeros)
        h = Div(t, root) f = Erf(h) u = Add(f, one) k = Mul(t, u) y = Mul(k, half) }"""
    numbers = {"two": 2.0, "epsilon": 1e-5, "root": 2**0.5, "one": 1.0, "half": 0.5}
    model = make_model(text, 13, ones=np.ones(6), zeros=np.zeros(6), **numbers)
    ort_session(preprocess_alike(model, tmp_path), optimized_path=tmp_path / "fused.onnx")
    assert op_types(onnx.load(tmp_path / "fused.onnx")) == ["LayerNormalization", "Gelu"]


def test_a_graph_of_100000_nodes(tmp_path):
    model = make_model("g (float[N,4] v0) => (float[N,4] v100000) {}", k=noise(4))
    for i in reversed(range(100_000)):
        op, extra = [("Add", ["k"]), ("Identity", []), ("Relu", []), ("Mul", ["v0"])][i % 4]
        model.graph.node.append(helper.make_node(op, [f"v{i}", *extra], [f"v{i + 1}"], "same"))
    done = onnxquant("preprocess", save_model(model, tmp_path), **capped())
    assert "100000 nodes -> 75000" in done.stdout


def test_hardware_specific_nodes_get_one_message(tmp_path):
    body = """a = com.microsoft.nchwc.ReorderInput(x)
              y = com.microsoft.nchwc.ReorderOutput<channels=4>(a)"""
    text = f"g (float[1,4,8,8] x) => (float[1,4,8,8] y) {{ {body} }}"
    model = make_model(text, domains={"com.microsoft.nchwc": 1})
    done = onnxquant("preprocess", save_model(model, tmp_path))
    (line,) = (line for line in (done.stdout + done.stderr).splitlines() if "nchwc" in line)
    assert all(words in line for words in ("ReorderInput", "ReorderOutput", "original export"))


def load_samples(folder, names):
    files = (np.load(file) for file in sorted(folder.glob("*.np[yz]"))[:8])
    return [{name: f if isinstance(f, np.ndarray) else f[name] for name in names} for f in files]


def assert_behaves_like(folder, output):
    onnxquant("preprocess", folder / "model.onnx", output)
    onnx.checker.check_model(output, full_check=True)
    model = onnx.load(folder / "model.onnx")
    for node in model.graph.node:
        node.name = ""  # ONNX Runtime refuses repeated names
    data = folder / "calib" if (folder / "calib").is_dir() else folder / "eval"
    samples = load_samples(data, [i.name for i in ort_session(model).get_inputs()])
    assert samples
    half = model.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    assert_same_outputs(run_ort(output, samples), run_ort(model, samples), 1e-2 if half else 1e-3)


RUNNABLE_CASES = [
    case.name
    for case in sorted(SHARED.glob("cases/*"))
    if not case.name.startswith(("bad-", "report-4-"))
]


@needs_shared
@pytest.mark.parametrize("name", RUNNABLE_CASES)
def test_a_case_behaves_as_before(tmp_path, name):
    assert_behaves_like(SHARED / "cases" / name, tmp_path / "out.onnx")


@pytest.mark.parametrize("name", ["ultraface", "silero-vad", "openseeface-fused", "yunet"])
def test_a_real_model_behaves_as_before(tmp_path, real_model, name):
    assert_behaves_like(real_model(name), tmp_path / "out.onnx")
