"""The operators that move elements, at the edges that onnx's own node tests leave out."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import (
    assert_same_outputs,
    onnxquant,
    run_executor,
    run_ort,
    save_model,
    save_samples,
)
from shape_proof import prove

END = 2**63 - 1


def ramp(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape, dtype=int)) % 251).astype(dtype).reshape(shape)


def none(*shape):
    return np.zeros(shape, np.int64)


def case(op_type, *inputs, outputs=1, **attributes):
    return op_type, [x if x is None else np.asarray(x) for x in inputs], outputs, attributes


def model_of(cases):
    """One node for each case. Its first input is fed, with every axis dynamic."""
    nodes, inputs, constants, feeds = [], [], [], {}
    for index, (op_type, arrays, outputs, attributes) in enumerate(cases):
        stem = f"{op_type}{index}"
        names = ["" if x is None else f"{stem}_in{i}" for i, x in enumerate(arrays)]
        element = helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
        inputs.append(helper.make_tensor_value_info(names[0], element, [None] * arrays[0].ndim))
        feeds[names[0]] = arrays[0]
        constants += [numpy_helper.from_array(x, n) for x, n in zip(arrays[1:], names[1:]) if n]
        results = [f"{stem}_out{i}" for i in range(outputs)]
        nodes.append(helper.make_node(op_type, names, results, stem, **attributes))
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    graph = helper.make_graph(nodes, "cases", inputs, outputs, constants)
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]
    ), feeds


GOOD = [
    *(
        case("Transpose", ramp(3, 37, 2, 70, dtype=dtype), perm=perm)
        for dtype in (np.uint8, np.float16, np.float32, np.int64)
        for perm in ([0, 2, 1, 3], [0, 3, 2, 1], [3, 0, 1, 2], [1, 2, 3, 0])
    ),
    case("Transpose", ramp(700, 450)),
    case("Transpose", ramp(0, 3)),
    case("Reshape", ramp(0, 8), [-1, 4]),
    case("Reshape", ramp(0, 5, 8), [0, 0, 2, 4]),
    case("Reshape", ramp(1), none(0)),
    case("Flatten", ramp(2, 0, 3), axis=3),
    case("Squeeze", ramp(1, 2, 1), none(0)),
    case("Unsqueeze", ramp(2), [2, 0]),
    case("Expand", ramp(3, 1), [2, 1, 0]),
    case("Expand", ramp(2, 1, 3), [4, 1]),
    case("Tile", ramp(2, 3), [0, 2]),
    case("Tile", ramp(2, 1, 3), [3, 2, 2]),
    case("Concat", ramp(0, 5), ramp(2, 3), axis=0),
    case("Concat", ramp(2, 0), ramp(2, 3), ramp(2, 1), axis=-1),
    case("Concat", ramp(0, 5), ramp(0, 3), axis=1),
    case("Split", ramp(4), outputs=3, num_outputs=3),
    case("Split", ramp(2, 5), [0, 4, 1], outputs=3, axis=1),
    *(
        case("Slice", ramp(length, 2), [start], [end], [0], [step])
        for length in (0, 5)
        for start, end in [(-1, END), (-9, -99), (END, -END - 1), (1, -1), (-3, 9), (4, 1)]
        for step in (1, 2, -1, -3)
    ),
    *(
        case("Pad", ramp(2, 4, 5), pads, mode=mode)
        for mode in ("constant", "reflect", "edge", "wrap")
        for pads in ([0, 1, 2, 0, 2, 1], [0, 0, -1, 0, 0, 2], [1, 0, 0, 0, -1, 0])
    ),
    case("Pad", ramp(4), [-5, 3], np.float32(7)),
    case("Pad", ramp(0, 2), [1, 0], np.float32(7), [0]),
    case("CenterCropPad", ramp(5, 4), [2, 7]),
    case("DepthToSpace", ramp(2, 8, 3, 1), blocksize=2, mode="CRD"),
    case("SpaceToDepth", ramp(2, 2, 4, 6), blocksize=2),
    case("Trilu", ramp(2, 3, 4), -9, upper=0),
    case("Trilu", ramp(2, 3, 4), 2),
    case("ReverseSequence", ramp(3, 2, 2), [0, 3]),
    case("Gather", ramp(2, 3, 4), np.int32([[-1, 0]]), axis=1),
    case("Gather", ramp(0, 3), none(0)),
    case("Gather", ramp(3, 0), 2),
    case("GatherElements", ramp(3, 4), [[-1, 0]], axis=1),
    case("GatherND", ramp(2, 3, 4), [[[-1]], [[0]]], batch_dims=1),
    case("GatherND", ramp(2, 3), none(0, 2)),
    case("ScatterND", ramp(0, 3), none(0, 1), ramp(0, 3)),
    case("ScatterND", ramp(3, 2), [[1], [-2]], ramp(2, 2), reduction="add"),
    case(
        "ScatterElements",
        ramp(2, 3, dtype=np.int32),
        [[2, 2]],
        np.int32([[5, 7]]),
        axis=1,
        reduction="mul",
    ),
    case("NonZero", ramp(2, 0)),
    case("NonZero", np.float32([[np.nan, -0.0], [0, 1]])),
    case("Compress", ramp(3), [True] * 5),
    case("Compress", ramp(2, 3), [False, False], axis=1),
    case("OneHot", [[1, -1, 5]], [3], ramp(2), axis=1),
    case("EyeLike", ramp(2, 3), k=-1, dtype=TensorProto.INT64),
    case("Range", np.float32(0.5), np.float32(-2), np.float32(-0.3)),
    case("Range", np.int32(3), np.int32(3), np.int32(1)),
    case("ConstantOfShape", [2, 0]),
    case("ConstantOfShape", none(0)),
]


def test_results_and_shapes_agree_with_onnx_runtime(tmp_path):
    model, feeds = model_of(GOOD)
    path = save_model(model, tmp_path)
    expected = run_ort(model, [feeds], optimize=False)
    assert_same_outputs(run_executor(path, [feeds], "--no-prepare"), expected, 1e-6)
    assert prove(path, [feeds]) > len(GOOD)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (case("Gather", ramp(3), [3]), "index 3 is out of range"),
        (case("GatherElements", ramp(2, 2), none(3, 1), axis=1), "do not fit"),
        (case("GatherND", ramp(2, 2), [[0, -3]]), "index -3 is out of range"),
        (case("ScatterND", ramp(2, 2), [[0]], ramp(1, 3)), "updates have the shape"),
        (case("ScatterElements", ramp(2), [END], ramp(1)), "out of range"),
        (case("Reshape", ramp(0, 4), [0, -1]), "cannot reshape"),
        (case("Reshape", ramp(4), [-1, -1]), "cannot reshape"),
        (case("Squeeze", ramp(2), [0]), "cannot squeeze"),
        (case("Transpose", ramp(2, 2), perm=[0, 0]), "given twice"),
        (case("Expand", ramp(1), [END, END]), "too large"),
        (case("Tile", ramp(2), [-1]), "negative"),
        (case("Concat", ramp(2, 2), ramp(3, 3), axis=0), "cannot concatenate"),
        (case("Split", ramp(4), [END, END], outputs=2), "cannot split"),
        (case("Slice", ramp(4), [0], [1], [0], [0]), "step is 0"),
        (case("Pad", ramp(4), [-3, -3]), "cannot pad"),
        (case("Pad", ramp(0), [1, 1], mode="edge"), "nothing"),
        (case("Range", 0, END, 1), "over the limit"),
        (case("ReverseSequence", ramp(2, 1), [3]), "length 3"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_bad_operands_are_refused_by_name(bad, words, tmp_path):
    model, feeds = model_of([bad])
    data = save_samples([feeds], tmp_path)
    done = onnxquant("run", "--data", data, save_model(model, tmp_path), tmp_path / "out", status=1)
    assert f"'{bad[0]}0'" in done.stderr
    assert words in done.stderr
