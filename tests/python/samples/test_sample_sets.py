"""What a set of samples means: stand-ins, placeholders, subsets and damaged files."""

import json

import numpy as np
import pytest
from PIL import Image

from harness import make_model, onnxquant, run_executor, save_model, save_samples

RANDOM = np.random.default_rng(0)
WEIGHTS = {"v": RANDOM.normal(size=(16, 16)), "w": RANDOM.normal(size=(16, 16))}
DATA = RANDOM.normal(size=(40, 1, 16)).astype(np.float32)
ZERO = np.zeros_like(DATA[0])


def two_layers(between="Relu(a)", inputs="", **options):
    graph = f"""g (float[1,16] x {inputs}) => (float[1,16] y) {{
        a = MatMul(x, v)  b = {between}  y = MatMul(b, w) }}"""
    return make_model(graph, domains={"my": 1}, **WEIGHTS, **options)


def quantized(model, data, folder):
    """The model that is written, and its verification."""
    out, report = folder / "out.onnx", folder / "report.json"
    onnxquant("static", "--prefer=size", "--calib", data, "--report", report, model, out)
    verification = json.loads(report.read_text())["verification"]
    del verification["worst_sample"]
    return out.read_bytes(), verification


@pytest.mark.parametrize("labels", [DATA * 99, np.arange(40), np.array(["cat"] * 40)])
def test_arrays_named_after_computed_tensors_change_nothing(tmp_path, labels):
    model = save_model(two_layers(), tmp_path)
    np.savez(tmp_path / "plain.npz", x=DATA)
    np.savez(tmp_path / "stacked.npz", x=DATA, y=labels, b=labels, a=labels[:7])
    files = save_samples([{"x": x, "y": y, "b": y} for x, y in zip(DATA, labels)], tmp_path)
    expected = quantized(model, tmp_path / "plain.npz", tmp_path)
    assert quantized(model, tmp_path / "stacked.npz", tmp_path) == expected
    assert quantized(model, files, tmp_path) == expected


def test_expected_outputs_do_not_hide_a_model_that_cannot_run(tmp_path):
    model = save_model(two_layers(), tmp_path)
    other = two_layers()
    other.graph.node[-1].domain = "my"
    data = save_samples([{"x": x, "y": x} for x in DATA[:4]], tmp_path)
    other = save_model(other, tmp_path, "other.onnx")
    onnxquant("compare", "--min-sqnr=-100", "--data", data, model, other, status=3)


@pytest.mark.parametrize(
    "between",
    ["my.Secret(a)", 'ScatterElements<axis=1, reduction="median">(a, at, a)'],
    ids=["unknown", "known-in-another-form"],
)
def test_a_sample_supplies_what_an_operator_cannot_make(between):
    model = two_layers(between, at=np.zeros((1, 16), np.int64))
    (result,) = run_executor(model, [{"x": DATA[0], "b": DATA[1].astype(float), "y": DATA[2]}])
    np.testing.assert_allclose(result["y"], DATA[1] @ WEIGHTS["w"], atol=1e-5)


def test_what_comes_before_a_stand_in_is_verified_too(tmp_path):
    model = save_model(two_layers("my.Secret(a)"), tmp_path)
    data = save_samples([{"x": x, "b": x} for x in DATA[:8]], tmp_path)
    _, verification = quantized(model, data, tmp_path)
    assert {output["name"] for output in verification["outputs"]} == {"a", "y"}


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ([ZERO], "blank"),
        ([ZERO + 1] * 2, "blank"),
        (DATA * 0, "blank"),
        ([DATA[0]] * 4, "all the same"),
        ([ZERO] * 20 + [DATA[0]], "all the same or blank"),
    ],
)
def test_placeholders_are_refused(tmp_path, arrays, words):
    model = save_model(two_layers(), tmp_path)
    data = save_samples([{"x": x, "y": y, "b": y} for x, y in zip(arrays, DATA)], tmp_path)
    out = tmp_path / "out"
    assert words in onnxquant("static", "--calib", data, model, out, status=1).stderr
    assert words in onnxquant("calibrate", "--calib", data, model, out, status=1).stderr
    assert words in onnxquant("compare", "--data", data, model, model, status=1).stderr
    onnxquant("run", "--data", data, model, out)


@pytest.mark.parametrize(
    "samples",
    [
        [{"x": DATA[0], "k": ZERO}],
        [{"x": x, "k": ZERO} for x in DATA[:8]],
        [{"x": x, "k": ZERO} for x in [ZERO] * 8 + list(DATA[:2])],
        [{"x": ZERO, "k": np.float32([[step]])} for step in range(8)],
    ],
    ids=["single", "constant-input", "silence", "counter"],
)
def test_real_data_may_be_partly_constant(tmp_path, samples):
    model = save_model(two_layers("Add(a, k)", ", float[1,K] k"), tmp_path)
    done = onnxquant("calibrate", "--calib", save_samples(samples, tmp_path), model, tmp_path / "s")
    assert f"over {len(samples)} sample" in done.stdout


def picture_model(folder, batch=1):
    graph = f"g (float[{batch},3,8,8] x) => (float[{batch},4,8,8] y) {{ y = Conv(x, w) }}"
    return save_model(make_model(graph, w=WEIGHTS["w"][:4, :3, None, None]), folder)


def test_a_picture_of_one_colour_is_blank(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "black.png")
    flags = ["--normalize=imagenet", "--calib", tmp_path / "black.png"]
    done = onnxquant("calibrate", *flags, picture_model(tmp_path), tmp_path / "s", status=1)
    assert "blank" in done.stderr


@pytest.fixture
def photos(tmp_path):
    """Sixty pictures, of which the first is empty, one is cut short and one has a changed byte."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for index, pixels in enumerate(
        np.random.default_rng(1).integers(0, 256, (60, 8, 8, 3), np.uint8)
    ):
        Image.fromarray(pixels).save(folder / f"{index}.png")
    whole = (folder / "0.png").read_bytes()
    changed = whole[:99] + bytes([whole[99] ^ 1]) + whole[100:]
    for index, data in [(0, b""), (7, whole[:99]), (30, changed)]:
        (folder / f"{index}.png").write_bytes(data)
    return folder


def test_a_few_damaged_pictures_are_skipped_and_named(tmp_path, photos):
    command = ["static", "--normalize=0-1", "--calib", photos, picture_model(tmp_path)]
    done = onnxquant(*command, tmp_path / "out.onnx")
    assert "57 files used, 3 skipped" in done.stdout
    assert all(f"/{index}.png'" in done.stderr for index in [0, 7, 30])
    (photos / "9.png").write_text("<html>Not found</html>")
    done = onnxquant(*command, tmp_path / "out.onnx", status=1)
    assert "cannot read 4 of 60 pictures" in done.stderr
    assert all(f"/{index}.png'" in done.stderr for index in [0, 7, 9, 30])


@pytest.mark.parametrize(("batch", "limit"), [(1, 60), (1, 25), (4, 25)])
def test_shards_of_a_subset_with_damaged_pictures_merge_exactly(tmp_path, photos, batch, limit):
    model = picture_model(tmp_path, batch)
    command = ["calibrate", "--normalize=0-1", "--samples", limit, "--calib", photos, model]
    parts = [tmp_path / f"{shard}.stats" for shard in range(3)]
    for shard, part in enumerate(parts):
        onnxquant(*command, f"--shard={shard + 1}/3", part)
    onnxquant("merge", *parts, "-o", tmp_path / "merged")
    onnxquant(*command, tmp_path / "whole")
    for name in ["merged", "whole"]:
        stats = ["--prefer=size", "--stats", tmp_path / name]
        onnxquant("static", *stats, model, tmp_path / f"{name}.onnx")
    assert (tmp_path / "merged.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()
