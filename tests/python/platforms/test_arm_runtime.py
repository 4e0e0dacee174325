"""Results are loaded and scored in ONNX Runtime's build for Arm."""

import json
import os
import sys

import pytest

from costs import costs_with
from harness import reference
from quantized import Quantized, saturating_network


@pytest.fixture
def python(platform):
    if platform.name.endswith("x86_64"):
        pytest.skip("not Arm")
    return os.environ.get("ONNXQUANT_PLATFORM_PYTHON", sys.executable)


@pytest.fixture
def arm_costs(tmp_path):
    return costs_with(tmp_path, cpu_kind="arm")


def measured(python, data, original, quantized):
    report = quantized.with_suffix(".bench.json")
    bench = ["bench", "--python", python, "--report", report, "--data", data, original, quantized]
    reference(*bench)
    return json.loads(report.read_text())["measurement"]


def test_weights_without_the_margin_do_not_saturate(python, arm_costs, tmp_path):
    result = Quantized(tmp_path, saturating_network(), "--prefer", "size", *arm_costs)
    found = measured(python, tmp_path / "calib", tmp_path / "model.onnx", result.path)
    assert found["integer_layer_count"] == found["planned_layer_count"] == 2
    assert found["verification"]["worst_sqnr_db"] > 35


@pytest.mark.parametrize("is_for_arm", [False, True])
def test_ultraface_runs_as_integer_and_agrees(python, arm_costs, real_model, tmp_path, is_for_arm):
    source, out = real_model("ultraface"), tmp_path / "out.onnx"
    flags = [*(arm_costs if is_for_arm else ()), "--calib", source / "calib"]
    reference("static", *flags, source / "model.onnx", out)
    found = measured(python, source / "calib", source / "model.onnx", out)
    assert found["integer_layer_count"] == found["planned_layer_count"] >= 40
    assert found["verification"]["agreement"] >= 97
