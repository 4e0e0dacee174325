"""Whatever the layers and their order, the result loads and is as accurate as its report says."""

import os

import numpy as np
import pytest

from harness import run_ort, sqnr_db
from quantized import Quantized
from random_networks import random_network

OPTIONS = [
    (),
    ("--target", "openvino"),
    ("--target", "tensorrt"),
    ("--activations", "int8"),
    ("--per-tensor", "--weights", "uint8"),
    ("--method", "minmax"),
]


@pytest.mark.parametrize("seed", range(90))
def test_onnx_runtime_agrees_with_the_report(tmp_path, seed):
    model, samples = random_network(seed)
    flags = OPTIONS[seed % len(OPTIONS)]
    result = Quantized(tmp_path, (model, samples), "--effort", "default", *flags)
    expected = run_ort(model, samples, optimize=False)
    # The runtime's fusions would quantize more of another target's model than it asks for.
    actual = run_ort(result.path, samples, optimize="--target" not in flags)
    reported = {each["name"]: each["sqnr_db"] for each in result.report["verification"]["outputs"]}
    for name in expected[0]:
        measured = sqnr_db(expected, actual, name)
        assert measured > 18
        assert min(measured, 60) == pytest.approx(min(reported[name], 60), abs=2)


@pytest.mark.parametrize("seed", range(100, 130))
def test_every_layer_that_is_reported_as_integer_runs_so(tmp_path, seed):
    result = Quantized(tmp_path, random_network(seed))
    kernels = result.kernels()
    integer = ["QLinearConv", "QGemm", "MatMulIntegerToFloat", "QLinearMatMul"]
    assert sum(kernels[name] for name in integer) == result.report["quantized_layer_count"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ONNXQUANT_SWEEP", "0")) or 24))
def test_repair_reaches_any_level(tmp_path, seed):
    model, samples = random_network(200 + seed)
    # Louder and quieter copies give something to hold out, and to repair.
    gains = np.geomspace(0.05, 2, 20, dtype=np.float32)
    samples = [{"x": gain * samples[i % len(samples)]["x"]} for i, gain in enumerate(gains)]
    level = 30 + 5 * (seed % 5)
    flags = "--effort", "default", "--keep-sqnr", level, *OPTIONS[seed % len(OPTIONS)]
    result = Quantized(tmp_path, (model, samples), *flags)
    expected = run_ort(model, samples, optimize=False)
    actual = run_ort(result.path, samples, optimize="--target" not in flags)
    assert min(sqnr_db(expected, actual, name) for name in expected[0]) > level - 3
