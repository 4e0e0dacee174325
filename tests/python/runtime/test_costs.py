"""`profile`, its file, and what `--costs` does to a plan."""

import json
import sys

import pytest

from costs import STORED, costs_with
from harness import onnxquant, save_model
from quantized import Quantized, network, residual_network, saturating_network, weights

STORED_SPEEDUP = 1.7


def test_a_profile_covers_the_kernels_and_gives_one_result(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "costs.json"
    done = onnxquant("profile", "--python", sys.executable, "--seconds", 1, path)
    assert "raise --seconds" in done.stderr
    costs = json.loads(path.read_text())
    assert (costs["version"], costs["target"], costs["threads"]) == (1, "onnxruntime", 1)
    for arithmetic, kernel in (("float", "conv_1d"), ("int8", "dense"), ("int4_blocks", "matrix")):
        assert kernel in costs[arithmetic]
    first, second = (
        Quantized(tmp_path_factory.mktemp("placed"), residual_network(), "--costs", path)
        for _ in range(2)
    )
    assert first.path.read_bytes() == second.path.read_bytes()
    assert costs["cpu"] in first.report["predicted_for"][0]


def test_version_1_predicts_what_it_did(tmp_path):
    result = Quantized(tmp_path, residual_network(), "--costs", STORED)
    assert result.kernels()["QLinearConv"] == 4
    assert result.report["predicted_speedup"] == pytest.approx(STORED_SPEEDUP, rel=0.1)


def products():
    w = weights(256, 256)
    return network([1, 64, 256], "a = MatMul(x, w)  b = Tanh(a)  y = MatMul(b, v)", w=w, v=-w)


@pytest.mark.parametrize(("command", "make"), [("static", residual_network), ("dynamic", products)])
def test_where_int8_does_not_pay_the_weights_are_only_stored(tmp_path, command, make):
    result = Quantized(tmp_path, make(), *costs_with(tmp_path, 4), command=command)
    assert {node["scheme"] for node in result.report["nodes"]} - {None} == {"w8"}
    assert result.report["predicted_speedup"] == pytest.approx(1, abs=0.01)
    assert result.report["output_bytes"] < 0.35 * result.report["input_bytes"]
    assert not [kernel for kernel in result.kernels() if "Quant" in kernel or "QLinear" in kernel]


@pytest.mark.parametrize("kind", ["x86-avx2", "arm"])
def test_only_x86_gets_a_margin_against_saturation_and_padded_channels(tmp_path, kind):
    costs = costs_with(tmp_path, cpu_kind=kind)
    result = Quantized(tmp_path, saturating_network(), "--prefer", "size", *costs)
    steps = [each for each in result.constants.values() if each.ndim == 4]
    is_arm = kind == "arm"
    assert [each.max() == 127 for each in steps] == [is_arm] * 2
    assert ("Pad" not in result.operators) == is_arm
    assert ("Arm" in (result.report["requirement"] or "")) == is_arm


def test_without_costs_the_prediction_names_its_cpus(tmp_path):
    cpus = Quantized(tmp_path, residual_network()).report["predicted_for"]
    assert len(cpus) == 2 and all("x86" in cpu for cpu in cpus)


def test_a_file_from_windows_and_a_path_in_a_config_serve(tmp_path):
    (tmp_path / "sub").mkdir()
    text = STORED.read_text().replace("\n", "\r\n")
    (tmp_path / "sub" / "costs.json").write_bytes(text.encode("utf-8-sig"))
    (tmp_path / "sub" / "config.json").write_text('{"costs": "costs.json"}')
    result = Quantized(tmp_path, residual_network(), "--config", tmp_path / "sub" / "config.json")
    assert result.report["predicted_speedup"] == pytest.approx(STORED_SPEEDUP, rel=0.1)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "upgrade onnxquant"),
        ({"target": "openvino"}, "openvino"),
        ({"format": "other"}, "not written by `onnxquant profile`"),
        ({"float": {}}, "'pointwise' is missing"),
        ({"int4_blocks": {"row": {"calls": -1}}}, "int4_blocks.row"),
    ],
)
def test_a_bad_file_is_refused_with_its_fault(tmp_path, change, words):
    model, out = save_model(products()[0], tmp_path), tmp_path / "out.onnx"
    status = 2 if "target" in change else 1
    done = onnxquant("dynamic", *costs_with(tmp_path, **change), model, out, status=status)
    assert words in done.stderr
    assert not out.exists()


def test_a_profile_replaces_no_other_file(tmp_path):
    model = save_model(products()[0], tmp_path)
    before = model.read_bytes()
    onnxquant("profile", "--python", sys.executable, model, status=1)
    assert model.read_bytes() == before
