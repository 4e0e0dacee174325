"""Seeded networks in the spelling of any opset, full of what loading and preparing rewrite.

A tensor is its name and its dims, where None is a size that varies.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

OPSETS = [7, 9, 10, 11, 12, 13, 14, 18, 21]
SHAPES = [[2, 4, 5, 4], [None, 4, 5, 4], [1, 4, None, 4], [None, 4, None, None]]


class Export:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = OPSETS[seed % len(OPSETS)]
        self.nodes, self.constants = [], []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, op_type, *inputs, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op_type, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def moved(self, since, op_type, x, fixed=None, **arguments):
        """An operator whose arguments became inputs in an opset."""
        if self.opset < since:
            return self.op(op_type, x, **arguments, **(fixed or {}))
        return self.op(op_type, x, *arguments.values(), **(fixed or {}))

    def weight(self, *shape):
        """Stored as it is read, or behind nodes that fold."""
        values = self.normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))
        kind = self.rng.integers(5)
        if kind == 0:
            return self.op("Transpose", values.T)
        if kind == 1:
            return self.op("Cast", values.astype(np.float16), to=TensorProto.FLOAT)
        return self.constant(values)

    def pad(self, x, dims):
        pads = [int(self.pick(0, 1, 2)) * (axis >= 2) for axis in range(len(dims))] * 2
        fixed = {"mode": self.pick("constant", "constant", "constant", "edge")}
        x = self.moved(11, "Pad", x, fixed, pads=pads, value=self.pick(0.0, 0.0, 0.5))
        return x, [dim and dim + 2 * pad for dim, pad in zip(dims, pads)]

    def step_conv(self, x, dims):
        if len(dims) < 3 or not dims[1]:
            return x, dims
        if self.pick(False, True):
            x, dims = self.pad(x, dims)
        groups, size, axes = self.pick(1, dims[1]), self.pick(1, 3), len(dims) - 2
        op_type, channels = self.pick("Conv", "Conv", "ConvTranspose"), groups * self.pick(1, 2)
        first = (
            (channels, dims[1] // groups) if op_type == "Conv" else (dims[1], channels // groups)
        )
        inputs = [self.weight(*first, *[size] * axes), self.normal(channels)][: self.pick(1, 2)]
        y = self.op(op_type, x, *inputs, group=groups, pads=[size // 2] * 2 * axes)
        return self.follow(y, [dims[0], channels, *dims[2:]])

    def step_dense(self, x, dims):
        if not all(dims[1:]):
            return x, dims
        depth, transposed = int(np.prod(dims[1:])), self.pick(0, 1)
        weight = self.weight(*((4, depth) if transposed else (depth, 4)))
        factors = {"alpha": self.pick(1.0, 0.5), "beta": self.pick(1.0, 0.0, 2.0)}
        bias = self.normal(*self.pick((4,), (1, 4), (1,)))
        y = self.op("Gemm", self.op("Flatten", x), weight, bias, transB=transposed, **factors)
        return self.follow(y, [dims[0], 4])

    def follow(self, x, dims):
        for _ in range(self.rng.integers(3)):
            x, dims = self.pick(self.step_batch_norm, self.step_arithmetic)(x, dims)
        return x, dims

    def step_batch_norm(self, x, dims):
        if not dims[1]:
            return x, dims
        scale, shift, mean, spread = (self.normal(dims[1]) for _ in range(4))
        return self.op("BatchNormalization", x, scale, shift, mean, spread**2 + 0.5), dims

    def step_arithmetic(self, x, dims):
        axis = self.pick(1, 1, self.rng.integers(len(dims)))
        shape = [dims[axis] or 1] + [1] * (len(dims) - axis - 1)
        number = self.pick(np.abs(self.normal(*shape)) + 0.5, 1.0, 2.0)
        op_type = self.pick("Add", "Sub", "Mul", "Div")
        swaps = op_type != "Div" and self.pick(False, True)
        return self.op(op_type, *((number, x) if swaps else (x, number))), dims

    def step_residual(self, x, dims):
        y, other = self.pick(self.step_conv, self.step_norm, self.step_activation)(x, dims)
        return (self.op("Add", x, y), dims) if other == dims else (y, other)

    def step_transpose(self, x, dims):
        order = self.rng.permutation(len(dims)).tolist()
        return self.op("Transpose", x, perm=order), [dims[axis] for axis in order]

    def step_norm(self, x, dims):
        if len(dims) > 2 and dims[1] and self.pick(False, True):
            parameters = self.normal(dims[1]), self.normal(dims[1])
            return self.op("InstanceNormalization", x, *parameters, epsilon=0.1), dims
        axes = [int(self.rng.integers(len(dims)))]
        centred = self.op("Sub", x, self.moved(18, "ReduceMean", x, axes=axes))
        variance = self.moved(18, "ReduceMean", self.op("Mul", centred, centred), axes=axes)
        return self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, 0.1))), dims

    def step_softmax(self, x, dims):
        axis = int(self.rng.integers(-len(dims) if self.opset >= 11 else 0, len(dims)))
        return self.op(self.pick("Softmax", "LogSoftmax"), x, axis=axis), dims

    def step_activation(self, x, dims):
        gate = self.moved(11, "Clip", self.op("Add", x, 3.0), min=0.0, max=self.pick(6.0, 6.0, 5.0))
        return self.op("Div", self.pick(gate, self.op("Mul", x, gate)), 6.0), dims

    def step_no_op(self, x, dims):
        kind = self.rng.integers(4)
        if kind == 0:
            wider = self.moved(13, "Unsqueeze", x, axes=[1])
            return self.moved(13, "Squeeze", wider, axes=[1]), dims
        if kind == 1:
            return self.moved(10, "Slice", x, starts=[0], ends=[2**31], axes=[1]), dims
        return self.op(self.pick("Identity", "Dropout"), x), dims

    def step_view(self, x, dims):
        """`x.view(*x.shape[:kept], -1)`, or the same with the last size worked out."""
        kept = int(self.rng.integers(1, len(dims)))
        shape = self.op("Shape", x)
        sizes = [self.op("Gather", shape, [axis]) for axis in range(kept)]
        rest = int(np.prod(dims[kept:])) if all(dims[kept:]) else None
        target = self.op("Concat", *sizes, [self.pick(-1, rest or -1)], axis=0)
        zero = {"allowzero": self.pick(0, 1)} if self.opset >= 14 else {}
        return self.op("Reshape", x, target, **zero), [*dims[:kept], rest]

    def step_resize(self, x, dims):
        if len(dims) != 4:
            return x, dims
        scales = [1.0, 1.0, self.pick(1.0, 2.0), self.pick(1.0, 1.5)]
        mode = {"mode": self.pick("nearest", "linear")}
        if self.opset < 10:
            y = self.moved(9, "Upsample", x, mode, scales=scales)
        else:
            y = self.op("Resize", x, *[np.float32([])] * (self.opset > 10), scales, **mode)
        return y, [dim and int(dim * scale) for dim, scale in zip(dims, scales)]

    def step_einsum(self, x, dims):
        """Each axis is summed, shared with the weight or left alone, and the letters are mixed."""
        if self.opset < 12 or not any(dims):
            return x, dims
        letters = "abcdefgh"[: len(dims)]
        sizes = {**dict(zip(letters, dims)), "y": 3, "z": 2}
        fixed = self.rng.permutation([letter for letter in letters if sizes[letter]]).tolist()
        summed = fixed[: self.pick(1, 1, 2)]
        shared = fixed[len(summed) :][: self.pick(0, 0, 1)]
        added = list("yz"[: self.pick(0, 1, 1, 2)])
        kept = [letter for letter in letters if letter not in summed] + added
        if not 2 <= len(kept) <= 5:
            return x, dims
        weight = "".join(self.rng.permutation(summed + shared + added))
        output = "".join(self.pick(kept, self.rng.permutation(kept)))
        operands = [(letters, x), (weight, self.weight(*(sizes[letter] for letter in weight)))]
        terms, inputs = zip(*operands[:: self.pick(1, -1)])
        equation = f"{','.join(terms)}->{output}"
        if "a" not in weight and self.pick(False, True):
            equation = equation.replace("a", "...")
        return self.op("Einsum", *inputs, equation=equation), [sizes[letter] for letter in output]


def random_export(seed, steps=5):
    """The model, and samples of two sizes and with each varying axis empty in turn."""
    export = Export(seed)
    shape = export.pick(*SHAPES)
    kinds = [name for name in dir(export) if name.startswith("step_")] + ["step_conv"]
    tensors = [("x", shape)]
    for _ in range(steps):
        tensors.append(getattr(export, export.pick(*kinds))(*tensors[-1]))
    results = {tensors[-1][0]: tensors[-1][1], **dict([export.pick(*tensors[1:])])}
    graph = helper.make_graph(
        export.nodes,
        "export",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * len(dims))
            for name, dims in results.items()
        ],
        export.constants,
    )
    opsets = [helper.make_opsetid("", export.opset)]
    sizes = {tuple(dim or size for dim in shape) for size in (1, 3)}
    # ONNX Runtime crashes on an empty input of these.
    crashes = {"Einsum", "InstanceNormalization"} & {node.op_type for node in export.nodes}
    for empty in (axis for axis, dim in enumerate(shape) if not dim and not crashes):
        sizes.add(tuple(0 if axis == empty else dim or 2 for axis, dim in enumerate(shape)))
    samples = [{"x": export.normal(*size)} for size in sorted(sizes)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), samples
