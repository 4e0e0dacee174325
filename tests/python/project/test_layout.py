"""The rules of docs/architecture.md that a compiler does not enforce."""

import re

import pytest

from harness import ROOT

LAYERS = re.findall(r"^add_layer\((\w+)", (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE)
CONFINED = {"onnx/": "io", "google/protobuf/": "io", "Eigen/": "compute", "spdlog/": "support"}
CONFINED |= {"hwy/": "compute"}
CONFINED |= dict.fromkeys(["filesystem", "fstream", "sys/", "unistd", "fcntl", "windows"], "system")


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_what_it_may(layer):
    later = [f"onnxquant/{name}/" for name in LAYERS[LAYERS.index(layer) + 1 :]]
    forbidden = (*later, "../", *(header for header, home in CONFINED.items() if home != layer))
    for folder in (ROOT / "src" / layer, ROOT / "include" / "onnxquant" / layer):
        for file in [*folder.rglob("*.h"), *folder.rglob("*.cpp")]:
            for header in re.findall(r'#include ["<](.+)[">]', file.read_text()):
                assert not header.startswith(forbidden), f"{file} includes {header}"


def test_a_part_of_quant_includes_only_the_parts_before_it():
    order = ["plan", "place", "numbers", "emit", "targets", "tune"]
    for rank, part in enumerate(order):
        for home in (ROOT / "src" / "quant", ROOT / "include" / "onnxquant" / "quant"):
            for file in [*(home / part).rglob("*.h"), *(home / part).rglob("*.cpp")]:
                used = re.findall(r'#include "(?:onnxquant/quant/)?(\w+)/', file.read_text())
                assert not set(used) & set(order[rank + 1 :]), f"{file} includes a later part"


def test_only_its_own_folder_names_a_runtime():
    for file in (ROOT / "src" / "quant").rglob("*.cpp"):
        if "targets" not in file.parts:
            assert not re.search("onnx ?runtime|openvino|tensorrt", file.read_text().lower()), file


def test_headers_say_that_they_are_internal():
    headers = list((ROOT / "include").rglob("*.h"))
    assert headers
    assert [h for h in headers if not h.read_text().startswith("// Internal header")] == []
