"""Seeded random networks of the layers that quantization rewrites, with uneven channels."""

import numpy as np

from harness import make_model


class Network:
    """Grows from one image. Every tensor is [batch, channels, side, side]."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.lines, self.constants = [], {}
        self.shapes = {"x": (self.pick(1, 3, 4, 8), 8)}
        self.batch = self.pick("1", "N")

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def op(self, text, *inputs, shape=None):
        """Arrays among the inputs become constants. With a `shape`, later layers may read it."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.lines.append(f"{(name := f't{len(self.lines)}')} = {text}({', '.join(names)})")
        if shape:
            self.shapes[name] = shape
        return name

    def weights(self, *shape, axis=0):
        """The channels along `axis` differ in size, so that equalization has work to do."""
        sizes = np.exp(self.random.uniform(-1.5, 0.5, shape[axis]))
        normal = self.random.normal(size=shape) / np.sqrt(np.prod(shape) / shape[axis])
        return np.moveaxis(np.moveaxis(normal, axis, -1) * sizes * 1.5, -1, axis)

    def bias(self, count):
        return self.pick([], [self.random.normal(0, 0.1, count)])

    def conv(self, x, outputs=None):
        channels, side = self.shapes[x]
        groups = 1 if outputs else self.pick(1, 1, channels, 2 - channels % 2)
        outputs = outputs or groups * (self.pick(1, 1, 2) if groups > 2 else self.pick(4, 6, 8))
        kernel = self.pick(1, 3)
        weights = self.weights(outputs, channels // groups, kernel, kernel)
        text = f"Conv<group = {groups}, pads = {[kernel // 2] * 4}>"
        return self.op(text, x, weights, *self.bias(outputs), shape=(outputs, side))

    def activation(self, x):
        shape = self.shapes[x]
        kind = self.pick("Relu", "Relu", "Clip", "LeakyRelu", "PRelu", "HardSwish", "Swish", "Tanh")
        if kind == "Swish":
            return self.op("Mul", x, self.op("Sigmoid", x), shape=shape)
        operands = {
            "Clip": self.pick([0.0, 6.0], [0.0, 0.5], [-1.0, 1.0], [0.0], ["", 1.0]),
            "PRelu": [self.random.uniform(0, 0.5, (shape[0], 1, 1))],
        }
        return self.op(kind, x, *operands.get(kind, []), shape=shape)

    def block(self, x):
        return self.activation(self.conv(x))

    def residual(self, x):
        branch = self.conv(self.pick(self.block, self.activation)(x), self.shapes[x][0])
        operands = self.pick([x, branch], [branch, x])
        return self.op(self.pick("Add", "Add", "Sub"), *operands, shape=self.shapes[x])

    def gate(self, x):
        channels = self.shapes[x][0]
        pooled = self.op("GlobalAveragePool", x)
        mixed = self.op("Conv", pooled, self.weights(channels, channels, 1, 1))
        gate = self.op(self.pick("Sigmoid", "HardSigmoid"), mixed)
        return self.op("Mul", *self.pick([x, gate], [gate, x]), shape=self.shapes[x])

    def concat(self, x):
        channels, side = self.shapes[x]
        other = self.pick(*(name for name, shape in self.shapes.items() if shape[1] == side))
        return self.op("Concat<axis = 1>", x, other, shape=(channels + self.shapes[other][0], side))

    def rearrange(self, x):
        channels, side = self.shapes[x]
        if channels % 2:
            return self.op("Transpose<perm = [0, 1, 3, 2]>", x, shape=(channels, side))
        if self.pick(True, False):
            return self.op("Slice", x, [0], [channels // 2], [1], shape=(channels // 2, side))
        halves = self.op("Reshape", x, [0, 2, channels // 2, side, side])
        swapped = self.op("Transpose<perm = [0, 2, 1, 3, 4]>", halves)
        return self.op("Reshape", swapped, [0, channels, side, side], shape=(channels, side))

    def shrink(self, x):
        channels, side = self.shapes[x]
        if side < 4:
            return self.grow(x)
        text = f"{self.pick('MaxPool', 'AveragePool')}<kernel_shape = [2, 2], strides = [2, 2]>"
        return self.op(text, x, shape=(channels, side // 2))

    def grow(self, x):
        channels, side = self.shapes[x]
        if side > 8:
            return self.shrink(x)
        shape, kind = (channels, 2 * side), self.pick("nearest", "linear", "transposed", "pad")
        if kind == "pad":
            return self.op("Pad", x, [0, 0, side, 0, 0, 0, 0, side], shape=shape)
        if kind == "transposed":
            weights = [self.weights(channels, channels, 2, 2, axis=1), *self.bias(channels)]
            return self.op("ConvTranspose<strides = [2, 2]>", x, *weights, shape=shape)
        return self.op(f'Resize<mode = "{kind}">', x, "", [1.0, 1.0, 2.0, 2.0], shape=shape)

    def linear(self, x, inputs, outputs):
        product = self.op("MatMul", x, self.weights(inputs, outputs, axis=1))
        return self.op("Add", product, *bias) if (bias := self.bias(outputs)) else product

    def mixer(self, x):
        """A transformer's feed-forward block over the pixels."""
        channels = self.shapes[x][0]
        tokens = self.op("Transpose<perm = [0, 2, 3, 1]>", x)
        if channels > 3 and self.pick(True, False):
            gain = np.exp(self.random.normal(0, 1, channels))
            tokens = self.op(
                "LayerNormalization<epsilon = 0.1>", tokens, gain, *self.bias(channels)
            )
        hidden = self.op(self.pick("Relu", "Tanh"), self.linear(tokens, channels, 16))
        mixed = self.linear(hidden, 16, channels)
        mixed = self.op("Add", mixed, tokens) if self.pick(True, False) else mixed
        return self.op("Transpose<perm = [0, 3, 1, 2]>", mixed, shape=self.shapes[x])

    def branch(self, x):
        """Two convolutions, of which each sample takes one."""
        channels = self.shapes[x][0]
        takes_first = self.op("Greater", self.op("ReduceMean<keepdims = 0>", "x"), 0.0)
        bodies = []
        for name in ("then_branch", "else_branch"):
            weights = self.constant(self.weights(channels, channels, 1, 1))
            y = f"{name}{len(self.lines)}"
            bodies.append(f"{name} = g () => (float[?,?,?,?] {y}) {{ {y} = Conv({x}, {weights}) }}")
        return self.op(f"If<{', '.join(bodies)}>", takes_first, shape=self.shapes[x])

    def head(self, x):
        channels, side = self.shapes[x]
        if self.pick(True, False):
            x, side = self.op("GlobalAveragePool", x), 1
        weights = self.weights(8, channels * side * side)
        return self.op("Gemm<transB = 1>", self.op("Flatten", x), weights, *self.bias(8))


def random_network(seed):
    """A model and its samples. Some of its inner tensors are outputs too."""
    net = Network(seed)
    steps = [net.block] * 3 + [net.conv, net.activation, net.residual, net.residual, net.gate]
    steps += [net.concat, net.rearrange, net.shrink, net.grow, net.mixer, net.branch]
    x = net.conv("x")
    for _ in range(net.random.integers(2, 7)):
        x = net.pick(*steps)(x)
    images = {net.conv(x), *(name for name in net.shapes if net.random.random() < 0.1)} - {"x"}
    outputs = [f"float[?,?,?,?] {name}" for name in sorted(images)]
    outputs += net.pick([], [f"float[?,?] {net.head(x)}"])
    channels = net.shapes["x"][0]
    signature = f"g (float[{net.batch},{channels},8,8] x) => ({', '.join(outputs)})"
    body = "\n".join(net.lines)
    model = make_model(f"{signature} {{ {body} }}", **net.constants)
    inputs = net.random.normal(size=(8, 1, channels, 8, 8)).astype(np.float32)
    return model, [{"x": x} for x in inputs]
