"""What the end-to-end tests share: the binary, small models, and ONNX Runtime as the judge."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("ONNXQUANT_BINARY", ROOT / "build" / "onnxquant"))
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not there")


def onnxquant(*args, status=0, **options):
    """Runs the binary and checks its exit code."""
    command = [BINARY, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def reference(*args):
    """Runs this machine's everyday build, while another platform's is under test."""
    command = [os.environ["ONNXQUANT_REFERENCE"], *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def make_model(text, opset=17, domains=None, **weights):
    """A model from a graph in ONNX's text syntax. Float weights become float32 initializers."""
    imports = ", ".join(f'"{name}": {v}' for name, v in {"": opset, **(domains or {})}.items())
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>\n{text}")
    for name, weight in weights.items():
        array = np.asarray(weight)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def save_model(model, folder, name="model.onnx"):
    onnx.save(model, folder / name)
    return folder / name


def save_samples(samples, folder, name="calib"):
    """Writes each dict of arrays as one npz file."""
    (folder / name).mkdir()
    for index, feeds in enumerate(samples):
        np.savez(folder / name / f"{index:03}.npz", **feeds)
    return folder / name


def ort_session(model, optimize=True, optimized_path=None):
    """Takes a path or a ModelProto."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if optimized_path:
        options.optimized_model_filepath = str(optimized_path)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run_ort(model, samples, optimize=True):
    """For each sample, the outputs by name."""
    session = ort_session(model, optimize)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(names, feeds))) for feeds in samples]


def run_executor(model, samples, *flags, **options):
    """The same from `onnxquant run`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        path = save_model(model, folder) if isinstance(model, onnx.ModelProto) else model
        data = save_samples(samples, folder)
        onnxquant("run", *flags, "--data", data, path, folder / "out", **options)
        return [dict(np.load(file)) for file in sorted((folder / "out").glob("*.npz"))]


def assert_same_outputs(actual, expected, tolerance=1e-4):
    """The tolerance is relative to each output's largest value."""
    assert len(actual) == len(expected)
    for got, want in zip(actual, expected):
        assert got.keys() == want.keys()
        for name, array in want.items():
            assert (got[name].shape, got[name].dtype) == (array.shape, array.dtype), name
            if array.dtype.kind == "f":
                peak = float(np.abs(array[np.isfinite(array)]).max(initial=0))
                np.testing.assert_allclose(got[name], array, 0, tolerance * peak, err_msg=name)
            else:
                np.testing.assert_array_equal(got[name], array, err_msg=name)


def sqnr_db(expected, actual, name):
    """Of one output over all samples."""
    want = np.concatenate([sample[name].ravel() for sample in expected]).astype(np.float64)
    got = np.concatenate([sample[name].ravel() for sample in actual]).astype(np.float64)
    return 10 * np.log10(np.sum(want**2) / max(np.sum((want - got) ** 2), 1e-300))


def all_nodes(graph):
    """At any depth."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g)
