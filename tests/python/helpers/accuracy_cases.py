"""Small models with samples, for the tests of tuning and repair."""

import json

import numpy as np
import onnx
from onnx import numpy_helper

from harness import make_model, onnxquant, run_ort, save_model, save_samples, sqnr_db


class Case:
    """A model with samples to calibrate on, and others to judge on."""

    command = "static"

    def __init__(self, folder, model, draw, count=24):
        self.folder = folder
        self.model = save_model(model, folder)
        self.calib = save_samples([draw() for _ in range(count)], folder)
        self.unseen = [draw() for _ in range(24)]
        self.expected = run_ort(self.model, self.unseen)
        self.output = folder / "out.onnx"

    def quantize(self, *flags, **options):
        report = self.folder / "report.json"
        arguments = ["--calib", self.calib, "--report", report, *flags, self.model, self.output]
        self.done = onnxquant(self.command, *arguments, **options)
        self.report = json.loads(report.read_text())
        return self

    def sqnr(self, *flags):
        self.quantize(*flags)
        return sqnr_db(self.expected, run_ort(self.output, self.unseen), "y")

    def used(self, technique):
        return any(technique in phrase for phrase in self.report["techniques"])

    def float_layers(self):
        nodes = self.report["nodes"]
        return [node["name"] for node in nodes if node["has_weights"] and not node["quantized"]]

    def input_scale(self, name):
        graph = onnx.load(self.output).graph
        (node,) = (n for n in graph.node if n.op_type == "QuantizeLinear" and n.input[0] == name)
        (scale,) = (t for t in graph.initializer if t.name == node.input[1])
        return float(numpy_helper.to_array(scale))


def feeds(array):
    return {"x": array.astype(np.float32)}


def linear(weights, bias=None):
    inputs, outputs = weights.shape
    text = f"""g (float[N, {inputs}] x) => (float[N, {outputs}] y) {{
        [dense] y = Gemm(x, w, b)
    }}"""
    return make_model(text, w=weights, b=np.zeros(outputs) if bias is None else bias)


def chain_with_a_fragile_layer(folder, rng, rows, width, length, fragile, count=4):
    """One layer reads values that ride on a large common offset, which its weights cancel."""
    lines, weights = [], {}
    for i in range(length):
        source = "x" if i == 0 else f"t{i - 1}"
        weight = np.linalg.qr(rng.normal(size=(width, width)))[0]
        if i == fragile:
            lines.append(f"shifted = Add({source}, offset)")
            source, weight = "shifted", weight - weight.mean(axis=0)
        lines.append(f"[layer{i}] {'y' if i == length - 1 else f't{i}'} = MatMul({source}, w{i})")
        weights[f"w{i}"] = weight
    shape = f"float[{rows}, {width}]"
    text = f"g ({shape} x) => ({shape} y) {{ {' '.join(lines)} }}"
    model = make_model(text, offset=60 * rng.uniform(-1, 1, (rows, 1)), **weights)
    return Case(folder, model, lambda: feeds(rng.uniform(-1, 1, (rows, width))), count)


def overrides(folder, **entry):
    (folder / "config.json").write_text(json.dumps({"nodes": [entry]}))
    return "--config", folder / "config.json"
