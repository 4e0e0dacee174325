"""Holds what `onnxquant inspect` infers against the tensors that ONNX Runtime computes.

To check larger models by hand: python shape_proof.py FOLDER..., each with model.onnx and calib/.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx

from harness import onnxquant, ort_session


def inspect(path, *flags):
    return json.loads(onnxquant("inspect", "--json", *flags, path).stdout)


def inspect_both_ways(path):
    """A tensor that keeps its name through `preprocess` keeps its value, so both must hold."""
    return [inspect(path, "--no-prepare"), inspect(path)]


def expose_values(model, inferred):
    """Makes every value of the main graph that inference speaks of an output."""
    made = {name for node in model.graph.node for name in node.output}
    made -= {output.name for output in model.graph.output}
    for value in inferred["values"]:
        if value["name"] in made and not value["inside"]:
            model.graph.output.add(name=value["name"])
    # ONNX Runtime would believe stale annotations, and refuses repeated node names.
    del model.graph.value_info[:]
    for node in model.graph.node:
        node.ClearField("name")
    return model


def claims(value, seen):
    """The pairs of an inferred expression and the number that was seen in its place."""
    name = value["name"]
    assert value["sequence"] == isinstance(seen, list), name
    for array in seen if value["sequence"] else [seen]:
        assert value["type"] in (None, array.dtype.name.replace("object", "string")), name
        if value["shape"] is not None:
            assert len(value["shape"]) == array.ndim, f"{name}: {value['shape']} {array.shape}"
            pairs = zip(value["shape"], array.shape)
            # A symbol in a sequence's shape may stand for sizes that differ among its tensors.
            yield from (pair for pair in pairs if not value["sequence"] or type(pair[0]) is int)
        if value["contents"] is not None:
            yield from zip(value["contents"], map(int, array.ravel()), strict=True)


def check(inferred, tensors):
    """A symbol takes the first value seen in its place. Returns how many claims were checked."""
    symbols = {symbol["name"]: symbol for symbol in inferred["symbols"]}
    pairs = [
        (value["name"], expression, number)
        for value in inferred["inputs"] + inferred["values"] + inferred["outputs"]
        if tensors.get(value["name"]) is not None and not value["inside"]
        for expression, number in claims(value, tensors[value["name"]])
    ]
    bound = {}
    for _, expression, number in pairs:
        if expression in symbols and expression not in bound:
            symbol = symbols[expression]
            assert symbol["min"] is None or number >= symbol["min"], f"{symbol} is {number}"
            assert symbol["max"] is None or number <= symbol["max"], f"{symbol} is {number}"
            bound[expression] = number
    checked = 0
    for name, expression, number in pairs:
        try:
            claimed = expression if type(expression) is int else eval(expression, {}, bound)
        except NameError as error:
            assert error.name in symbols
            continue
        assert claimed == number, f"{name}: {expression} is {number} with {bound}"
        checked += 1
    return checked


def prove(path, samples, adapt=lambda model: None):
    """`adapt` may edit the model so that ONNX Runtime can run it."""
    loaded, prepared = inspect_both_ways(path)
    model = onnx.load(path)
    adapt(model)
    session = ort_session(expose_values(model, loaded), optimize=False)
    names = [output.name for output in session.get_outputs()]
    checked = 0
    for feeds in samples:
        tensors = {**feeds, **dict(zip(names, session.run(names, feeds)))}
        checked += check(loaded, tensors) + check(prepared, tensors)
    return checked


def read_samples(folder, count=None):
    return [dict(np.load(file)) for file in sorted(folder.glob("*.npz"))[:count]]


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        count = prove(folder / "model.onnx", read_samples(folder / "calib", 2))
        print(f"{folder.name}: {count} claims hold")
