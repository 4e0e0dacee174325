"""The operators of ai.onnx.ml that prepare features run as in ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from single_node import Fed, Node, floats, ints, normal

ROWS = np.concatenate([normal(3, 4), -np.abs(normal(1, 4)), np.zeros((1, 4), np.float32)])
CODES = ints([3, 1, 7], [-2, 3, 0])
NAMES = ["one", "three", "minus two"]


def ml(op_type, *inputs, version=1, **attributes):
    node = Node(f"ai.onnx.ml::{op_type}", *inputs, **attributes)
    node.model.opset_import[0].version = version
    return node


def through_text(first, op_type, **attributes):
    """Samples hold no strings, so one node makes them and a second reads them."""
    nodes = first.model.graph.node
    nodes[0].output[0] = "text"
    nodes.append(helper.make_node(op_type, ["text"], ["y0"], domain="ai.onnx.ml", **attributes))
    return first


def numeric():
    for x in ROWS, ROWS[0], ROWS.astype(np.float64), (ROWS * 9).astype(np.int64):
        yield ml("Scaler", x, offset=[1.0, -2.0, 0.0, 0.5], scale=[2.0, 0.1, -1.0, 3.0])
        for norm in "MAX", "L1", "L2":
            yield ml("Normalizer", x, norm=norm)
    yield ml("Scaler", normal(2, 3, 4), offset=[1.0], scale=[0.5])
    yield ml("Binarizer", ROWS)
    yield ml("Binarizer", ROWS, threshold=-0.5)
    holes = np.where(ROWS < 0, np.nan, ROWS)
    yield ml(
        "Imputer", holes, replaced_value_float=np.nan, imputed_value_floats=[1.0, 2.0, 3.0, 4.0]
    )
    yield ml("Imputer", holes, replaced_value_float=0.0, imputed_value_floats=[9.0])
    yield ml("Imputer", CODES, replaced_value_int64=3, imputed_value_int64s=[10, 20, 30])
    for x in ROWS, ROWS[0], CODES, normal(2, 3, 4):
        yield ml("ArrayFeatureExtractor", x, Fed(ints([2, 0], [0, 1])))
    yield ml("ArrayFeatureExtractor", ROWS, np.int64(1))
    yield ml("FeatureVectorizer", ROWS, Fed(normal(5, 2, 3)), Fed(ROWS), inputdimensions=[4, 7, 2])
    yield ml("FeatureVectorizer", CODES[0], Fed(CODES[1]), inputdimensions=[3, 3])


def categorical():
    for x in CODES, CODES.astype(np.float32) + 0.25:
        yield ml("OneHotEncoder", x, cats_int64s=[3, -2, 1, 5])
    yield ml("LabelEncoder", CODES, version=2, keys_int64s=[3, 0], values_floats=[0.5, 2.0])
    keys = {"keys_floats": [np.nan, 1.5], "values_int64s": [4, 5], "default_int64": 9}
    for version in 2, 4:
        yield ml("LabelEncoder", floats(1.5, np.nan, 2), version=version, **keys)
    tensors = {"keys": ints(3, 7), "values": np.array([0.25, 8.0]), "default": np.array([-4.0])}
    tensors = {f"{name}_tensor": numpy_helper.from_array(array) for name, array in tensors.items()}
    yield ml("LabelEncoder", CODES, version=4, **tensors)

    named = ml("LabelEncoder", CODES, version=2, keys_int64s=[1, 3, -2], values_strings=NAMES)
    yield through_text(named, "OneHotEncoder", cats_strings=["three", "_Unused", "one"])
    named = ml("LabelEncoder", CODES, classes_strings=NAMES, default_string="one")
    yield through_text(named, "LabelEncoder", classes_strings=NAMES[::-1])
    named = ml("CategoryMapper", CODES, cats_int64s=[1, 3, -2], cats_strings=NAMES)
    yield through_text(named, "CategoryMapper", cats_int64s=[4, 5, 6], cats_strings=NAMES)


@pytest.mark.parametrize("node", [*numeric(), *categorical()], ids=repr)
def test_matches_onnx_runtime(node, tmp_path):
    node.assert_gives(node.run_ort(), tmp_path)


def test_an_unknown_category_is_an_error_if_the_node_says_so():
    with pytest.raises(AssertionError, match="element 2 is of no listed category"):
        ml("OneHotEncoder", CODES, cats_int64s=[1, 3], zeros=0).run()
