"""Every inferred type, size, bound and element agrees with what ONNX Runtime computes."""

import contextlib
import json

import onnx
import onnxruntime as ort
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from harness import (
    SHARED,
    assert_same_outputs,
    needs_shared,
    onnxquant,
    ort_session,
    run_executor,
    run_ort,
    save_model,
)
from random_graphs import random_model, random_samples
from shape_proof import check, expose_values, inspect_both_ways, prove, read_samples

REFUSALS = (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.RuntimeException)
CASES = [
    folder
    for folder in sorted((SHARED / "cases").glob("*"))
    if not folder.name.startswith("bad-") and any(folder.glob("*/*.npz"))
]


@needs_shared
@pytest.mark.parametrize("case", CASES, ids=lambda folder: folder.name)
def test_case(case):
    stand_ins = json.loads((case / "case.json").read_text()).get("judge_as", {})

    def use_stand_ins(model):
        for node in model.graph.node:
            if stand_in := stand_ins.get(f"{node.domain}::{node.op_type}"):
                fields = {key: stand_in[key] for key in ("op_type", "domain")}
                ends = {"inputs": node.input, "outputs": node.output}
                node.CopyFrom(onnx.helper.make_node(**fields, **ends, **stand_in["attributes"]))
                model.opset_import.append(onnx.helper.make_opsetid(node.domain, 1))

    samples = read_samples(case / "calib", 8) + read_samples(case / "eval", 8)
    assert prove(case / "model.onnx", samples, use_stand_ins) > 0


@pytest.mark.parametrize("name", ["openseeface", "yunet", "silero-vad"])
def test_real_model(name, real_model):
    folder = real_model(name)
    assert prove(folder / "model.onnx", read_samples(folder / "calib", 2)) > 0


def check_random_graph(seed, folder):
    """Also holds the executor and `preprocess` to ONNX Runtime. Returns how many samples ran."""
    model = random_model(seed)
    path = save_model(model, folder)
    loaded, prepared = inspect_both_ways(path)
    outputs = [output.name for output in model.graph.output]
    try:
        session = ort_session(expose_values(model, loaded), optimize=False)
    except REFUSALS:
        return 0
    quiet = ort.RunOptions()
    quiet.log_severity_level = 4
    names = [output.name for output in session.get_outputs()]
    samples, expected = [], []
    for feeds in random_samples(seed):
        with contextlib.suppress(*REFUSALS):
            tensors = dict(zip(names, session.run(names, feeds, quiet)))
            check(loaded, {**feeds, **tensors})
            check(prepared, {**feeds, **tensors})
            samples.append(feeds)
            expected.append({name: tensors[name] for name in outputs})
    if samples:
        assert_same_outputs(run_executor(path, samples, "--no-prepare"), expected)
        onnxquant("preprocess", path, folder / "prepared.onnx")
        assert_same_outputs(run_ort(folder / "prepared.onnx", samples, optimize=False), expected)
    return len(samples)


@pytest.mark.parametrize("first_seed", range(0, 80, 20))
def test_random_graphs(first_seed, tmp_path):
    ran = 0
    for seed in range(first_seed, first_seed + 20):
        print("seed", seed)
        ran += check_random_graph(seed, tmp_path)
    assert ran > 100


@pytest.mark.parametrize("seed", [319, 370])
def test_graphs_that_reshape_with_two_computed_zeros(seed, tmp_path):
    assert check_random_graph(seed, tmp_path) > 0
