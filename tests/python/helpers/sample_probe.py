"""Shows what the binary makes of sample files, by running a model that returns its inputs."""

import tempfile
from pathlib import Path

import numpy as np

from caps import capped
from harness import make_model, onnxquant, save_model


def _run(data, inputs, flags, folder, **options):
    """`inputs` is a type in ONNX's text syntax for one input x, or a dict of them by name."""
    inputs = {"x": inputs} if isinstance(inputs, str) else inputs
    ins = ", ".join(f"{kind} {name}" for name, kind in inputs.items())
    outs = ", ".join(f"{kind} {name}_out" for name, kind in inputs.items())
    body = "\n".join(f"{name}_out = Identity({name})" for name in inputs)
    model = save_model(make_model(f"g ({ins}) => ({outs}) {{ {body} }}"), folder)
    return onnxquant("run", *flags, "--data", data, model, folder / "out", **options)


def samples_read(data, inputs, *flags, name="x"):
    """One input's array in each sample."""
    with tempfile.TemporaryDirectory() as scratch:
        _run(data, inputs, flags, Path(scratch))
        return [np.load(file)[f"{name}_out"] for file in sorted(Path(scratch).glob("out/*.npz"))]


def messages(data, inputs, *flags, status=1, **options):
    with tempfile.TemporaryDirectory() as scratch:
        done = _run(data, inputs, flags, Path(scratch), status=status, **options)
        return done.stdout + done.stderr


def quick_refusal(data, inputs, *flags):
    """Too little CPU time to unpack or decode what the file claims."""
    return messages(data, inputs, *flags, **capped(cpu_seconds=3))


def assert_samples(actual, expected):
    assert len(actual) == len(expected)
    for got, want in zip(actual, expected):
        np.testing.assert_array_equal(got, want, strict=True)
