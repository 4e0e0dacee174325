"""Quantizes a small model and shows what became of it, for the tests of placement and targets."""

import json
from collections import Counter

import numpy as np
import onnx

from harness import (
    all_nodes,
    make_model,
    onnxquant,
    ort_session,
    run_ort,
    save_model,
    save_samples,
    sqnr_db,
)

PADDED = "pads = [1, 1, 1, 1]"


def weights(*shape, fan_in=None):
    """Scaled so that a layer's output is about as large as its input."""
    fan_in = fan_in or (np.prod(shape[1:]) if len(shape) > 2 else shape[0])
    return np.random.default_rng(shape).normal(size=shape) / np.sqrt(fan_in)


def network(shape, body, rank=None, declared=None, opset=17, **constants):
    """A model from `x` to `y` with its samples. Each node is named after its first output."""
    dims = declared or ",".join(map(str, shape))
    result = ",".join("?" * (rank or len(shape)))
    model = make_model(f"g(float[{dims}] x) => (float[{result}] y) {{{body}}}", opset, **constants)
    for node in all_nodes(model.graph):
        node.name = node.output[0]
    random = np.random.default_rng(0)
    return model, [{"x": random.normal(size=shape).astype(np.float32)} for _ in range(3)]


def residual_network():
    body = f"""
        a = Conv<{PADDED}>(x, wa, bias)  ra = Relu(a)
        pool = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(ra)
        b = Conv<{PADDED}>(pool, wb, bias)  rb = Clip(b, zero, six)
        c = Conv<{PADDED}>(rb, wc, bias)  sum = Add(c, pool)  rc = Relu(sum)
        d = Conv(rc, wd, bias)  mean = GlobalAveragePool(d)  flat = Flatten(mean)
        y = Gemm<transB = 1>(flat, wy, by)"""
    return network(
        [1, 16, 32, 32],
        body,
        rank=2,
        wa=weights(64, 16, 3, 3),
        wb=weights(64, 64, 3, 3),
        wc=-weights(64, 64, 3, 3),
        wd=weights(64, 64, 1, 1),
        wy=weights(10, 64),
        bias=weights(64),
        by=weights(10),
        zero=0.0,
        six=6.0,
    )


def saturating_network():
    """Neighbouring weights and inputs are all near their greatest, on three input channels."""
    body = f"a = Conv<{PADDED}, strides = [2, 2]>(x, wa)  y = Conv<{PADDED}>(a, wb)"
    wa, wb = 1 + weights(32, 3, 3, 3) / 10, 1 + weights(32, 32, 3, 3)
    model, samples = network([1, 3, 96, 96], body, wa=wa, wb=wb)
    return model, [{"x": 10 + feeds["x"]} for feeds in samples]


class Quantized:
    def __init__(self, folder, source, *flags, command="static"):
        self.folder = folder
        self.original, self.samples = source
        self.path = folder / "out.onnx"
        if command == "static":
            flags = ("--calib", save_samples(self.samples, folder), "--effort", "fast", *flags)
        report = folder / "report.json"
        onnxquant(command, *flags, "--report", report, save_model(self.original, folder), self.path)
        onnx.checker.check_model(self.path, full_check=True)
        self.model = onnx.load(self.path)
        self.report = json.loads(report.read_text())
        self.nodes = list(all_nodes(self.model.graph))
        self.operators = Counter(node.op_type for node in self.nodes)
        self.constants = {
            t.name: onnx.numpy_helper.to_array(t) for t in self.model.graph.initializer
        }

    def kernels(self):
        """The operators of the graph that ONNX Runtime really runs."""
        ort_session(self.path, optimized_path=self.folder / "optimized.onnx")
        graph = onnx.load(self.folder / "optimized.onnx").graph
        return Counter(node.op_type for node in all_nodes(graph))

    def sqnr(self, optimize=True, samples=None):
        samples = samples or self.samples
        expected = run_ort(self.original, samples)
        return sqnr_db(expected, run_ort(self.path, samples, optimize), "y")

    def reasons(self):
        """The code of each float node, by name."""
        nodes = self.report["nodes"]
        return {node["name"]: node["reason_code"] for node in nodes if not node["quantized"]}

    def node(self, name):
        return next(node for node in self.nodes if node.name == name)

    def sources(self, name):
        """The operator that makes each of a node's inputs, or None."""
        makers = {output: node.op_type for node in self.nodes for output in node.output}
        return [makers.get(value) for value in self.node(name).input]
