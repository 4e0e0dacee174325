"""Prints each tool's agreement with the float model, and its speed-up in one runtime."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from bench.contest import Contest, Scores, cell, lead
from bench.peers import ENCODERS
from bench.runs import REAL, make_parser, model_folder, print_heading, print_row, run_script
from bench.runtimes import RUNTIMES, in_onnxruntime, in_openvino

# How many samples every tool calibrates on.
MODELS = {
    "resnet50": 128,
    "resnet18": 128,
    "efficientnet-lite0": 128,
    "vit": 32,
    "distilbert-sst2": 128,
    "minilm": 128,
    "detr": 8,
    "openseeface": 32,
    "openseeface-fused": 32,
    "ultraface": 32,
    "fastestdet": 32,
    "yunet": 32,
}
# The others are scored on all of their evaluation samples.
SCORED_SAMPLES = {"vit": 150}
PEERS = {"ort": "ONNX Runtime static", "nncf": "NNCF"}
DYNAMIC_PEERS = {"ort-optimized": "optimizer, then dynamic", "ort-dynamic": "dynamic alone"}


def score_in_onnxruntime(folder: Path, model: Path) -> Scores:
    limit = ["--limit", str(SCORED_SAMPLES[folder.name])] if folder.name in SCORED_SAMPLES else []
    scores = run_script(REAL / "evaluate.py", folder, model, *limit)
    return scores | {"agreement": 100 * scores["agreement"]}


def score_in_openvino(folder: Path, model: Path) -> Scores:
    """Against the float model in ONNX Runtime, whose outputs evaluate.py keeps."""
    sys.path.append(str(REAL))
    task = importlib.import_module("catalog").TASKS[folder.name]
    original, quantized = in_onnxruntime(folder / "model.onnx"), in_openvino(model)
    expected, actual, labels = [], [], []
    samples = islice(task.data.read(folder, "eval"), SCORED_SAMPLES.get(folder.name))
    for index, sample in enumerate(samples):
        kept = folder / "float" / f"{index:04}.npz"
        outputs = list(np.load(kept).values()) if kept.exists() else original(sample.feeds)
        expected.append(task.decode(outputs))
        actual.append(task.decode(quantized(sample.feeds)))
        labels.append(sample.label)
    return {"agreement": 100 * float(task.score(expected, actual, labels)["agreement"])}


def details(scores: Scores) -> list[str]:
    if not scores:
        return ["", "", ""]
    integer = f"{scores['integer_nodes']}/{scores['weighted_nodes']}"
    return [f"{scores['sqnr_db']:.1f} dB", f"{scores['size_ratio']:.2f}", integer]


def print_onnxruntime(contests: Iterable[Contest]) -> None:
    encoders = {}
    print_heading(["model", "onnxquant", "its SQNR", "size", "integer", *PEERS.values(), "lead"])
    for contest in contests:
        name = contest.folder.name
        more = ["dynamic", *DYNAMIC_PEERS] if name in ENCODERS else []
        results = contest.run(["static", *PEERS, *more])
        peers = [*(cell(results[peer]) for peer in PEERS), lead(results, "static", PEERS)]
        print_row([name, cell(results["static"]), *details(results["static"]), *peers])
        if more:
            encoders[name] = results
    ours = ["static", "dynamic"]
    print_heading(["model", *DYNAMIC_PEERS.values(), "`static`", "lead", "`dynamic`", "lead"])
    for name, results in encoders.items():
        cells = [cell(results[peer]) for peer in DYNAMIC_PEERS]
        for tool in ours:
            cells += [cell(results[tool]), lead(results, tool, ["ort-optimized"])]
        print_row([name, *cells])


def print_openvino(contests: Iterable[Contest]) -> None:
    print_heading(["model", "NNCF", "onnxquant", "lead", "with `--costs`", "lead"])
    for contest in contests:
        results = contest.run(["nncf", "static", *contest.variants])
        cells = [cell(results["nncf"])]
        for tool in ("static", "fitted"):
            cells += [cell(results.get(tool)), lead(results, tool, ["nncf"])]
        print_row([contest.folder.name, *cells])


def main() -> None:
    parser = make_parser(__doc__, MODELS)
    parser.add_argument("--runtime", choices=RUNTIMES, default="onnxruntime")
    parser.add_argument("--reuse-peers", action="store_true", help="keep their earlier files")
    parser.add_argument("--costs", type=Path, help="a profile of OpenVINO, for a second result")
    args = parser.parse_args()
    variants = {"fitted": ["--costs", args.costs]} if args.costs else {}
    is_openvino = args.runtime == "openvino"
    score = score_in_openvino if is_openvino else score_in_onnxruntime
    folders = (model_folder(args.models, name) for name in args.only)
    (print_openvino if is_openvino else print_onnxruntime)(
        Contest(
            folder,
            MODELS[folder.name],
            args.runtime,
            partial(score, folder),
            args.reuse_peers,
            variants,
        )
        for folder in folders
    )


if __name__ == "__main__":
    main()
