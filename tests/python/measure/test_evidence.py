"""Verification, the gate, `compare` and the reports."""

import json
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as ort_quantization

from harness import make_model, onnxquant, run_ort, save_model, save_samples, sqnr_db

CHAIN = """
chain (float[1, 8, 16, 16] x) => (float[1, 8, 16, 16] y) {
  [first] a = Conv <pads = [1, 1, 1, 1]> (x, w1)
  b = Relu(a)
  [middle] c = Conv <pads = [1, 1, 1, 1]> (b, w2)
  d = Relu(c)
  [last] y = Conv <pads = [1, 1, 1, 1]> (d, w3)
}"""


def chain_model():
    random = np.random.default_rng(0)
    return make_model(CHAIN, **{f"w{i}": random.normal(0, 0.2, (8, 8, 3, 3)) for i in (1, 2, 3)})


def random_samples(shape=(1, 8, 16, 16), count=8):
    random = np.random.default_rng(1)
    return [{"x": random.normal(size=shape).astype(np.float32)} for _ in range(count)]


@pytest.fixture
def chain(tmp_path):
    return save_model(chain_model(), tmp_path), save_samples(random_samples(), tmp_path)


def static(model, data, *flags, status=0):
    out, report = model.with_name("out.onnx"), model.with_name("report.json")
    done = onnxquant(
        "static", "--calib", data, "--report", report, *flags, model, out, status=status
    )
    return out, json.loads(report.read_text()), done


def compare(model, quantized, data, report, *flags, status=0):
    onnxquant(
        "compare", "--data", data, "--report", report, *flags, model, quantized, status=status
    )
    return json.loads(report.read_text())


def assert_agrees_with_onnx_runtime(report, model, quantized, samples):
    expected, actual = run_ort(model, samples), run_ort(quantized, samples)
    outputs = [o for o in report["verification"]["outputs"] if o["is_model_output"]]
    assert [output["name"] for output in outputs] == list(expected[0])
    for output in outputs:
        assert output["sqnr_db"] == pytest.approx(
            sqnr_db(expected, actual, output["name"]), abs=1.5
        )


@pytest.mark.parametrize("name", ["ultraface", "openseeface", "fastestdet"])
def test_the_printed_sqnr_is_what_onnx_runtime_gives(name, real_model, tmp_path):
    # So few samples are all verified on, which tells the test which ones to run.
    samples = [dict(np.load(file)) for file in sorted(real_model(name).glob("calib/*"))[:3]]
    model = tmp_path / "model.onnx"
    model.write_bytes((real_model(name) / "model.onnx").read_bytes())
    out, report, done = static(model, save_samples(samples, tmp_path))
    assert report["verification"]["samples"] == 3
    assert not report["verification"]["held_out"]
    assert f"{report['verification']['worst_sqnr_db']:.1f} dB" in done.stdout
    assert_agrees_with_onnx_runtime(report, model, out, samples)


def test_samples_are_held_out_where_there_are_enough(tmp_path):
    data = save_samples(random_samples(count=64), tmp_path)
    _, report, done = static(save_model(chain_model(), tmp_path), data)
    assert report["verification"]["held_out"]
    assert report["calibration_samples"] + report["verification"]["samples"] == 64
    assert (report["version"], report["verdict"]) == (1, "good")
    assert "held-out" in done.stdout
    assert "SQNR" not in done.stderr


def test_a_missed_gate_writes_the_report_and_leaves_the_earlier_model(chain):
    out, _, _ = static(*chain, "--min-sqnr", 15)
    earlier = out.read_bytes()
    _, report, done = static(*chain, "--min-sqnr", 90, "--per-tensor", status=3)
    assert report["verdict"] == "gate_missed"
    assert "'y'" in done.stderr
    assert out.read_bytes() == earlier


def test_a_poor_result_is_a_warning(chain, tmp_path):
    config = tmp_path / "config.json"
    config.write_text('{"nodes": [{"match": "first", "quantize": true, "input-range": [0, 0.1]}]}')
    _, report, done = static(*chain, "--config", config)
    assert report["verdict"] == "poor"
    assert "poor" in done.stderr
    worst = report["verification"]["layers"][0]
    assert worst["node"] == "first"
    assert worst["input_range"] == pytest.approx([0, 0.1], abs=1e-3)


def test_an_output_behind_an_unknown_operator_misses_any_gate(tmp_path):
    text = CHAIN.replace("d = Relu(c)", "d = vendor.Mystery(c)")
    model = make_model(text, domains={"vendor": 1})
    model.graph.initializer.extend(chain_model().graph.initializer)
    paths = save_model(model, tmp_path), save_samples(random_samples(), tmp_path)
    out, report, _ = static(*paths, "--min-sqnr", 1, status=3)
    assert not out.exists()
    measured = {o["name"]: o["sqnr_db"] for o in report["verification"]["outputs"]}
    assert measured["y"] is None
    assert measured["c"] > 20


def test_a_detector_is_judged_before_its_selection_and_on_the_same_rows_after(tmp_path):
    random = np.random.default_rng(2)
    model = make_model(
        """
        detector (float[200, 32] x) => (float[n, 16] refined, int64[n] kept) {
          scores = MatMul(x, w1)
          best = ReduceMax <axes = [1], keepdims = 0> (scores)
          confident = Greater(best, level)
          found = NonZero(confident)
          kept = Reshape(found, flat)
          rows = Gather(x, kept)
          [second] refined = MatMul(rows, w2)
        }""",
        w1=random.normal(size=(32, 16)),
        w2=random.normal(size=(32, 16)),
        level=10.0,
        flat=[-1],
    )
    samples = random_samples((200, 32))
    path = save_model(model, tmp_path)
    out, report, _ = static(path, save_samples(samples, tmp_path), "--min-sqnr", 25)
    assert any(
        len(want["kept"]) != len(got["kept"])
        for want, got in zip(run_ort(path, samples), run_ort(out, samples))
    )
    measured = {o["name"]: o["sqnr_db"] for o in report["verification"]["outputs"]}
    assert measured.keys() == {"refined", "kept", "best"}
    assert 25 < measured["refined"] < 60
    assert "second" in [layer["node"] for layer in report["verification"]["layers"]]


@pytest.mark.parametrize(
    "tail",
    [
        "on = Greater(e, half) y = Cast <to = 1> (on)",
        "on = Less(e, half) n = Cast <to = 7> (on) y = Gather(palette, n)",
        "n = Cast <to = 7> (e) y = Cast <to = 1> (n)",
    ],
)
def test_what_a_decision_reads_is_judged_though_floats_come_of_it(tail, tmp_path):
    text = CHAIN.replace("y = Conv", "e = Conv").replace("w3)", f"w3) {tail}")
    model = make_model(text, half=0.5, palette=[0.0, 9.0])
    model.graph.initializer.extend(chain_model().graph.initializer)
    paths = save_model(model, tmp_path), save_samples(random_samples(), tmp_path)
    _, report, _ = static(*paths, "--min-sqnr", 90, status=3)
    assert 15 < report["verification"]["worst_sqnr_db"] < 60


class Reader(ort_quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter(random_samples())

    def get_next(self):
        return next(self.samples, None)


def test_compare_finds_the_damaged_layer_in_another_tools_model(chain, tmp_path):
    model, data = chain
    theirs = tmp_path / "theirs.onnx"
    ort_quantization.quantize_static(model, theirs, Reader(), reduce_range=True)
    damaged = onnx.load(theirs)
    (weight,) = (t for t in damaged.graph.initializer if t.name == "w2_quantized")
    coarse = onnx.numpy_helper.to_array(weight) // 16 * 16
    weight.CopyFrom(onnx.numpy_helper.from_array(coarse, weight.name))
    onnx.save(damaged, theirs)

    report = compare(model, theirs, data, tmp_path / "c.json", "--min-sqnr", 30, status=3)
    assert_agrees_with_onnx_runtime(report, model, theirs, random_samples())
    worst, *others = report["verification"]["layers"]
    assert (worst["node"], worst["position"]) == ("middle", 1)
    assert [layer["local_sqnr_db"] > 25 for layer in others] == [True, True]
    by_name = {layer["node"]: layer["cumulative_sqnr_db"] for layer in others}
    assert by_name["last"] < 15 < by_name["first"]


def test_compare_measures_a_dynamic_model(chain, tmp_path):
    model, data = chain
    onnxquant("dynamic", "--prefer", "size", model, tmp_path / "dynamic.onnx")
    report = compare(model, tmp_path / "dynamic.onnx", data, tmp_path / "c.json")
    assert_agrees_with_onnx_runtime(report, model, tmp_path / "dynamic.onnx", random_samples())
    assert len(report["verification"]["layers"]) == 3


def test_compare_refuses_an_unrelated_model(chain, tmp_path):
    model, data = chain
    other = make_model("other (float[1, 8, 16, 16] x) => (float[1, 8, 16, 16] z) { z = Relu(x) }")
    path = save_model(other, tmp_path, "other.onnx")
    assert "no output 'y'" in onnxquant("compare", "--data", data, model, path, status=1).stderr


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text.append(data)


def test_the_page_is_self_contained_and_keeps_names_as_text(tmp_path):
    model = chain_model()
    names = [f"</svg><script>alert('{i}')</script>\"&amp;" for i in range(5)]
    for node, name in zip(model.graph.node, names):
        node.name = name
    paths = save_model(model, tmp_path), save_samples(random_samples(), tmp_path)
    static(*paths, "--exclude", "*'4'*", "--report", tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text())
    assert "script" not in page.tags
    assert not page.attributes & {"src", "href"}
    assert page.tags.count("svg") >= 2
    assert {names[0], names[2], names[4]} <= set(page.text)
