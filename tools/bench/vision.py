"""Prints how the fragile vision models fare in ONNX Runtime, beside its own quantizer's files."""

from __future__ import annotations

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench.contest import Contest, cell
from bench.runs import REAL, make_parser, print_heading, print_row, run_script

TASKS = REAL.with_name("vision") / "tasks.py"
SAMPLES = 32
UNREPAIRED = {"fast": ["--effort", "fast"]}
MODELS = [
    "convnext-atto",
    "tcmonodepth",
    "yolox-nano",
    "yolov8n",
    "mobilenetv3",
    "retinanet",
    "fasterrcnn",
]


def row(contest: Contest) -> list[str]:
    ours, *others = contest.run(["static", "fast", "ort"]).values()
    if not ours:
        return ["", cell(ours), "", "", "", *map(cell, others)]
    report = json.loads(contest.report("static").read_text())
    verdict = [report["verdict"], f"{report['verification']['agreement']:.1f}"]
    return [ours["metric"], cell(ours), *verdict, f"{ours['size_ratio']:.2f}", *map(cell, others)]


def main() -> None:
    parser = make_parser(__doc__, MODELS)
    parser.add_argument("--reuse-peers", action="store_true", help="keep their earlier files")
    args = parser.parse_args()
    ours = ["onnxquant", "verdict", "estimate", "size"]
    print_heading(["model", "metric", *ours, "`--effort fast`", "ONNX Runtime static"])
    for name in args.only:
        folder = (args.models / name).absolute()
        prepare: list[str | Path] = [sys.executable, TASKS, "prepare", args.models, name]
        # It says by itself why a model cannot be built.
        if subprocess.run(prepare, stdout=subprocess.DEVNULL, check=False).returncode == 0:
            score = partial(run_script, TASKS, "score", folder)
            contest = Contest(folder, SAMPLES, "onnxruntime", score, args.reuse_peers, UNREPAIRED)
            print_row([name, *row(contest)])


if __name__ == "__main__":
    main()
