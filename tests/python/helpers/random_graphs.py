"""Seeded graphs that compute with their own shapes, as exported models do.

Only ranks are tracked, so a graph may fail on some sizes. ONNX Runtime says on which.
"""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INPUTS = {"x": ["a", "b", 6], "y": ["b", "c"], "z": ["a", 1, "c"]}
FAR = [2**63 - 1, -(2**63), 2**31 - 1, 1000, -1000]


class GraphMaker:
    """Each step takes a float tensor and its rank, and returns another."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes = []
        self.constants = []
        self.pool = [(name, len(shape)) for name, shape in INPUTS.items()]
        self.count = 0
        self.depth = 0

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def op(self, op_type, *inputs, outputs=None, **attributes):
        names = [self.name() for _ in range(outputs or 1)]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names if outputs else names[0]

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.name()))
        return self.constants[-1].name

    def axis(self, rank):
        return self.random.randrange(-rank, rank)

    def dim(self, x, axis):
        if self.random.random() < 0.5:
            return self.op("Gather", self.op("Shape", x), [axis])
        return self.op("Shape", x, start=axis, end=axis + 1 or 99)

    def size(self):
        """A number that is not negative, as a vector of one element."""
        x, rank = self.random.choice(self.pool)
        if self.random.random() < 0.25:
            return self.constant([self.random.randrange(4)])
        size = self.dim(x, self.axis(rank))
        if self.random.random() < 0.6:
            return size
        op_type = self.random.choice(["Add", "Mul", "Min", "Max", "Div", "Mod"])
        return self.op(op_type, size, [2] if op_type in ("Div", "Mod") else self.size())

    def number(self):
        kind = self.random.randrange(9)
        if kind < 2:
            return self.size()
        if kind < 4:
            return self.constant([self.random.randrange(-4, 5)])
        if kind == 4:
            return self.op("Sub", self.size(), self.size())
        if kind == 5:
            op_type = self.random.choice(["Div", "Mod", "Mul"])
            return self.op(op_type, self.number(), [self.random.choice([-3, -2, 2, 3])])
        if kind == 6:
            return self.op("Where", self.condition(), self.number(), self.number())
        if kind == 7:
            narrow = self.random.choice([TensorProto.INT32, TensorProto.UINT8, TensorProto.BOOL])
            return self.op("Cast", self.op("Cast", self.number(), to=narrow), to=TensorProto.INT64)
        return self.op(self.random.choice(["Neg", "Abs"]), self.number())

    def condition(self):
        op_type = self.random.choice(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
        return self.op(op_type, self.size(), self.number())

    def step_reshape(self, x, rank):
        sizes = [self.dim(x, axis) for axis in range(rank)]
        self.random.shuffle(sizes)
        if rank > 1 and self.random.random() < 0.5:
            sizes[:2] = [self.op("Mul", *sizes[:2])]
        if self.random.random() < 0.5:
            sizes[self.axis(len(sizes))] = [-1]
        if rank < 4 and self.random.random() < 0.4:
            sizes.insert(self.axis(len(sizes)), self.random.choice([[1], [2], [0], self.number()]))
        has_free = [-1] in sizes
        allowzero = int(not has_free and self.random.random() < 0.3)
        return self.op("Reshape", x, self.op("Concat", *sizes, axis=0), allowzero=allowzero), len(
            sizes
        )

    def step_slice(self, x, rank):
        start, end = (
            [self.random.choice(FAR)] if self.random.random() < 0.3 else self.number() for _ in "se"
        )
        step = self.random.choice([1, 1, 1, 2, 3, -1, -2])
        return self.op("Slice", x, start, end, [self.axis(rank)], [step]), rank

    def step_broadcast(self, x, rank):
        other, other_rank = self.random.choice(self.pool)
        for axis in range(other_rank):
            if self.random.random() < 0.6:
                other = self.op("Slice", other, [0], [1], [axis])
        return self.op("Add", x, other), max(rank, other_rank)

    def step_expand(self, x, rank):
        sizes = [self.size() if self.random.random() < 0.3 else [1] for _ in range(rank)]
        return self.op("Expand", x, self.op("Concat", *sizes, axis=0)), rank

    def step_tile(self, x, rank):
        repeats = [[1]] * rank
        repeats[self.axis(rank)] = self.op("Min", self.size(), [3])
        return self.op("Tile", x, self.op("Concat", *repeats, axis=0)), rank

    def step_pad(self, x, rank):
        pads = self.op("Concat", self.size(), self.op("Max", self.number(), [-1]), axis=0)
        return self.op("Pad", x, pads, np.float32(0.5), [self.axis(rank)]), rank

    def step_concat(self, x, rank):
        axis = self.axis(rank)
        part = self.op("Slice", x, self.number(), self.number(), [axis])
        return self.op("Concat", part, x, axis=axis), rank

    def step_split(self, x, rank):
        parts = self.op("Split", x, outputs=2, num_outputs=2, axis=self.axis(rank))
        return self.random.choice(parts), rank

    def step_transpose(self, x, rank):
        return self.op("Transpose", x, perm=self.random.sample(range(rank), rank)), rank

    def step_flatten(self, x, rank):
        return self.op("Flatten", x, axis=self.axis(rank)), 2

    def step_range(self, _x, _rank):
        bounds = [self.number(), self.number(), [self.random.choice([1, 2, -1, -3])]]
        scalars = [self.op("Squeeze", bound) for bound in bounds]
        if self.random.random() < 0.5:
            return self.op("Range", *(self.op("Cast", s, to=TensorProto.FLOAT) for s in scalars)), 1
        return self.op("Cast", self.op("Range", *scalars), to=TensorProto.FLOAT), 1

    def step_fill(self, _x, _rank):
        return self.op("ConstantOfShape", self.op("Concat", self.size(), self.size(), axis=0)), 2

    def step_select(self, x, _rank):
        places = self.op("NonZero", self.op("Greater", x, np.float32(self.random.choice([0, 2]))))
        return self.op("GatherND", x, self.op("Transpose", places)), 1

    def step_compress(self, x, rank):
        mask = self.op("Greater", self.op("Reshape", "y", [-1]), np.float32(0))
        return self.op("Compress", x, mask, axis=self.axis(rank)), rank

    def step_top(self, x, rank):
        axis = self.axis(rank)
        sizes = self.op("Concat", self.dim(x, axis), self.size(), axis=0)
        return self.op("TopK", x, self.op("ReduceMin", sizes), outputs=2, axis=axis)[0], rank

    def step_pool(self, x, rank):
        flat = self.op("Unsqueeze", self.op("Flatten", x, axis=self.axis(rank)), [0])
        kernel, stride = self.random.randint(2, 3), self.random.randint(1, 3)
        return self.op("MaxPool", flat, kernel_shape=[kernel], strides=[stride], pads=[0, 1]), 3

    def subgraph(self, x, rank, inputs=(), condition=None):
        """It returns a tensor of x's rank; a loop's body also stacks a shape."""
        outer = self.nodes, self.pool
        self.nodes, self.pool, self.depth = [], [*self.pool, (x, rank)], self.depth + 1
        for _ in range(self.random.randrange(3)):
            kind = self.random.choice(
                ["slice", "pad", "concat", "compress", "transpose", "if", "loop"]
            )
            x, rank = getattr(self, f"step_{kind}")(x, rank)
        outputs = [(self.op("Identity", x), TensorProto.FLOAT)]
        if condition:
            outputs.insert(0, (self.op("Identity", condition), TensorProto.BOOL))
            outputs.append((self.op("Shape", x), TensorProto.INT64))
        infos = [helper.make_tensor_value_info(name, element, None) for name, element in outputs]
        graph = helper.make_graph(self.nodes, self.name(), list(inputs), infos)
        (self.nodes, self.pool), self.depth = outer, self.depth - 1
        return graph

    def step_if(self, x, rank):
        if self.depth > 1:
            return x, rank
        branches = {f"{side}_branch": self.subgraph(x, rank) for side in ("then", "else")}
        return self.op("If", self.condition(), **branches), rank

    def step_loop(self, x, rank):
        if self.depth > 1:
            return x, rank
        inputs = [
            helper.make_tensor_value_info(self.name(), TensorProto.INT64, []),
            helper.make_tensor_value_info(self.name(), TensorProto.BOOL, []),
            helper.make_tensor_value_info(self.name(), TensorProto.FLOAT, None),
        ]
        body = self.subgraph(inputs[2].name, rank, inputs, condition=inputs[1].name)
        trips = self.op("Squeeze", self.op("Min", self.op("Max", self.size(), [1]), [3]))
        return self.op("Loop", trips, True, x, outputs=2, body=body)[0], rank


def random_model(seed, steps=6):
    maker = GraphMaker(seed)
    kinds = [name for name in dir(maker) if name.startswith("step_")]
    kinds += ["step_reshape", "step_reshape", "step_slice", "step_broadcast"]
    for _ in range(steps):
        source = maker.random.choice(maker.pool[-4:])
        maker.pool.append(getattr(maker, maker.random.choice(kinds))(*source))
    results = [maker.op("Identity", name) for name, _ in maker.pool[len(INPUTS) :]]
    inputs = [helper.make_tensor_value_info(k, TensorProto.FLOAT, v) for k, v in INPUTS.items()]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in results]
    graph = helper.make_graph(maker.nodes, "random", inputs, outputs, maker.constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def random_samples(seed, count=24):
    """Every other sample is empty along one axis."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        sizes = {name: rng.choice([1, 1, 2, 3, 4, 6]) for name in "abc"}
        if index % 2:
            sizes[rng.choice(list("abc"))] = 0
        yield {
            name: rng.standard_normal([sizes.get(dim, dim) for dim in shape], np.float32)
            for name, shape in INPUTS.items()
        }
