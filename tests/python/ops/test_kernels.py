"""The arithmetic operators on seeded random configurations, against ONNX Runtime and NumPy."""

import functools
import os
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from harness import (
    BINARY,
    SHARED,
    assert_same_outputs,
    make_model,
    needs_shared,
    onnxquant,
    ort_session,
    run_executor,
    run_ort,
    save_model,
    save_samples,
)

ISA_FLAGS = {"baseline": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx512bw", "avx512vl"}}


@pytest.fixture(params=ISA_FLAGS)
def isa_environment(request):
    if not ISA_FLAGS[request.param] <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip(f"this CPU has no {request.param}")
    return {**os.environ, "ONNXQUANT_ISA": request.param}


class Nodes:
    """Many unrelated nodes in one model, so that one process tests them all."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.nodes = []
        self.feeds = {}

    def floats(self, *shape):
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def ints(self, low, high, count=None):
        return self.rng.integers(low, high + 1, count).tolist()

    def add(self, op_type, *arrays, outputs=1, **attributes):
        label = f"{op_type}{len(self.nodes)}"
        inputs = {f"{label}_in{i}": np.asarray(array) for i, array in enumerate(arrays)}
        self.feeds.update(inputs)
        names = [f"{label}_out{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, list(inputs), names, label, **attributes))

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(o) for n in self.nodes for o in n.output]
        graph = helper.make_graph(self.nodes, "nodes", inputs, outputs)
        return helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", 23)])

    def run(self, **options):
        return list(run_executor(self.model(), [self.feeds], **options)[0].values())


def random_window(nodes):
    """The input's spatial dims, and the attributes of a window that fits them."""
    rank = nodes.ints(1, 3)
    kernel = nodes.ints(1, 6 - rank, rank)
    window = {"kernel_shape": kernel, "strides": [nodes.ints(1, k) for k in kernel]}
    if nodes.ints(0, 2) == 0:
        window["auto_pad"] = ["SAME_UPPER", "SAME_LOWER", "VALID"][nodes.ints(0, 2)]
    else:
        window["pads"] = [nodes.ints(0, k // 2) for k in kernel * 2]
        window["dilations"] = nodes.ints(1, 2, rank)
    return [2 * k + nodes.ints(0, 36 // rank**2) for k in kernel], window


def convolutions(nodes):
    for _ in range(60):
        size, window = random_window(nodes)
        batch, group, inputs, outputs = nodes.ints(1, 3, 4)
        x, kernel = nodes.floats(batch, group * inputs, *size), window["kernel_shape"]
        bias = [nodes.floats(group * outputs)][: nodes.ints(0, 1)]
        weights = nodes.floats(group * outputs, inputs, *kernel)
        nodes.add("Conv", x, weights, *bias, group=group, **window)
        if "pads" in window:
            window["output_padding"] = [nodes.ints(0, s - 1) for s in window["strides"]]
        weights = nodes.floats(group * inputs, outputs, *kernel)
        nodes.add("ConvTranspose", x, weights, *bias, group=group, **window)
    nodes.add("Conv", nodes.floats(2, 40, 30, 33), nodes.floats(50, 40, 3, 3), pads=[1] * 4)
    image, filters = nodes.rng.integers(0, 256, (2, 40, 24, 30), np.uint8)
    nodes.add("ConvInteger", image[None], np.resize(filters, (40, 40, 3, 3)))
    nodes.add("Conv", nodes.floats(0, 2, 5, 5), nodes.floats(3, 2, 3, 3))
    far = {"pads": [200] * 4, "dilations": [200, 200]}
    nodes.add("Conv", nodes.floats(1, 2, 5, 5), nodes.floats(3, 2, 3, 3), **far)
    x, weights = nodes.floats(1, 5, 6, 7), nodes.floats(5, 40, 3, 3)
    nodes.add("ConvTranspose", x, weights, strides=[2, 2], output_shape=[12, 14])


def pools(nodes):
    for _ in range(40):
        size, window = random_window(nodes)
        if "pads" in window:
            window["ceil_mode"] = nodes.ints(0, 1)
        x = nodes.floats(2, 3, *size)
        nodes.add("MaxPool", x, **window)
        nodes.add("MaxPool", x, outputs=2, storage_order=nodes.ints(0, 1), **window)
        nodes.add("MaxPool", (x * 20).astype(np.int8), **window)
        nodes.add("AveragePool", x, count_include_pad=nodes.ints(0, 1), **window)
        nodes.add("LpPool", x, p=nodes.ints(1, 3), **window)
        nodes.add("GlobalAveragePool", x)
        nodes.add("GlobalMaxPool", x)
    for op_type in ("MaxPool", "AveragePool"):
        nodes.add(op_type, nodes.floats(1, 2, 2, 7), kernel_shape=[3, 3], strides=[2, 2])
    indices = np.array([[[[5, 7], [13, 15]]]])
    nodes.add("MaxUnpool", nodes.floats(1, 1, 2, 2), indices, kernel_shape=[2, 2], strides=[2, 2])


def products(nodes):
    batches = [((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((1, 4), (1, 1))]
    for left, right in batches * 4:
        m, n, k = nodes.ints(1, 70, 3)
        a, b = nodes.floats(*left, m, k), nodes.floats(*right, k, n)
        nodes.add("MatMul", a, b)
        nodes.add("MatMul", nodes.floats(k), b)
        nodes.add("MatMul", a, nodes.floats(k))
        for dtype in (np.float64, np.int32, np.int64):
            nodes.add("MatMul", (a * 9).astype(dtype), (b * 9).astype(dtype))
        turn_a, turn_b = nodes.ints(0, 1, 2)
        a, b = nodes.floats(*[(m, k), (k, m)][turn_a]), nodes.floats(*[(k, n), (n, k)][turn_b])
        c = nodes.floats(*[(), (n,), (m, 1), (m, n)][nodes.ints(0, 3)])
        nodes.add("Gemm", a, b, c, transA=turn_a, transB=turn_b, alpha=0.5, beta=-2.0)
    nodes.add("MatMul", nodes.floats(2, 0), nodes.floats(0, 3))
    nodes.add("MatMul", nodes.floats(0, 2), nodes.floats(2, 3))


def normalizations(nodes):
    for shape in [(2, 6, 5, 7), (1, 4, 33, 2), (3, 8, 1, 19)]:
        x = nodes.floats(*shape) + 3
        scale, shift, mean, root = nodes.floats(4, shape[1])
        nodes.add("BatchNormalization", x, scale, shift, mean, root**2)
        nodes.add("BatchNormalization", x, scale, shift, mean, root**2, outputs=3, training_mode=1)
        nodes.add("InstanceNormalization", x, scale, shift, epsilon=0.1)
        nodes.add("GroupNormalization", x, scale, shift, num_groups=2)
        nodes.add("MeanVarianceNormalization", x)
        nodes.add("LRN", x, size=3, alpha=0.5)
        for axis in (1, 2, -1):
            weights = nodes.floats(2, *shape[axis:])
            nodes.add("LayerNormalization", x, *weights, axis=axis, outputs=3)
            nodes.add("RMSNormalization", x, weights[0], axis=axis)
            nodes.add("LpNormalization", x, axis=axis, p=nodes.ints(1, 2))
            for op_type in ("Softmax", "LogSoftmax", "Hardmax"):
                nodes.add(op_type, x * 30, axis=axis)


def functions(nodes):
    x = nodes.floats(3, 37) * 4
    anywhere = """Abs Neg Sign Exp Erf Tanh Reciprocal Floor Ceil Round Sin Cos Atan Sinh Cosh Asinh
        Relu LeakyRelu Sigmoid HardSigmoid HardSwish Gelu Mish Softplus Softsign Elu Celu Selu
        ThresholdedRelu Shrink"""
    for op_type in anywhere.split():
        nodes.add(op_type, x)
    for op_type in ("Log", "Sqrt", "Acosh"):
        nodes.add(op_type, np.abs(x) + 1)
    for op_type in ("Tan", "Asin", "Acos", "Atanh"):
        nodes.add(op_type, np.sin(x) * np.float32(0.9))
    for op_type in ("LeakyRelu", "HardSigmoid", "Elu", "Celu", "Selu", "ThresholdedRelu"):
        nodes.add(op_type, x, alpha=0.7)
    nodes.add("Gelu", x, approximate="tanh")
    for dtype in (np.float32, np.float64, np.int8, np.int64):
        nodes.add("Clip", x.astype(dtype), dtype(-1), dtype(2))
        nodes.add("Abs", x.astype(dtype))
    special = np.array([0, np.nan, np.inf, -np.inf], np.float32)
    nodes.add("IsNaN", special)
    nodes.add("IsInf", special, detect_negative=0)


def broadcasts(nodes):
    shapes = [((), (5,)), ((2, 3, 37), (37,)), ((4, 1, 5), (3, 1)), ((0, 3), (1, 3))]
    for left, right in [*shapes, ((3, 7, 1900), (7, 1))]:
        for dtype in (np.float32, np.float64, np.int32, np.int64)[: 1 if 1900 in left else 4]:
            a = (nodes.floats(*left) * 9).astype(dtype)
            b = nodes.rng.choice([-7, -2, 1, 3, 4.5], right).astype(dtype)
            for op_type in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "Greater"):
                nodes.add(op_type, a, b)
            nodes.add("LessOrEqual", a, b)
            nodes.add("GreaterOrEqual", b, a)
            nodes.add("Max", a, b, -a)
            nodes.add("Mod", a, b, fmod=1)
            nodes.add("Where", a > 0, b, a)
            nodes.add("Pow", b, np.int64(nodes.ints(0, 4)))
        x, y = nodes.floats(*left), nodes.floats(*right)
        i, j = (x * 50).astype(np.int32), (np.abs(y) * 5 + 1).astype(np.int32)
        nodes.add("Pow", np.abs(x), y)
        nodes.add("Mean", x, y, x)
        nodes.add("PRelu", x + y, y)
        nodes.add("Mod", i, -j)
        nodes.add("BitShift", i.astype(np.uint32), j.astype(np.uint32), direction="LEFT")
        for op_type in ("And", "Or", "Xor"):
            nodes.add(op_type, x > 0, y > 0)
            nodes.add("Bitwise" + op_type, i, j)


@functools.cache
def judged(family):
    nodes = Nodes()
    family(nodes)
    return nodes.model(), [nodes.feeds], run_ort(nodes.model(), [nodes.feeds], optimize=False)


@pytest.mark.parametrize(
    "family", [convolutions, pools, products, normalizations, functions, broadcasts]
)
def test_operators_match_onnx_runtime(family, isa_environment):
    model, samples, expected = judged(family)
    assert_same_outputs(run_executor(model, samples, env=isa_environment), expected, 2e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_integers_wrap_around(dtype):
    info = np.iinfo(dtype)
    a = np.array([[info.min], [info.max], [3]], dtype)
    b = np.array([info.max, 2, -1 if info.min else 1], dtype)
    nodes = Nodes()
    for op_type in ("Add", "Sub", "Mul", "Mod"):
        nodes.add(op_type, a, b)
    nodes.add("Div", a, b[2])
    nodes.add("Abs", a)
    expected = [a + b, a - b, a * b, a % b, a * b[2], np.abs(a)]
    for actual, wanted in zip(nodes.run(), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "cause"),
    [
        ("Div", [[1], [0]], {}, "divided by zero"),
        ("Conv", [zeros(1, 3, 5), zeros(2, 4, 3)], {}, "channels of the input"),
        ("Conv", [zeros(1, 3, 5), zeros(2, 3, 3), zeros(3)], {}, "bias has the shape"),
        ("Conv", [zeros(1, 3, 5), zeros(2, 3, 9)], {}, "too small for the kernel"),
        ("MaxPool", [zeros(1, 1, 5)], {"kernel_shape": [2], "strides": [0]}, "strides is"),
        ("MaxUnpool", [zeros(1, 1, 1), [[[9]]]], {"kernel_shape": [2]}, "index 9 is outside"),
        ("MatMul", [zeros(2, 3), zeros(4, 2)], {}, "cannot be multiplied"),
        ("InstanceNormalization", [zeros(1, 3, 2), zeros(2), zeros(2)], {}, "3 channels"),
    ],
)
def test_bad_operands_are_named(op_type, arrays, attributes, cause, tmp_path):
    nodes = Nodes()
    nodes.add(op_type, *arrays, **attributes)
    model, data = save_model(nodes.model(), tmp_path), save_samples([nodes.feeds], tmp_path)
    message = onnxquant("run", "--data", data, model, tmp_path / "out", status=1).stderr
    assert cause in message
    assert f"'{op_type}0'" in message


@needs_shared
@pytest.mark.parametrize("name", ["FastestDet", "lm_model0_opt", "version-RFB-320"])
def test_real_models_match_onnx_runtime(name, isa_environment):
    path = SHARED / "real" / "models" / f"{name}.onnx"
    (image,) = ort_session(path).get_inputs()
    shape = [dim if isinstance(dim, int) else 1 for dim in image.shape]
    samples = [{image.name: np.random.default_rng(0).random(shape, np.float32)}]
    assert_same_outputs(run_executor(path, samples, env=isa_environment), run_ort(path, samples))


def test_an_unknown_instruction_set_is_refused(tmp_path):
    model = save_model(make_model("g (float[2] x) => (float[2] y) { y = Exp(x) }"), tmp_path)
    data = save_samples([{"x": zeros(2)}], tmp_path)
    environment = {**os.environ, "ONNXQUANT_ISA": "mmx"}
    done = onnxquant("run", "--data", data, model, tmp_path / "out", status=2, env=environment)
    assert re.search("ONNXQUANT_ISA is 'mmx'.*baseline", done.stderr)


def test_only_functions_of_an_avx_target_hold_avx_code():
    """Otherwise the linker could hand such a copy of an inline function to code for older CPUs."""
    objects = list(BINARY.parent.glob("CMakeFiles/*/src/compute/isa/*.o"))
    if not objects or platform.machine() != "x86_64":
        pytest.skip("the binary is not in its build folder, or not for x86")
    listing = subprocess.check_output(["objdump", "--disassemble", *objects], text=True)
    functions = re.findall(r"^[0-9a-f]+ <(\S+)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    wide = [name for name, code in functions if re.search("%[yz]mm", code)]
    assert wide
    assert [name for name in wide if "N_AVX" not in name] == []
