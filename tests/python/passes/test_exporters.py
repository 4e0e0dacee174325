"""Small models with the habits of popular exports, through every command that writes a model."""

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
    sqnr_db,
)
from preprocessing import ints, noise

WIDTH = 64
LENGTHS = (5, 9, 1, 12, 7, 10)


def weights(**shapes):
    return {name: noise(*shape, seed=i) / 8 for i, (name, shape) in enumerate(shapes.items())}


def tokens(length):
    return np.random.default_rng(length).integers(0, 200, (1, length))


def dynamo_export():
    """PyTorch's default exporter: opset 20, transposed weights, module paths in metadata."""
    text = """g (float[batch,seq,64] x) => (float[batch,?] y) {
        [node_t] t = Transpose<perm=[1, 0]>(fc) [node_MatMul_1] m = MatMul(x, t) a = Add(m, bias)
        e = Gelu<approximate="none">(a) n = LayerNormalization<axis=-1, stash_type=1>(e, gain, bias)
        p = ReduceMean<keepdims=1, noop_with_empty_axes=0>(n, one)
        b = Shape<start=0, end=1>(x) s = Concat<axis=0>(b, rest) r = Reshape<allowzero=1>(p, s)
        [node_linear] y = Gemm<alpha=1.0, beta=1.0, transA=0, transB=1>(r, head, bias) }"""
    square = (WIDTH, WIDTH)
    floats = weights(fc=square, head=square, bias=[WIDTH], gain=[WIDTH])
    model = make_model(text, 20, one=ints(1), rest=ints(WIDTH), **floats)
    scopes = "['', 'classifier', 'classifier.out', 'linear']"
    model.graph.node[-1].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    return model, [{"x": noise(2, length, WIDTH)} for length in LENGTHS]


def speech_encoder():
    """Whisper's: one-dimensional convolutions, GELU from Erf, and a large constant added."""
    text = """g (float[batch,16,40] x) => (float[batch,20,64] y) {
        c = Conv<pads=[1, 1], strides=[2]>(x, filters, bias)
        d = Div(c, root) e = Erf(d) a = Add(e, one) m = Mul(c, a) h = Mul(m, half)
        t = Transpose<perm=[0, 2, 1]>(h) p = Add(t, positions) y = MatMul(p, out) }"""
    floats = weights(
        filters=(WIDTH, 16, 3), bias=[WIDTH], positions=(20, WIDTH), out=(WIDTH, WIDTH)
    )
    model = make_model(text, root=2**0.5, one=1.0, half=0.5, **floats)
    return model, [{"x": noise(1, 16, 40, seed=seed)} for seed in range(6)]


def cached_decoder():
    """GPT-2's: a cache that starts empty, a mask of the lowest float, and a tied embedding."""
    text = """g (int64[1,seq] ids, float[1,past,64] cache) => (float[1,?,?] y, float[1,?,?] kv) {
        e = Gather(table, ids) k = MatMul(e, key) kv = Concat<axis=1>(cache, k)
        q = MatMul(e, query) t = Transpose<perm=[0, 2, 1]>(kv) s = MatMul(q, t)
        size = Shape<start=1>(s) full = Expand(lowest, size)
        seen = Shape<start=1, end=2>(cache) next = Add(seen, one) first = Squeeze(next)
        mask = Trilu(full, first) masked = Add(s, mask) p = Softmax(masked) v = MatMul(p, kv)
        r = Add(v, e) head = Transpose(table) y = MatMul(r, head) }"""
    floats = weights(table=(2000, WIDTH), key=(WIDTH, WIDTH), query=(WIDTH, WIDTH))
    model = make_model(text, lowest=np.finfo(np.float32).min, one=ints(1), **floats)
    caches = [noise(1, past, WIDTH) / 8 for past in (0, 3, 8, 0, 1, 4)]
    return model, [{"ids": tokens(n), "cache": cache} for n, cache in zip(LENGTHS, caches)]


def relative_positions():
    """T5's: RMS normalization, and indices from a logarithm that is infinite on the diagonal."""
    text = """g (int64[1,seq] ids) => (float[1,seq,64] y) {
        e = Gather(table, ids) square = Mul(e, e) mean = ReduceMean<axes=[-1]>(square)
        root = Sqrt(mean) n = Div(e, root) q = MatMul(n, query) t = Transpose<perm=[0, 2, 1]>(e)
        s = MatMul(q, t) size = Shape<start=1>(ids) count = Squeeze(size)
        at = Range(zero, count, one) column = Unsqueeze(at, last) offset = Sub(at, column)
        far = Abs(offset) f = Cast<to=1>(far) log = Log(f) coarse = Cast<to=7>(log)
        near = Less(far, one) bucket = Where(near, far, coarse)
        bias = Gather(buckets, bucket) biased = Add(s, bias) p = Softmax(biased) v = MatMul(p, n)
        y = MatMul(v, out) }"""
    floats = weights(table=(2000, WIDTH), query=(WIDTH, WIDTH), out=(WIDTH, WIDTH), buckets=[8])
    model = make_model(text, zero=np.int64(0), one=np.int64(1), last=ints(-1), **floats)
    return model, [{"ids": tokens(length)} for length in LENGTHS]


def voice():
    """Piper's: noise scaled by an input, a length that the data decides, and upsampling."""
    text = """g (int64[1,seq] ids, float[1] spread) => (float[1,8,?] y) {
        e = Gather(table, ids) t = Transpose<perm=[0, 2, 1]>(e) c = Conv<pads=[1, 1]>(t, filters)
        r = RandomNormalLike(c) n = Mul(r, spread) z = Add(c, n)
        long = Greater(ids, limit) flat = Squeeze(long, first) kept = NonZero(flat)
        frames = Squeeze(kept, first) all = Concat<axis=0>(first, frames) f = Gather<axis=2>(z, all)
        a = LeakyRelu(f) y = ConvTranspose<strides=[4], pads=[2, 2]>(a, up) }"""
    floats = weights(table=(2000, WIDTH), filters=(WIDTH, WIDTH, 3), up=(WIDTH, 8, 8))
    model = make_model(text, 15, limit=np.int64(60), first=ints(0), **floats)
    return model, [{"ids": tokens(length), "spread": np.float32([0])} for length in LENGTHS]


KINDS = [dynamo_export, speech_encoder, cached_decoder, relative_positions, voice]


def save_with_data(model, folder):
    path = folder / "model.onnx"
    copy = onnx.load_from_string(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=True, location="model.onnx.data")
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_preprocess_changes_nothing(tmp_path, kind):
    model, samples = kind()
    onnxquant("preprocess", save_with_data(model, tmp_path), tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    assert_same_outputs(run_ort(tmp_path / "out.onnx", samples), run_ort(model, samples))


@pytest.mark.parametrize("command", ["static", "dynamic"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_shrinks_and_stays_accurate(tmp_path, kind, command):
    model, samples = kind()
    flags = ["--calib", save_samples(samples, tmp_path)] if command == "static" else []
    output = tmp_path / "out.onnx"
    onnxquant(command, *flags, "--prefer", "size", save_with_data(model, tmp_path), output)
    onnx.checker.check_model(output, full_check=True)
    assert output.stat().st_size < 0.65 * model.ByteSize()
    assert sqnr_db(run_ort(model, samples), run_ort(output, samples), "y") > 25


def test_a_module_path_in_the_metadata_selects_its_nodes(tmp_path):
    model, _ = dynamo_export()
    output = tmp_path / "out.onnx"
    flags = ["--prefer", "size", "--exclude", "classifier"]
    onnxquant("dynamic", *flags, save_model(model, tmp_path), output)
    matrices = {
        t.name: t.data_type for t in onnx.load(output).graph.initializer if len(t.dims) == 2
    }
    assert matrices.pop("head") == onnx.TensorProto.FLOAT
    assert list(matrices.values()) == [onnx.TensorProto.INT8]
