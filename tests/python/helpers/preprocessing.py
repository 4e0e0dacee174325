"""What the tests of loading and preparing share."""

import numpy as np
import onnx

from harness import (
    all_nodes,
    assert_same_outputs,
    onnxquant,
    ort_session,
    run_ort,
    save_model,
)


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
