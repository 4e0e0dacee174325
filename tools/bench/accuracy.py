"""Prints each tool's agreement with the float model, and its speed-up in ONNX Runtime."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench.peers import TRANSFORMERS
from bench.runs import (
    BINARY,
    REAL,
    make_parser,
    measure,
    model_folder,
    peer_command,
    print_heading,
    print_row,
)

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
PEERS = {"ort": "ONNX Runtime static", "ort-dynamic": "ONNX Runtime dynamic", "nncf": "NNCF"}
Scores = dict[str, Any]


def score(tool: str, folder: Path, reuse: bool) -> Scores:
    """Empty if the tool fails or its model does not run."""
    out = folder / "bench" / f"{tool}.onnx"
    out.parent.mkdir(exist_ok=True)
    saved = out.with_suffix(".json")
    if not (reuse and saved.exists()):
        ours: list[str | Path] = [BINARY, "static", "--calib", folder / "calib"]
        ours += ["--samples", str(MODELS[folder.name]), folder / "model.onnx", out]
        theirs = peer_command(tool, folder, out, MODELS[folder.name])
        result = ""
        if measure(theirs if tool in PEERS else ours, out.with_suffix(".log")).succeeded:
            evaluate: list[str | Path] = [sys.executable, REAL / "evaluate.py", folder, out]
            if folder.name in SCORED_SAMPLES:
                evaluate += ["--limit", str(SCORED_SAMPLES[folder.name])]
            result = subprocess.run(evaluate, capture_output=True, text=True, check=False).stdout
        saved.write_text(result or "{}")
    return dict(json.loads(saved.read_text()))


def cell(scores: Scores) -> str:
    return f"{100 * scores['agreement']:.1f} ({scores['speedup']:.2f}x)" if scores else "fails"


def details(scores: Scores) -> list[str]:
    if not scores:
        return ["", "", ""]
    integer = f"{scores['integer_nodes']}/{scores['weighted_nodes']}"
    return [f"{scores['sqnr_db']:.1f} dB", f"{scores['size_ratio']:.2f}", integer]


def main() -> None:
    parser = make_parser(__doc__, MODELS)
    parser.add_argument("--reuse-peers", action="store_true", help="keep their earlier results")
    args = parser.parse_args()
    print_heading(["model", "onnxquant", "its SQNR", "size", "integer", *PEERS.values()])
    for name in args.only:
        folder = model_folder(args.models, name)
        ours = score("onnxquant", folder, reuse=False)
        peers = [
            cell(score(tool, folder, args.reuse_peers))
            if tool != "ort-dynamic" or name in TRANSFORMERS - {"detr"}
            else ""
            for tool in PEERS
        ]
        print_row([name, cell(ours), *details(ours), *peers])


if __name__ == "__main__":
    main()
