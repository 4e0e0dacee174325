"""Networks of convolutions with, between them, the forms that runtimes' optimizers trip over."""

import numpy as np

from harness import all_nodes, make_model

CHANNELS = 8
WINDOW = "kernel_shape = [3, 3], pads = [1, 1, 1, 1]"
CEILED = "kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1"
LAST, FIRST = "Transpose<perm = [0, 2, 3, 1]>", "Transpose<perm = [0, 3, 1, 2]>"
UP, DOWN = [1.0, 1, 2, 2], [1.0, 1, 0.5, 0.5]
IMAGE = "float[?,?,?,?]"


def resize(attributes, *arguments):
    return lambda n, x: n.op(f"Resize<{attributes}>", x, *arguments)


def plain(text, *arguments):
    return lambda n, x: n.op(text, x, *arguments)


def chain(*steps):
    def build(n, x):
        for step in steps:
            x = step(n, x)
        return x

    return build


def beside(operator, step):
    return lambda n, x: n.op(operator, x, step(n, x))


def reduced(operator, axes):
    def build(n, x):
        if n.opset >= 18 or operator == "ReduceSum":
            return n.op(operator, x, axes)
        return n.op(f"{operator}<axes = {axes}>", x)

    return beside("Add", build)


def shuffle(n, x):
    shape = n.op("Shape", x)
    sides = [n.op("Gather", shape, [0]), [2, CHANNELS // 2], n.op("Gather", shape, [2, 3])]
    halves = n.op("Reshape", x, n.op("Concat<axis = 0>", *sides))
    return n.op("Reshape", n.op("Transpose<perm = [0, 2, 1, 3, 4]>", halves), shape)


def swap_by_slices(n, x):
    halves = [n.op("Slice", x, [start], [start + CHANNELS // 2], [1]) for start in (4, 0)]
    return n.op("Concat<axis = 1>", *halves)


def swap_by_split(n, x):
    first, second = n.name(), n.name()
    if n.opset >= 18 and n.pick(True, False):
        n.lines.append(f"{first}, {second} = Split<axis = 1, num_outputs = 2>({x})")
    else:
        n.lines.append(f"{first}, {second} = Split<axis = 1>({x}, {n.constant([3, 5])})")
    return n.op("Concat<axis = 1>", second, first)


def twice_the_size(n, x, axes):
    factors = np.array([1, 1, 2, 2])[axes]
    return n.op("Mul", n.op("Gather", n.op("Shape", x), axes), factors)


def resize_to(attributes, axes):
    return lambda n, x: n.op(f"Resize<{attributes}>", x, "", "", twice_the_size(n, x, axes))


def computed_scales(n, x):
    shape = n.op("Cast<to = 1>", n.op("Gather", n.op("Shape", x), [2, 3]))
    return n.op("Resize<axes = [2, 3]>", x, "", n.op("Div", [12.0, 12.0], shape))


def computed_pads(n, x):
    pads = n.op("Mod", n.op("Gather", n.op("Shape", x), [2, 3, 2, 3]), [3, 5, 7, 3])
    return n.op("Pad", x, pads, "", [-1, 2])


def pool_with_indices(n, x):
    pooled, indices = n.name(), n.name()
    n.lines.append(f"{pooled}, {indices} = MaxPool<{WINDOW}>({x})")
    return pooled


def tokens(activation):
    def build(n, x):
        hidden = n.op("Add", n.op("MatMul", n.op(LAST, x), n.matrix()), n.bias())
        return n.op(FIRST, n.op("MatMul", activation(n, hidden), n.matrix()))

    return build


def flat(n, x):
    rows = n.op("Reshape", n.op(LAST, x), [-1, CHANNELS])
    mixed = n.op("Relu", n.op("Gemm", rows, n.matrix(), n.bias()))
    return n.op(FIRST, n.op("Reshape", mixed, n.op("Shape", n.op(LAST, x))))


def one_dimensional(step):
    def build(n, x):
        line = n.op("Conv", n.op("Reshape", x, [0, CHANNELS, -1]), n.matrix()[..., None], n.bias())
        return n.op("Reshape", step(n, line), n.op("Shape", x))

    return build


def three_dimensional(n, x):
    volume = n.op("Conv", n.op("Unsqueeze", x, [2]), n.matrix()[..., None, None, None])
    deeper = n.op('Resize<mode = "linear">', volume, "", [1.0, 1, 2, 1, 1])
    return n.op("Squeeze", n.op("MaxPool<kernel_shape = [2, 1, 1]>", deeper), [2])


def attention(n, x):
    rows = n.op(LAST, x)
    query, key, value = (n.op("MatMul", rows, n.matrix()) for _ in range(3))
    scores = n.op("MatMul", query, n.op("Transpose<perm = [0, 1, 3, 2]>", key))
    return n.op(FIRST, n.op("MatMul", n.op("Softmax", n.op("Mul", scores, 0.1)), value))


def lstm(n, x):
    """Wide enough for `dynamic` to run it as integer."""
    steps = n.op("Reshape", n.op(LAST, x), [-1, 1, CHANNELS])
    weights = [n.random.normal(size=(1, 384, inputs)) / inputs**0.5 for inputs in (CHANNELS, 96)]
    states = n.op("LSTM<hidden_size = 96>", steps, *weights)
    mixed = n.op("MatMul", states, n.random.normal(0, 0.3, (96, CHANNELS)))
    return n.op(FIRST, n.op("Reshape", mixed, n.op("Shape", n.op(LAST, x))))


def convolution(n, x):
    groups, kernel = n.pick(1, 1, 1, 2, CHANNELS), n.pick(1, 3)
    shape = (CHANNELS, CHANNELS // groups, kernel, kernel)
    weights = n.random.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:]))
    text = f"Conv<group = {groups}, pads = {[kernel // 2] * 4}>"
    return n.op(text, x, weights, *n.pick([], [n.bias()]))


def block(n, x):
    clamp = n.pick(plain("Relu"), plain("Relu"), plain("Clip", 0.0, 6.0), chain())
    return clamp(n, convolution(n, x))


def branches(first, second):
    """Each sample takes one of them."""

    def build(n, x):
        condition = n.op("Greater", n.op("ReduceMean<keepdims = 0>", "x"), 0.0)
        bodies = []
        for attribute, step in (("then_branch", first), ("else_branch", second)):
            text, y = n.body(step, x)
            bodies.append(f"{attribute} = g () => ({IMAGE} {y}) {{ {text} }}")
        return n.op(f"If<{', '.join(bodies)}>", condition)

    return build


def loop(step, carries):
    """The body reads its own state, or else the tensor from outside."""

    def build(n, x):
        count, going, state, goes_on = (n.name() for _ in range(4))
        text, y = n.body(step, state if carries else x)
        signature = (
            f"(int64 {count}, bool {going}, {IMAGE} {state}) => (bool {goes_on}, {IMAGE} {y})"
        )
        return n.op(
            f"Loop<body = g {signature} {{ {goes_on} = Identity({going}) {text} }}>", 2, "", x
        )

    return build


CROP = 'coordinate_transformation_mode = "tf_crop_and_resize"'
# Each keeps the rank and the channels. The number is the first opset that has the form.
FORMS = {
    "nearest": (13, resize('mode = "nearest"', "", UP)),
    "nearest_down": (13, resize('nearest_mode = "floor"', "", DOWN)),
    "nearest_sizes": (13, resize_to('mode = "nearest"', [0, 1, 2, 3])),
    "nearest_crop": (13, resize(CROP, [0, 0, 0.2, 0.1, 1, 1, 1.2, 0.9], "", [1, 8, 6, 6])),
    "linear": (13, resize('mode = "linear"', "", UP)),
    "linear_down": (13, resize('mode = "linear"', "", [1.0, 1, 0.6, 0.8])),
    "linear_rows": (13, resize('mode = "linear"', "", [1.0, 1, 2, 1])),
    "linear_crop": (
        13,
        resize(f'mode = "linear", {CROP}', [0, 0, 0.2, 0.1, 1, 1, 1.2, 0.9], "", [1, 8, 6, 6]),
    ),
    "linear_antialias": (18, resize('mode = "linear", antialias = 1', "", DOWN)),
    "linear_axes": (18, resize_to('mode = "linear", axes = [3, 2]', [3, 2])),
    "cubic": (13, resize('mode = "cubic"', "", UP)),
    "cubic_down": (13, resize('mode = "cubic"', "", DOWN)),
    "cubic_sizes": (13, resize_to('mode = "cubic"', [0, 1, 2, 3])),
    "cubic_antialias": (18, resize('mode = "cubic", antialias = 1', "", DOWN)),
    "resize_axes": (18, resize("axes = [2, 3]", "", [2.0, 1.5])),
    "resize_all_axes": (18, resize("axes = [0, 1, 3, 2]", "", [1.0, 1, 2, 1])),
    "resize_computed_axes": (18, computed_scales),
    "resize_aspect": (
        18,
        resize('axes = [2, 3], keep_aspect_ratio_policy = "not_larger"', "", "", [6, 9]),
    ),
    "pad": (13, plain("Pad", [0, 0, 1, 2, 0, 0, 1, 0], 0.5)),
    "pad_zeros": (13, plain("Pad", [0, 0, 1, 2, 0, 0, 1, 0])),
    "pad_reflect": (13, plain('Pad<mode = "reflect">', [0, 0, 1, 1, 0, 0, 1, 0])),
    "pad_edge": (13, plain('Pad<mode = "edge">', [0, 0, 1, -1, 0, 0, 2, 0])),
    "pad_wrap": (19, plain('Pad<mode = "wrap">', [0, 0, 1, 1, 0, 0, 1, 0])),
    "pad_axes": (18, plain('Pad<mode = "edge">', [1, 2, 1, 0], "", [2, 3])),
    "pad_all_axes": (18, plain("Pad", [1, 2, 0, 0, 1, 0, 0, 0], 0.5, [3, 2, 1, 0])),
    "pad_computed_axes": (18, computed_pads),
    "max_pool": (13, plain(f"MaxPool<{WINDOW}>")),
    "max_pool_ceil": (13, plain(f"MaxPool<{CEILED}>")),
    "max_pool_dilated": (13, plain(f"MaxPool<{WINDOW}, dilations = [2, 1]>")),
    "max_pool_same": (
        13,
        plain('MaxPool<kernel_shape = [2, 2], auto_pad = "SAME_LOWER", storage_order = 1>'),
    ),
    "max_pool_indices": (13, pool_with_indices),
    "average_pool": (13, plain(f"AveragePool<{WINDOW}>")),
    "average_pool_padded": (13, plain(f"AveragePool<{WINDOW}, count_include_pad = 1>")),
    "average_pool_same": (13, plain('AveragePool<kernel_shape = [2, 2], auto_pad = "SAME_UPPER">')),
    "average_pool_ceil": (
        13,
        plain(f"AveragePool<{CEILED}, count_include_pad = 1>"),
    ),
    "average_pool_undilated": (19, plain(f"AveragePool<{WINDOW}, dilations = [1, 1]>")),
    "average_pool_dilated": (19, plain(f"AveragePool<{WINDOW}, dilations = [2, 1]>")),
    "lp_pool": (13, plain(f"LpPool<{WINDOW}>")),
    "global_max": (13, beside("Add", plain("GlobalMaxPool"))),
    "gate": (
        13,
        beside("Mul", chain(plain("GlobalAveragePool"), convolution, plain("HardSigmoid"))),
    ),
    "mean": (13, reduced("ReduceMean", [-1, 2])),
    "sum": (13, reduced("ReduceSum", [1])),
    "max": (13, reduced("ReduceMax", [1])),
    "min": (13, reduced("ReduceMin", [2, 3])),
    "norm": (13, reduced("ReduceL2", [3])),
    "reduce_nothing": (13, plain("ReduceSum<noop_with_empty_axes = 1>")),
    "softmax": (13, plain("Softmax<axis = 1>")),
    "log_softmax": (13, plain("LogSoftmax")),
    "shuffle": (13, shuffle),
    "slices": (13, swap_by_slices),
    "slice_backwards": (13, plain("Slice", [-1], [-99], [-1], [-1])),
    "slice_without_axes": (13, plain("Slice", [0, 0, 1], [9, 8, 99])),
    "split": (13, swap_by_split),
    "gather": (13, plain("Gather<axis = 1>", [7, 1, 2, 3, 3, 5, 6, 0])),
    "tile": (13, plain("Tile", [1, 1, 2, 1])),
    "expand": (13, plain("Expand", [2, 1, 1, 1])),
    "transpose": (13, plain("Transpose<perm = [0, 1, 3, 2]>")),
    "there_and_back": (13, chain(plain(LAST), plain(FIRST))),
    "squeeze": (13, chain(plain("Unsqueeze", [2]), plain("Squeeze", [2]))),
    "depth_to_space": (
        13,
        chain(plain("Tile", [1, 4, 1, 1]), plain("DepthToSpace<blocksize = 2>")),
    ),
    "concat_itself": (13, beside("Concat<axis = -1>", chain())),
    "square": (13, beside("Mul", chain())),
    "residual": (13, chain(beside("Add", convolution), plain("Relu"))),
    "where": (13, lambda n, x: n.op("Where", n.op("Greater", x, 0.0), x, n.op("Neg", x))),
    "swish": (13, beside("Mul", plain("Sigmoid"))),
    "hard_swish": (14, plain("HardSwish")),
    "leaky": (13, plain("LeakyRelu")),
    "prelu": (13, plain("PRelu", np.linspace(0, 1, CHANNELS).reshape(-1, 1, 1))),
    "clip": (13, plain("Clip", -1.0, 1.0)),
    "two_clamps": (13, chain(plain("Relu"), plain("Clip", "", 2.0))),
    "clip_input": (13, lambda n, x: convolution(n, n.op("Clip", "x", -1.0, 1.0))),
    "clip_turned_input": (
        13,
        lambda n, x: chain(plain(LAST), plain("Clip", 0.0, 6.0), plain(FIRST), block)(n, "x"),
    ),
    "instance_norm": (
        13,
        plain("InstanceNormalization<epsilon = 0.1>", np.ones(CHANNELS), np.ones(CHANNELS)),
    ),
    "transposed_conv": (
        13,
        lambda n, x: n.op("ConvTranspose", x, n.matrix()[..., None, None], n.bias()),
    ),
    "tokens": (13, tokens(plain("Relu"))),
    "tokens_norm": (17, tokens(plain("LayerNormalization<epsilon = 0.1>", np.ones(CHANNELS)))),
    "gemm": (13, flat),
    "conv_1d_pool": (
        13,
        one_dimensional(
            chain(
                plain("MaxPool<kernel_shape = [3], pads = [1, 1]>"),
                plain("AveragePool<kernel_shape = [3], pads = [1, 1]>"),
            )
        ),
    ),
    "conv_1d_linear": (
        13,
        one_dimensional(
            chain(
                resize('mode = "linear"', "", [1.0, 1, 2]),
                resize('mode = "linear"', "", [1.0, 1, 0.5]),
            )
        ),
    ),
    "conv_3d": (13, three_dimensional),
    "conv_same": (
        13,
        lambda n, x: n.op(
            'Conv<auto_pad = "SAME_LOWER", strides = [2, 1]>',
            x,
            n.random.normal(0, 0.2, (8, 8, 2, 2)),
        ),
    ),
    "conv_dilated": (
        13,
        lambda n, x: n.op(
            "Conv<dilations = [2, 1], pads = [3, 0, 1, 1]>",
            x,
            n.random.normal(0, 0.2, (8, 8, 3, 2)),
        ),
    ),
    "conv_multiplier": (
        13,
        lambda n, x: n.op(
            "Conv<group = 4>", n.op("Slice", x, [0], [4], [1]), n.random.normal(size=(8, 1, 1, 1))
        ),
    ),
    "conv_on_three": (
        13,
        lambda n, x: n.op(
            f"Conv<{WINDOW}>",
            n.op("Slice", x, [0], [3], [1]),
            n.random.normal(0, 0.3, (8, 3, 3, 3)),
        ),
    ),
    "batch_norm": (
        13,
        lambda n, x: n.op("BatchNormalization", x, 1 + n.bias(), n.bias(), n.bias(), 1 + n.bias()),
    ),
    "scale_and_shift": (
        13,
        lambda n, x: n.op("Add", n.op("Mul", x, 1 + n.bias()[:, None, None]), 0.1),
    ),
    "product_scaled": (13, tokens(plain("Div", 2.0))),
    "product_gelu": (20, tokens(plain("Gelu"))),
    "attention": (13, attention),
    "lstm": (13, lstm),
    "conv_1d": (13, one_dimensional(plain("Relu"))),
    "if": (13, branches(chain(convolution, plain("Relu")), plain("Neg"))),
    "if_clip": (13, branches(chain(convolution, plain("Clip", 0.0, 6.0), convolution), chain())),
    "if_nested": (13, branches(branches(block, block), block)),
    "if_after_shuffle": (13, chain(shuffle, branches(chain(), convolution))),
    "if_after_slice": (13, chain(plain("Slice", [1], [99], [2]), branches(chain(), plain("Neg")))),
    "if_starts_with_clip": (
        13,
        chain(plain("Neg"), branches(chain(plain("Clip", -1.0, 0.0), convolution), block)),
    ),
    "if_tokens": (13, branches(tokens(plain("Relu")), flat)),
    "loop": (13, loop(chain(block, block), carries=True)),
    "loop_capture": (13, loop(block, carries=False)),
}


class Builder:
    def __init__(self, seed, opset):
        self.random, self.opset = np.random.default_rng(seed), opset
        self.lines, self.constants, self.count = [], {}, 0

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def constant(self, value):
        self.constants[name := self.name()] = value
        return name

    def matrix(self):
        return self.random.normal(size=(CHANNELS, CHANNELS)) / np.sqrt(CHANNELS)

    def bias(self):
        return self.random.normal(0, 0.1, CHANNELS)

    def op(self, text, *inputs):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.lines.append(f"{(name := self.name())} = {text}({', '.join(names)})")
        return name

    def body(self, step, x):
        outer, self.lines = self.lines, []
        y = step(self, x)
        y = self.op("Identity", x) if y == x else y
        text, self.lines = "\n".join(self.lines), outer
        return text, y

    def any_step(self, depth=0):
        forms = [step for opset, step in FORMS.values() if opset <= self.opset]
        if depth > 1 or self.random.random() < 0.75:
            return self.pick(block, self.pick(*forms), self.pick(*forms))
        first, second = (chain(self.any_step(depth + 1), self.any_step(depth + 1)) for _ in "12")
        return self.pick(branches(first, second), branches(chain(), second), loop(first, False))

    def finish(self, outputs, dims):
        """The model, and samples of which half have a positive mean."""
        results = ", ".join(f"{IMAGE} {name}" for name in dict.fromkeys(outputs))
        text = f"g (float[{dims}] x) => ({results}) {{ {' '.join(self.lines)} }}"
        model = make_model(text, self.opset, **self.constants)
        model.ir_version = 7 + sum(self.opset >= first for first in (15, 19, 21))
        if self.pick(True, False):
            for node in all_nodes(model.graph):
                node.name = node.output[0]
        images = self.random.normal(size=(2, 1, CHANNELS, 10, 12)).astype(np.float32)
        return model, [{"x": sign * x} for x in images for sign in (1, -1)]


FIXED, FREE = f"1,{CHANNELS},10,12", f"N,{CHANNELS},H,W"


def network_around(form, seed=0):
    """One of FORMS between two convolutions."""
    opset, step = FORMS[form]
    n = Builder([seed, *form.encode()], max(opset, (13, 18, 20, 21, 22)[seed % 5]))
    return n.finish([chain(block, step, convolution)(n, "x")], n.pick(FIXED, FREE))


def odd_network(seed):
    """Several of them in a row and in subgraphs. Some inner tensors are outputs too."""
    n = Builder(seed, (13, 17, 18, 19, 20, 21, 22)[seed % 7])
    values = [n.pick(block, block, n.any_step())(n, "x")]
    for _ in range(n.random.integers(2, 6)):
        values.append(n.any_step()(n, values[-1]))
    outputs = [value for value in values if n.random.random() < 0.15]
    return n.finish([n.pick(block, block, chain())(n, values[-1]), *outputs], n.pick(FIXED, FREE))
