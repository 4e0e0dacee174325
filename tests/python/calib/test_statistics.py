"""`calibrate`, `merge` and `static --stats`, and the range methods against NumPy."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness import make_model, onnxquant, save_model, save_samples

NETWORK = """
    g (float[1, 8, H, 12] x) => (float[1, 10] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w1)
        b = Relu(a)
        c = Conv(b, w2)
        d = Add(c, b)
        e = GlobalAveragePool(d)
        f = Flatten(e)
        y = Gemm(f, w3)
    }"""


def network(seed=0):
    normal = np.random.default_rng(seed).normal
    return make_model(
        NETWORK,
        w1=normal(size=(16, 8, 3, 3)),
        w2=normal(size=(16, 16, 1, 1)),
        w3=normal(size=(16, 10)),
    )


def images(count, seed=0):
    random = np.random.default_rng(seed)
    shapes = [(1, 8, 6 + 70 * (i % 3), 12) for i in range(count)]
    return [{"x": random.laplace(size=shape).astype(np.float32)} for shape in shapes]


@pytest.fixture
def model(tmp_path):
    return save_model(network(), tmp_path)


@pytest.fixture
def data(tmp_path):
    return save_samples(images(7), tmp_path)


def calibrate(model, data, shard="1/1", *flags):
    path = model.parent / f"{model.stem}-{data.name}-{shard.replace('/', '-')}.stats"
    onnxquant("calibrate", "--calib", data, "--shard", shard, *flags, model, path)
    return path


def merge(*files, name="merged.stats", status=0):
    output = files[0].parent / name
    done = onnxquant("merge", *files, "--output", output, status=status)
    assert output.exists() == (status == 0)
    return output, done.stdout + done.stderr


def quantize(model, *flags, status=0):
    output = model.parent / "int8.onnx"
    done = onnxquant("static", "--effort", "fast", *flags, model, output, status=status)
    return output.read_bytes() if status == 0 else done.stderr


def test_threads_do_not_change_the_file(model, data):
    files = {calibrate(model, data, "1/1", "--threads", n).read_bytes() for n in (1, 2, 5)}
    assert len(files) == 1


@pytest.mark.parametrize("method", ["auto", "entropy", "percentile", "mse"])
def test_any_sharding_gives_the_same_model(model, data, method):
    whole = quantize(model, "--method", method, "--calib", data, "--threads", 1)
    assert b"QuantizeLinear" in whole
    assert quantize(model, "--method", method, "--calib", data, "--threads", 3) == whole
    # Nine shards of seven samples leave two of them empty.
    for count in (3, 9):
        shards = [calibrate(model, data, f"{k}/{count}") for k in range(count, 0, -1)]
        part, _ = merge(*shards[1:], name="part.stats")
        merged, _ = merge(part, shards[0])
        assert quantize(model, "--method", method, "--stats", merged) == whole


def test_a_shard_merged_twice_is_refused(model, data):
    first, second = (calibrate(model, data, shard) for shard in ("1/2", "2/2"))
    both, _ = merge(first, second, name="both.stats")
    assert "shard 2/2 would be counted twice" in merge(both, second, status=1)[1]


def test_shards_that_do_not_belong_together_are_refused(model, data, tmp_path):
    first = calibrate(model, data, "1/2")
    other_model = save_model(network(seed=1), tmp_path, "other.onnx")
    other_data = save_samples(images(7, seed=1), tmp_path, "other")
    assert "different splits" in merge(first, calibrate(model, data, "2/3"), status=1)[1]
    assert "different models" in merge(first, calibrate(other_model, data, "2/2"), status=1)[1]
    assert "different data" in merge(first, calibrate(model, other_data, "2/2"), status=1)[1]
    assert "another model" in quantize(other_model, "--stats", first, status=1)


def test_shards_may_find_their_data_under_different_paths(model, data, tmp_path):
    copy = save_samples(images(7), tmp_path, "copy")
    _, text = merge(calibrate(model, data, "1/2"), calibrate(model, copy, "2/2"))
    assert "over 7 samples" in text
    assert "missing" not in text


def test_missing_shards_are_named(model, data, tmp_path):
    merged, text = merge(calibrate(model, data, "1/3"), calibrate(model, data, "3/3"))
    assert "shard 2 of 3 is missing" in text
    done = onnxquant("static", "--stats", merged, model, tmp_path / "out.onnx")
    assert "shard 2 of 3 is missing" in done.stderr


def test_an_input_is_never_overwritten(model, data):
    assert "same file" in onnxquant("calibrate", "--calib", data, model, model, status=1).stderr
    part = calibrate(model, data)
    assert "same file" in onnxquant("merge", part, "--output", part, status=1).stderr


def test_another_kind_of_file_is_refused(model):
    assert "not a statistics file" in merge(model, status=1)[1]


def chosen_step(values, folder, *flags, parts=4):
    """The scale that `static` gives a MatMul's input."""
    weight = np.random.default_rng(0).normal(size=(64, 64))
    text = "g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }"
    model = save_model(make_model(text, w=weight), folder)
    data = save_samples([{"x": part} for part in np.split(values, parts)], folder)
    graph = onnx.load_from_string(quantize(model, "--calib", data, *flags)).graph
    [scale] = [n.input[1] for n in graph.node if n.op_type == "QuantizeLinear" and "x" in n.input]
    return next(numpy_helper.to_array(t) for t in graph.initializer if t.name == scale).item()


def cells(values, blurred):
    """The magnitudes in 2048 cells; if blurred, as far as 7 mantissa bits tell them."""
    magnitudes = np.abs(values[values != 0])
    counts, edges = np.histogram(magnitudes, bins=2048, range=(0, magnitudes.max()))
    if blurred:
        fine = (np.arange(0x7F00, dtype=np.uint32) << 16).view(np.float32)
        fine = np.append(fine[fine < edges[-1]], edges[-1])
        below = np.append(0, np.cumsum(np.histogram(magnitudes, fine)[0]))
        counts = np.diff(np.interp(edges, fine, below))
    return counts, edges


def divergences(counts, edges, steps):
    """The textbook search: KL(P || Q) for each clipping threshold."""
    found = {}
    for kept in range(256, 2049, 8):
        p = counts[:kept].astype(np.float64)
        p[-1] += counts[kept:].sum()
        q = np.zeros(kept)
        bounds = np.arange(steps + 1) * kept // steps
        group = np.repeat(np.arange(steps), np.diff(bounds))
        used = p > 0
        pooled = np.bincount(group, counts[:kept]) / np.maximum(np.bincount(group, used), 1)
        q[used] = pooled[group[used]]
        if np.all(q[used] > 0):
            p, q = p[used] / p.sum(), q[used] / q.sum()
            found[edges[kept]] = np.sum(p * np.log(p / q))
    return found


def heavy_tailed(rectified):
    values = np.random.default_rng(1).standard_t(5, size=(16384, 64)).astype(np.float32)
    return np.maximum(values, 0) if rectified else values


@pytest.mark.parametrize(
    ("rectified", "target", "steps"), [(True, "onnxruntime", 255), (False, "tensorrt", 127)]
)
def test_entropy_finds_the_threshold_that_numpy_finds(tmp_path, rectified, target, steps):
    values = heavy_tailed(rectified)
    flags = ("--method", "entropy", "--target", target)
    # Samples this small are counted whole.
    threshold = steps * chosen_step(values, tmp_path, *flags, parts=128)
    found = divergences(*cells(values, blurred=True), steps)
    assert threshold == pytest.approx(min(found, key=found.get), rel=0.001)
    assert threshold < 0.6 * np.abs(values).max()


@pytest.mark.parametrize("rectified", [True, False])
def test_entropy_on_large_tensors_is_near_the_least_divergence(tmp_path, rectified):
    values = heavy_tailed(rectified)
    threshold = 127 * chosen_step(values, tmp_path, "--method", "entropy", "--target", "tensorrt")
    found = divergences(*cells(values, blurred=False), 127)
    ours = found[min(found, key=lambda candidate: abs(candidate - threshold))]
    assert ours < 1.5 * min(found.values())
    assert ours < 0.5 * found[max(found)]


def test_percentile_matches_numpy(tmp_path):
    values = heavy_tailed(rectified=False)
    step = chosen_step(values, tmp_path, "--method", "percentile", "--percentile", 99.99)
    low, high = np.percentile(values, [0.01, 99.99])
    assert 255 * step == pytest.approx(high - low, rel=0.005)
