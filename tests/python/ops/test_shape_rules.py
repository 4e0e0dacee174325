"""Every operator's shape rule against the expected outputs of onnx's backend node tests."""

from collections import defaultdict

import onnx
import pytest
from onnx import compose, numpy_helper
from test_backend import collect_cases, is_in_scope, to_array

from harness import save_model
from shape_proof import check, inspect


def add_case(graph, tensors, case, dynamic, constants):
    """With `constants`, all but the first input become initializers."""
    part = compose.add_prefix_graph(case.model.graph, f"{case.name}/")
    inputs, outputs = case.data_sets[0]
    for declared, value in zip([*part.input, *part.output], [*inputs, *outputs]):
        if value is not None:
            is_list = isinstance(value, list)
            tensors[declared.name] = list(map(to_array, value)) if is_list else to_array(value)
    for index, declared in enumerate(part.input):
        if constants and index > 0 and declared.type.HasField("tensor_type"):
            part.initializer.append(numpy_helper.from_array(tensors[declared.name], declared.name))
            continue
        for dim in declared.type.tensor_type.shape.dim if dynamic else []:
            dim.Clear()
        graph.input.append(declared)
    graph.node.extend(part.node)
    graph.initializer.extend(part.initializer)
    graph.output.extend(onnx.ValueInfoProto(name=output.name) for output in part.output)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("constants", [False, True], ids=["fed", "constant"])
def test_rules_agree_with_the_expected_outputs(dynamic, constants, tmp_path):
    # The cases of one opset go side by side into one model, to spare processes.
    groups = defaultdict(list)
    for case in collect_cases():
        opsets = case.model.opset_import
        if is_in_scope(case) and "_expanded" not in case.name and opsets[0].version >= 7:
            groups[tuple((opset.domain, opset.version) for opset in opsets)].append(case)
    claims = 0
    for cases in groups.values():
        model = onnx.helper.make_model(
            onnx.GraphProto(name="cases"), opset_imports=cases[0].model.opset_import
        )
        tensors = {}
        for case in cases:
            add_case(model.graph, tensors, case, dynamic, constants)
        inferred = inspect(save_model(model, tmp_path), "--no-prepare")
        claims += check(inferred, tensors)
    print(f"{sum(map(len, groups.values()))} cases, {claims} claims")
    assert claims > 3000
