"""A platform's build gives the results of the everyday one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import ROOT, SHARED, onnxquant, reference, run_ort, save_model, save_samples, sqnr_db
from quantized import network, residual_network

pytestmark = pytest.mark.usefixtures("platform")

DEMO = ROOT / "models" / "demo"


def score(folder, model):
    command = [sys.executable, "-B", SHARED / "real" / "evaluate.py", folder, model]
    return json.loads(subprocess.check_output(command))


def test_ultraface_from_a_chinese_folder_scores_as_on_linux(real_model, tmp_path):
    source = real_model("ultraface")
    folder = tmp_path / "人脸 检测"
    shutil.copytree(source / "calib", folder / "样本")
    shutil.copy(source / "model.onnx", folder / "模型.onnx")
    scores = []
    for tool, name in ((onnxquant, "这里.onnx"), (reference, "参照.onnx")):
        tool("static", "--calib", folder / "样本", folder / "模型.onnx", folder / name)
        scores.append(score(source, folder / name))
    here, there = scores
    assert here["agreement"] >= 0.99
    assert here["agreement"] == pytest.approx(there["agreement"], abs=0.005)
    assert here["sqnr_db"] == pytest.approx(there["sqnr_db"], abs=0.5)
    assert here["integer_nodes"] == there["integer_nodes"]
    assert here["size_ratio"] == pytest.approx(there["size_ratio"], rel=0.01)


def test_the_fastest_kernels_are_chosen(platform):
    def chosen(tool):
        log = tool("inspect", "--verbose", DEMO / "model.onnx").stderr
        return log.partition("computing with ")[2].split()[0]

    assert chosen(onnxquant) == (chosen(reference) if platform.name.endswith("x86_64") else "neon")


def test_shards_from_two_platforms_merge_on_either(tmp_path):
    original, samples = residual_network()
    model, data = save_model(original, tmp_path), save_samples(samples, tmp_path)
    shards = [tmp_path / "1.stats", tmp_path / "2.stats"]
    for index, tool in enumerate((onnxquant, reference)):
        tool("calibrate", "--calib", data, "--shard", f"{index + 1}/2", model, shards[index])
    onnxquant("merge", "--output", tmp_path / "here.stats", *shards)
    reference("merge", "--output", tmp_path / "there.stats", *shards)
    assert (tmp_path / "here.stats").read_bytes() == (tmp_path / "there.stats").read_bytes()
    onnxquant("static", "--stats", tmp_path / "there.stats", model, tmp_path / "out.onnx")
    assert sqnr_db(run_ort(original, samples), run_ort(tmp_path / "out.onnx", samples), "y") > 25


def test_every_format_of_picture_is_read_alike_and_a_damaged_one_is_named(tmp_path):
    picture, folder = Image.open(DEMO / "calib" / "00.png"), tmp_path / "pictures"
    folder.mkdir()
    for suffix in ("png", "jpg", "webp", "bmp"):
        picture.save(folder / f"a.{suffix}")
    for compression in ("tiff_lzw", "tiff_adobe_deflate", "jpeg", "zstd", "lzma"):
        picture.save(folder / f"{compression}.tif", compression=compression)
    model = save_model(network([1, 3, 32, 32], "y = Identity(x)")[0], tmp_path)
    for tool, name in ((onnxquant, "here"), (reference, "there")):
        tool("run", "--normalize=0-1", "--data", folder, model, tmp_path / name)
    for index in range(9):
        here, there = (np.load(tmp_path / n / f"{index:06}.npz")["y"] for n in ("here", "there"))
        np.testing.assert_array_equal(here, there)
    # Their errors are thrown through the frames of C libraries.
    for name in ("a.png", "a.jpg"):
        (tmp_path / name).write_bytes((folder / name).read_bytes()[:300])
        flags = ["--normalize=0-1", "--data", tmp_path / name]
        assert name in onnxquant("run", *flags, model, tmp_path / "none", status=1).stderr


def test_a_path_of_any_length_serves_for_all_files(platform, tmp_path):
    folder = tmp_path.joinpath(*["很长的 path " + "x" * 60] * 5)
    long = Path(rf"\\?\{folder}") if os.name == "nt" else folder
    long.mkdir(parents=True)
    original, samples = residual_network()
    save_model(original, long)
    save_samples(samples, long)
    (long / "config.json").write_bytes(b'{\r\n"calib": "calib",\r\n"report": ["a.json"]\r\n}\r\n')

    def spelled(name):
        return str(folder / name).replace("/", "\\" if platform.is_windows else "/")

    flags = ["--config", spelled("config.json"), "--external-data"]
    for _ in range(2):
        onnxquant("static", *flags, spelled("model.onnx"), spelled("out.onnx"))
    made = {"a.json", "out.onnx", "out.onnx.data"}
    assert {file.name for file in long.iterdir()} == {"model.onnx", "calib", "config.json", *made}
    onnxquant("compare", "--data", spelled("calib"), spelled("model.onnx"), spelled("out.onnx"))
