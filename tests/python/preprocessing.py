"""What the tests of loading and preparing share."""

import re
import resource

import numpy as np
import onnx

from harness import (
    BINARY,
    all_nodes,
    assert_same_outputs,
    onnxquant,
    ort_session,
    run_ort,
    save_model,
)

# A sanitizer reserves terabytes, so no cap on memory can hold.
IS_SANITIZED = BINARY.exists() and re.search(rb"__[at]san_init", BINARY.read_bytes()) is not None


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def random_feeds(model, size=3):
    """One sample for the model's float inputs. A dim that varies gets `size`."""
    feeds = {}
    for seed, info in enumerate(ort_session(model, optimize=False).get_inputs()):
        shape = [dim if isinstance(dim, int) else size for dim in info.shape]
        dtype = {"tensor(float16)": np.float16, "tensor(double)": np.float64}
        feeds[info.name] = noise(*shape, seed=seed).astype(dtype.get(info.type, np.float32))
    return feeds


def preprocess(model, folder, *flags, **options):
    """The result, once onnx's checker has passed it."""
    output = folder / "out.onnx"
    onnxquant("preprocess", *flags, save_model(model, folder), output, **options)
    onnx.checker.check_model(output, full_check=True)
    return onnx.load(output)


def preprocess_alike(model, folder, samples=None, tolerance=1e-5):
    """The same, once ONNX Runtime has found that it computes what the model does."""
    result = preprocess(model, folder)
    samples = samples or [random_feeds(model)]
    expected = run_ort(model, samples, optimize=False)
    assert_same_outputs(run_ort(result, samples), expected, tolerance)
    return result


def op_types(model):
    return [node.op_type for node in all_nodes(model.graph)]


def capped(file_bytes=resource.RLIM_INFINITY):
    """Options for onnxquant() that end a run which grows or spins instead of refusing."""

    def apply():
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        if not IS_SANITIZED:
            resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    return {"preexec_fn": apply, "timeout": 300}
