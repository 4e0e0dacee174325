"""Models of one node, for holding kernels and shape rules against ONNX Runtime."""

from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from harness import assert_same_outputs, run_executor, run_ort, save_model
from shape_proof import check, inspect

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def levels(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def floats(*values):
    return np.array(values, np.float32)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


@dataclass
class Fed:
    """An input that is fed, and whose dims are symbols, but for the last if it is `sized`."""

    array: np.ndarray
    sized: bool = False


class Node:
    """The first input is fed, and so is a Fed one. The others are constants, or None."""

    def __init__(self, op_type, *inputs, outputs=1, opset=21, **attributes):
        domain, _, op_type = op_type.rpartition("::")
        self.name = "-".join([op_type, *(v for v in attributes.values() if isinstance(v, str))])
        self.feeds = {}
        graph = helper.make_graph([], "g", [], [])
        for i, value in enumerate(inputs):
            if i == 0 or isinstance(value, Fed):
                self.feed(graph, f"x{i}", value if isinstance(value, Fed) else Fed(value))
            elif value is not None:
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), f"x{i}"))
        sources = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
        results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
        node = helper.make_node(op_type, sources, results, "it", domain=domain, **attributes)
        graph.node.append(node)
        for name in filter(None, results):
            graph.output.add(name=name)
        imports = [helper.make_opsetid(*pair) for pair in {domain: 1, "": opset}.items()]
        self.model = helper.make_model(graph, opset_imports=imports, ir_version=10)

    def feed(self, graph, name, fed):
        array = self.feeds[name] = np.asarray(fed.array)
        dims = [f"{name}_{axis}" for axis in range(array.ndim)]
        if fed.sized:
            dims[-1] = array.shape[-1]
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, element, dims))

    def __repr__(self):
        return self.name

    def run(self, **options):
        return run_executor(self.model, [self.feeds], "--no-prepare", **options)

    def run_ort(self):
        return run_ort(self.model, [self.feeds], optimize=False)

    def assert_gives(self, expected, folder):
        """Also that the shape rule is right, and knows each output's type and rank."""
        assert_same_outputs(self.run(), expected)
        inferred = inspect(save_model(self.model, folder))
        check(inferred, {**self.feeds, **expected[0]})
        assert all(out["type"] and out["shape"] is not None for out in inferred["outputs"])
