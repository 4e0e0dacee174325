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


def test_a_part_of_quant_includes_only_the_parts_before_it():
    folder = ROOT / "src" / "quant"
    order = ["quant", "place", "numbers", "emit", "measure", "tune"]
    sources = [*folder.rglob("*.h"), *folder.rglob("*.cpp")]
    # A header that later layers use belongs to the part that has its source file.
    ranks = {file.stem: order.index(file.parent.name) for file in sources}
    for file in [*sources, *(ROOT / "include" / "onnxquant" / "quant").iterdir()]:
        own = r'#include "(?:onnxquant/quant/|\w+/)?(\w+)\.h"'
        for header in re.findall(own, file.read_text()):
            assert ranks.get(header, 0) <= ranks.get(file.stem, 0), f"{file} includes {header}.h"


def test_headers_say_that_they_are_internal():
    headers = list((ROOT / "include").rglob("*.h"))
    assert headers
    assert [h for h in headers if not h.read_text().startswith("// Internal header")] == []
