"""No file of the user's is lost."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from caps import capped
from harness import BINARY, make_model, onnxquant, run_ort, save_model, save_samples

X = np.random.default_rng(0).normal(size=(3, 1, 64)).astype(np.float32)
CONFIG = '{"calib": "train", "stats": "stats.json"}'
STATIC = "static --effort fast --calib data/val"


def network(seed=0, first="Identity(w)"):
    w, v = np.random.default_rng(seed).normal(0, 0.1, (2, 64, 64))
    body = f"u = {first}  h = MatMul(x, u)  t = Tanh(h)  y = MatMul(t, v)"
    text = f"g (float[1,64] x) => (float[1,64] y) {{ {body} }}"
    return make_model(text, w=w, v=v, s=0.004, z=np.int8(0))


def fake_quantized():
    model = network(first="DequantizeLinear(q, s, z)")
    model.graph.node.insert(0, onnx.helper.make_node("QuantizeLinear", ["w", "s", "z"], ["q"]))
    return model


def run(line, **options):
    return onnxquant(*line.split(), **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    save_model(network(), folder)
    save_model(network(1), folder, "other.onnx")
    save_model(fake_quantized(), folder, "qat.onnx")
    onnx.save(
        network(), folder / "renamed.onnx", save_as_external_data=True, location="a.onnx.data"
    )
    onnx.save(network(), folder / "dataless.onnx", save_as_external_data=True, location="away")
    (folder / "away").unlink()
    (folder / "data").mkdir()
    save_samples([{"x": x} for x in X], folder / "data", "val")
    for name in ("data/val", "train"):
        (folder / name).mkdir(exist_ok=True)
        np.savez(folder / name / "000000.npz", x=-X[0])
    for name, text in {
        "c.json": CONFIG,
        "package.json": '{"a": 1}',
        "b.onnx.data": "notes",
    }.items():
        (folder / name).write_text(text)
    (folder / "index.html").write_text("<!DOCTYPE html><p>A page of my own")
    (folder / "input_0.pb").write_bytes(onnx.numpy_helper.from_array(X[0]).SerializeToString())
    run("calibrate --calib data/val model.onnx stats.json", cwd=folder)
    run(f"{STATIC} --report r.json --report r.html model.onnx q.onnx", cwd=folder)
    conv = "g (float[1,8,4,4] x) => (float[1,8,2,2] y) { y = Conv(x, w) }"
    save_model(make_model(conv, w=np.sin(np.arange(576)).reshape(8, 8, 3, 3)), folder, "conv.onnx")
    run("dynamic conv.onnx stored.onnx", cwd=folder)
    run("dynamic qat.onnx qat.int8.onnx", cwd=folder)
    run("run --data data/val model.onnx results", cwd=folder)
    quantization.quantize_dynamic(folder / "model.onnx", folder / "theirs.onnx")
    return folder


@pytest.fixture(autouse=True)
def project(template, tmp_path, monkeypatch):
    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    os.link("model.onnx", "hard.onnx")
    (tmp_path / "soft.onnx").symlink_to("model.onnx")
    (tmp_path / "here").symlink_to(".")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("dynamic model.onnx hard.onnx", "same file"),
        ("dynamic soft.onnx here/data/../model.onnx", "same file"),
        ("preprocess --external-data renamed.onnx a.onnx", "same file"),
        ("calibrate --calib data/val renamed.onnx a.onnx.data", "same file"),
        ("merge stats.json -o here/stats.json", "same file"),
        ("static --stats stats.json --report stats.json model.onnx new.onnx", "same file"),
        ("compare --data train --config c.json --report c.json model.onnx q.onnx", "same file"),
        ("run --data data model.onnx data/val", "same file"),
        ("run --data data --samples 1 model.onnx data/val", "same file"),
        ("dynamic --report here/new.json model.onnx new.json", "same file"),
        ("run --data data model.onnx train", "is a sample"),
        (f"{STATIC} model.onnx data/val/001.npz", "NumPy"),
        ("dynamic model.onnx input_0.pb", "another kind"),
        ("dynamic model.onnx stats.json", "statistics"),
        ("preprocess model.onnx r.json", "report"),
        ("calibrate --calib data/val model.onnx other.onnx", "ONNX model"),
        ("merge stats.json -o model.onnx", "ONNX model"),
        ("dynamic --report package.json model.onnx new.onnx", "text file"),
        ("compare --data train --report index.html model.onnx q.onnx", "text file"),
        ("dynamic --external-data model.onnx a.onnx", "external data of 'renamed.onnx'"),
        ("dynamic --external-data model.onnx b.onnx", "text file"),
        (f"{STATIC} q.onnx model.onnx", "quantized already"),
        ("dynamic stored.onnx conv.onnx", "quantized already"),
        ("dynamic q.onnx dataless.onnx", "quantized already"),
        ("dynamic theirs.onnx model.onnx", "quantized already"),
        ("preprocess qat.onnx model.onnx", "quantized already"),
        ("dynamic qat.int8.onnx qat.onnx", "quantized already"),
    ],
)
def test_what_would_lose_a_file_is_refused(line, words, tmp_path):
    before = contents(tmp_path)
    assert words in run(line, status=1).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "line",
    [
        f"{STATIC} --report r.json --report ./r.json --report r.html model.onnx data/val/q.onnx",
        f"{STATIC} qat.onnx out",
        "dynamic --external-data qat.onnx out.onnx",
        "dynamic theirs.onnx out.onnx",
        "preprocess q.onnx",
        "preprocess stored.onnx",
        "calibrate --calib train model.onnx stats.json",
        "calibrate --config c.json model.onnx stats.json",
        "merge stats.json -o merged",
        "compare --data train --report r.html model.onnx q.onnx",
        "run --data train other.onnx results",
    ],
)
def test_a_command_replaces_its_own_output(line, tmp_path):
    run(line)
    names = contents(tmp_path).keys()
    run(line)
    assert contents(tmp_path).keys() == names


def test_placeholders_and_leftovers_are_replaced(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    run("dynamic --external-data other.onnx cleaned.onnx")
    (tmp_path / "cleaned.onnx").unlink()
    run("dynamic --exclude op:MatMul model.onnx float.onnx")
    for name in ("empty", "lfs.onnx", "cleaned.onnx", "float.onnx"):
        run(f"dynamic --external-data model.onnx {name}")
        assert "MatMulInteger" in {node.op_type for node in onnx.load(name, "protobuf").graph.node}


def test_a_failure_leaves_every_earlier_output(tmp_path):
    np.savez("data/val/999.npz", x=np.ones((1, 5), np.float32))
    run("dynamic model.onnx tiny.onnx")
    # This model fits, and its page, which spells each & in five bytes, does not.
    model = network(1)
    model.graph.node[1].name = "&" * 20_000
    line = "dynamic --exclude &* --report r.json --report r.html long.onnx tiny.onnx"
    save_model(model, tmp_path, "long.onnx")
    before = contents(tmp_path)
    assert "r.html" in run(line, status=1, **capped(file_bytes=80_000)).stderr
    run("run --threads 1 --data data/val other.onnx results", status=1)
    with Path("/dev/full").open("w") as full:
        command = [BINARY, "dynamic", "--report", "new.json", "other.onnx", "tiny.onnx"]
        assert subprocess.run(command, stdout=full, stderr=subprocess.DEVNULL).returncode == 1
    assert contents(tmp_path) == before


def test_runs_at_once_leave_one_runs_whole_model(tmp_path):
    def start(name):
        command = [BINARY, "preprocess", "--external-data", name, "out.onnx"]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def pair():
        return [(tmp_path / name).read_bytes() for name in ("out.onnx", "out.onnx.data")]

    model = network(1)
    model.doc_string = "The graph differs too."
    sources, whole = ("model.onnx", save_model(model, tmp_path, "other.onnx")), []
    for name in sources:
        assert start(name).wait() == 0
        assert run_ort("out.onnx", [{"x": X[0]}])
        whole.append(pair())
    names = contents(tmp_path).keys()
    for _ in range(5):
        assert [each.wait() for each in [start(name) for name in sources * 2]] == [0] * 4
        assert pair() in whole
    assert contents(tmp_path).keys() == names
