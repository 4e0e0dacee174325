"""Layers that an exporter spelled as Einsum, or with float weights behind a Q/DQ pair."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness import (
    assert_same_outputs,
    make_model,
    onnxquant,
    run_ort,
    save_model,
    save_samples,
    sqnr_db,
)
from preprocessing import ints, noise, op_types, preprocess


def einsum_model(equation, dims, weight, rank):
    head = f"g (float[{dims}] x) => (float[{','.join('?' * rank)}] y)"
    body = f'[dense] y = Einsum<equation="{equation}">(x, w)'
    return make_model(f"{head} {{ {body} }}", w=noise(*weight))


@pytest.mark.parametrize(
    ("equation", "dims", "weight", "rank", "expected"),
    [
        ("abc,cd->abd", "N,T,4", (4, 5), 3, "MatMul"),
        ("... c, d c", "N,T,4", (5, 4), 3, "MatMul"),
        ("abc,cde->abde", "N,T,4", (4, 2, 3), 4, "MatMul Reshape"),
        ("abcd,edc->abe", "N,T,2,3", (5, 3, 2), 3, "Reshape MatMul"),
        ("bchw,oc->bohw", "N,4,H,W", (5, 4), 4, "Transpose MatMul Transpose"),
        ("bgi,gio->bgo", "N,2,4", (2, 4, 5), 3, "Transpose MatMul Transpose"),
        ("btgi,gio->btgo", "N,T,2,4", (2, 4, 5), 4, "Transpose MatMul Transpose"),
        ("ab,b->a", "N,4", (4,), 1, "MatMul Reshape"),
        ("a,ab->b", "4", (4, 5), 1, "Reshape MatMul Reshape"),
        ("ab,bc->ac", "N,4", (1, 5), 2, "Einsum"),  # the sum broadcasts
        ("aab,bc->ac", "2,2,4", (4, 5), 2, "Einsum"),
        ("ab,bc->c", "N,4", (4, 5), 1, "Einsum"),
        ("ab,bc->a", "N,4", (4, 5), 1, "Einsum"),
        ("a,b->ab", "N", (4,), 2, "Einsum"),
    ],
)
def test_an_einsum_with_weights_becomes_a_matmul(tmp_path, equation, dims, weight, rank, expected):
    model = einsum_model(equation, dims, weight, rank)
    result = preprocess(model, tmp_path)
    # ONNX Runtime's own Einsum may crash on an empty tensor.
    sizes = (1, 3) if expected == "Einsum" else (0, 1, 3)
    inputs = [noise(*(int(d) if d.isdigit() else n for d in dims.split(","))) for n in sizes]
    wanted = [{"y": np.einsum(equation, x, noise(*weight))} for x in inputs]
    assert_same_outputs(run_ort(result, [{"x": x} for x in inputs]), wanted)
    assert op_types(result) == expected.split()
    assert [n.name for n in result.graph.node if n.op_type in ("MatMul", "Einsum")] == ["dense"]


@pytest.mark.parametrize(
    ("equation", "weight", "expected"),
    [
        ("...c,cd->...d", (4, 5), "Op MatMul"),
        ("abc,cde->abde", (4, 2, 3), "Op MatMul Reshape"),
        ("...c,cde->...de", (4, 2, 3), "Op Einsum"),
    ],
)
def test_an_einsum_of_unknown_rank(tmp_path, equation, weight, expected):
    body = f'a = my.Op(x) y = Einsum<equation="{equation}">(a, w)'
    text = f"g (float[N] x) => (float[{','.join('?' * (len(weight) + 1))}] y) {{ {body} }}"
    model = make_model(text, domains={"my": 1}, w=noise(*weight))
    assert op_types(preprocess(model, tmp_path)) == expected.split()


@pytest.mark.parametrize("command", ["static", "dynamic"])
def test_einsum_layers_are_quantized_and_stored_once(tmp_path, command):
    text = """g (float[1,T,64] x) => (float[1,T,4,32] y) {
        a = Einsum<equation="btc,chd->bthd">(x, heads) b = Tanh(a)
        c = Einsum<equation="hde,bthd->bte">(back, b) d = Relu(c)
        e = Einsum<equation="btc,chd->bthd">(d, heads)
        y = Einsum<equation="bthd,hde->bthe">(e, groups) }"""
    weights = {"heads": noise(64, 4, 64), "back": noise(4, 64, 64), "groups": noise(4, 64, 32)}
    path = save_model(make_model(text, **{k: w / 8 for k, w in weights.items()}), tmp_path)
    samples = [{"x": noise(1, 16, 64, seed=seed)} for seed in range(8)]
    flags = ["--prefer", "size", "--calib", save_samples(samples, tmp_path)]
    output = tmp_path / "out.onnx"
    onnxquant(command, *flags[: 4 * (command == "static")], path, output)
    assert output.stat().st_size < 0.35 * path.stat().st_size
    assert sqnr_db(run_ort(path, samples), run_ort(output, samples), "y") > 22


PAIR = (
    "q = QuantizeLinear<axis=0>({0}, scales, zeros) d = DequantizeLinear<axis=0>(q, scales, zeros)"
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (PAIR.format("w") + " y = Gemm<transB=1>(x, d)", "Gemm"),
        (PAIR.format("w") + " t = Transpose(d) y = MatMul(x, t)", "MatMul"),
        ("t = Transpose(wt) " + PAIR.format("t") + " y = Gemm<transB=1>(x, d)", "Gemm"),
        (PAIR.format("cube") + " r = Reshape(d, rows) t = Transpose(r) y = MatMul(x, t)", "MatMul"),
        (PAIR.format("w") + " r = Reshape(d, columns) y = MatMul(x, r)", "Reshape MatMul"),
        (
            "q = QuantizeLinear(w, scale) d = DequantizeLinear(q, scale) r = Reshape(d, columns)"
            " y = MatMul(x, r)",
            "MatMul",
        ),
        (
            "q = QuantizeLinear(w, scale, zero) c = Clip(q, low, high) t = Transpose(c)"
            " d = DequantizeLinear(t, scale, zero) y = MatMul(x, d)",
            "MatMul",
        ),
    ],
)
def test_fake_quantized_weights_are_stored_as_their_integers(tmp_path, body, expected):
    scales = np.abs(noise(6)) / 50 + 0.01
    # Halves of a step, where rounding goes to the even one, and some beyond the range.
    w = (np.round(noise(6, 8) * 150) / 2 * scales[:, None]).astype(np.float32)
    constants = {
        **{
            "w": w,
            "wt": w.T,
            "cube": w.reshape(6, 2, 4),
            "rows": ints(6, 8),
            "columns": ints(8, 6),
        },
        **{"scales": scales, "zeros": np.zeros(6, np.int8), "scale": scales[0]},
        **{"zero": np.int8(0), "low": np.int8(-7), "high": np.int8(7)},
    }
    model = make_model(f"g (float[8,8] x) => (float[8,6] y) {{ {body} }}", **constants)
    result = preprocess(model, tmp_path)
    assert op_types(result) == ["DequantizeLinear", *expected.split()]
    stored = [numpy_helper.to_array(tensor) for tensor in result.graph.initializer]
    assert [array.itemsize for array in stored if array.size == w.size] == [1]
    samples = [{"x": np.eye(8, dtype=np.float32)}]
    got, want = (run_ort(m, samples, optimize=False)[0]["y"] for m in (result, model))
    np.testing.assert_array_equal(got, want)


def test_a_weight_that_is_rounded_twice_is_stored_once(tmp_path):
    text = """g (float[2,64] x) => (float[2,64] y) {
        p = QuantizeLinear(w, s, z) c = DequantizeLinear(p, s, z) t = Transpose(c) a = MatMul(x, t)
        q = QuantizeLinear(w, s, z) d = DequantizeLinear(q, s, z) u = Transpose(d)
        y = MatMul(a, u) }"""
    result = preprocess(make_model(text, w=noise(64, 64), s=0.03, z=np.int8(0)), tmp_path)
    assert [t.data_type for t in result.graph.initializer if t.dims] == [onnx.TensorProto.INT8]
