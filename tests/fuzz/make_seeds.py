"""Writes a fuzz target's first inputs: make_seeds.py TARGET FOLDER."""

import io
import json
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from PIL import Image

_STORED = Path(__file__).resolve().parents[1] / "data"
_NETWORKS = Path(__file__).with_name("networks.txt")
_LARGEST_MODEL = 4096


def _arrays() -> Iterator[Any]:
    grid = np.arange(6).reshape(2, 3)
    for code in ("<f4", ">f8", "<f2", "<i8", ">i4", "u1", "?", "<U2", "S2", "<c8"):
        yield grid.astype(code)
    yield np.asfortranarray(np.ones((2, 3, 2), np.float32))
    yield np.zeros((0, 3), np.float32)
    yield np.array(1.5)


def _npy() -> Iterator[bytes]:
    for index, array in enumerate(_arrays()):
        file = io.BytesIO()
        np.lib.format.write_array(file, array, version=(1 + index % 3, 0))
        yield file.getvalue()


def _npz() -> Iterator[bytes]:
    for array in _arrays():
        for save in (np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, x=array, mask=np.ones(2, np.int64))
            yield file.getvalue()


def _pb() -> Iterator[bytes]:
    for array in _arrays():
        if array.dtype.isnative and array.dtype.kind != "S":
            yield numpy_helper.from_array(array, "x").SerializeToString()
    tensors = [np.ones(3, np.float32)] * 2
    yield numpy_helper.from_list(tensors).SerializeToString()
    yield numpy_helper.from_optional(tensors).SerializeToString()


def _image() -> Iterator[bytes]:
    picture = Image.fromarray(np.arange(6 * 9 * 3, dtype=np.uint8).reshape(6, 9, 3))
    kinds = [("JPEG", mode) for mode in ("RGB", "L", "CMYK")]
    kinds += [("PNG", mode) for mode in ("RGB", "RGBA", "P", "LA", "1")]
    kinds += [(kind, mode) for kind in ("WEBP", "BMP", "TIFF") for mode in ("RGB", "P")]
    for index, (kind, mode) in enumerate(kinds):
        exif, file = Image.Exif(), io.BytesIO()
        exif[0x112] = 1 + index
        picture.convert(mode).save(file, kind, exif=exif, progressive=index % 2)
        yield file.getvalue()


def _statistics() -> Iterator[bytes]:
    # The target adds the checksum.
    yield (_STORED / "statistics" / "version-1.stats").read_bytes()[:-8]


def _config() -> Iterator[bytes]:
    configs: list[dict[str, Any]] = [
        {"version": 1, "calib": "samples", "samples": 8, "threads": 2, "report": ["a.json"]},
        {"mean": [0.5, 0.4, 0.3], "std": "1,1,1", "size": "8x6", "resize": "crop", "bgr": True},
        {"target": "openvino", "method": "percentile", "percentile": 99.9, "effort": "fast"},
        {"exclude": ["op:Conv", "head*"], "min_sqnr": 20.0, "weights": "int8", "stats": None},
        {"nodes": [{"match": "a", "quantize": True, "input_range": [-1, 2], "method": "mse"}]},
    ]
    for config in configs:
        yield json.dumps(config).encode()
        yield b"\xef\xbb\xbf" + json.dumps(config, indent=2).encode()


def _costs() -> Iterator[bytes]:
    yield json.dumps(json.loads((_STORED / "costs" / "version-1.json").read_bytes())).encode()


def _preprocessor() -> Iterator[bytes]:
    colours = {"image_mean": [0.5, 0.4, 0.3], "image_std": 0.5, "rescale_factor": 1 / 255}
    configs: list[dict[str, Any]] = [
        {"size": {"height": 5, "width": 7}, "resample": 2, "do_resize": True, "do_rescale": True},
        {"size": {"shortest_edge": 8}, "crop_size": 6, "do_center_crop": True, "crop_pct": 0.875},
        {"size": {"shortest_edge": 4, "longest_edge": 9}, "do_pad": True, "size_divisor": 2},
    ]
    for config in configs:
        yield json.dumps({**config, **colours, "do_normalize": True}).encode()


def _export_folder() -> Iterator[bytes]:
    step = {"single": [{"SpecialToken": {"id": "<s>"}}]}
    yield json.dumps({"bos_token_id": [1], "add_bos_token": True, "post_processor": step}).encode()
    nested = {"model": {"bos_token_id": 2}, "post_processor": {"processors": [step]}}
    yield json.dumps(nested).encode()


def _model() -> Iterator[bytes]:
    """The standard's operator tests. Integers become constants, so that their values mutate too."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    for case in cases:
        assert case.model is not None and case.data_sets is not None
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        for declared, array in zip(list(model.graph.input), case.data_sets[0][0]):
            if isinstance(array, np.ndarray) and (array.dtype.kind in "iub" or array.size <= 4):
                model.graph.initializer.append(numpy_helper.from_array(array, declared.name))
                model.graph.input.remove(declared)
        if model.ByteSize() <= _LARGEST_MODEL:
            yield model.SerializeToString()


def _quantize() -> Iterator[bytes]:
    """Small networks. A name such as w4x3 stands for weights of that shape."""
    random = np.random.default_rng(0)
    for text in _NETWORKS.read_text(encoding="utf-8").split("\n\n"):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
        for name in sorted(set(re.findall(r"\b[uvw]\d[\dx]*\b", text))):
            weights = random.normal(size=[int(size) for size in name[1:].split("x")])
            element = np.float16 if "float16" in text else np.float32
            model.graph.initializer.append(numpy_helper.from_array(weights.astype(element), name))
        # The target takes its options from the size.
        for padding in range(6):
            model.doc_string = " " * padding
            yield model.SerializeToString()


_SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "npy": _npy,
    "npz": _npz,
    "pb": _pb,
    "image": _image,
    "statistics": _statistics,
    "config": _config,
    "costs": _costs,
    "preprocessor": _preprocessor,
    "export_folder": _export_folder,
    "model": _model,
    "quantize": _quantize,
}


def main() -> None:
    target, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(_SEEDS[target]()):
        (folder / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
