"""The rules of docs/architecture.md that a compiler does not enforce."""

import re

import pytest

from harness import ROOT

LAYERS = re.findall(r"^add_layer\((\w+)", (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE)
CONFINED = {"onnx/": "io", "google/protobuf/": "io", "Eigen/": "compute", "spdlog/": "support"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_what_it_may(layer):
    later = [f"onnxquant/{name}/" for name in LAYERS[LAYERS.index(layer) + 1 :]]
    forbidden = (*later, "../", *(header for header, home in CONFINED.items() if home != layer))
    for folder in (ROOT / "src" / layer, ROOT / "include" / "onnxquant" / layer):
        for file in [*folder.rglob("*.h"), *folder.rglob("*.cpp")]:
            for header in re.findall(r'#include ["<](.+)[">]', file.read_text()):
                assert not header.startswith(forbidden), f"{file} includes {header}"


def test_headers_say_that_they_are_internal():
    headers = list((ROOT / "include").rglob("*.h"))
    assert headers
    assert [h for h in headers if not h.read_text().startswith("// Internal header")] == []
