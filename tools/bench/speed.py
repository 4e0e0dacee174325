"""Prints the time and peak memory of whole processes, beside the peers' on the same samples."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from bench.runs import (
    BINARY,
    Cost,
    make_parser,
    measure,
    model_folder,
    peer_command,
    print_heading,
    print_row,
)

QUANTIZED = {"resnet50": 128, "distilbert-sst2": 128, "fasterrcnn": 2}
EXECUTED = {"resnet50": 128, "efficientnet-lite0": 128, "vit": 32, "distilbert-sst2": 128}


class Bench:
    """One model and its first few samples, in a scratch folder."""

    def __init__(self, folder: Path, samples: int, scratch: Path) -> None:
        self.folder, self.samples, self.scratch = folder, samples, scratch
        self.data = scratch / "samples"
        shutil.rmtree(self.data, ignore_errors=True)
        self.data.mkdir()
        for file in sorted((folder / "calib").glob("*.npz"))[:samples]:
            shutil.copy(file, self.data)

    def peer(self, tool: str) -> Cost:
        command = peer_command(tool, self.folder, self.scratch / "peer.onnx", self.samples)
        return measure(command, self.scratch / "log")

    def ours(self, *arguments: str) -> Cost:
        """The samples follow the last argument."""
        out = self.scratch / arguments[0]
        cost = measure(
            [BINARY, *arguments, self.data, self.folder / "model.onnx", out], self.scratch / "log"
        )
        if not cost.succeeded:
            raise SystemExit((self.scratch / "log").read_text())
        return cost


def absolute(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s, {cost.peak_mb:.0f} MB" if cost.succeeded else "fails"


def relative(ours: Cost, peer: Cost) -> str:
    if not peer.succeeded:
        return absolute(ours)
    speed, memory = peer.seconds / ours.seconds, ours.peak_mb / peer.peak_mb
    return f"{absolute(ours)}: **{speed:.1f}x** faster, **{memory:.0%}** of the memory"


def quantizing_row(bench: Bench) -> list[str]:
    ort, fast = bench.peer("ort"), bench.ours("static", "--effort", "fast", "--calib")
    nncf, default = bench.peer("nncf"), bench.ours("static", "--calib")
    return [absolute(ort), relative(fast, ort), absolute(nncf), relative(default, nncf)]


def executing_row(bench: Bench) -> list[str]:
    ort, ours = bench.peer("ort-float"), bench.ours("run", "--data")
    return [absolute(ort), absolute(ours), f"**{ours.seconds / ort.seconds:.2f}x**"]


def main() -> None:
    args = make_parser(__doc__, {**QUANTIZED, **EXECUTED}).parse_args()
    quantizers = ["ONNX Runtime's quantizer", "`--effort fast`", "NNCF", "default effort"]
    executors = ["one float pass in ONNX Runtime", "`onnxquant run`", "time"]
    with tempfile.TemporaryDirectory() as scratch:
        for models, heading, row in (
            (QUANTIZED, quantizers, quantizing_row),
            (EXECUTED, executors, executing_row),
        ):
            print_heading(["model, samples", *heading])
            for name in (name for name in models if name in args.only):
                bench = Bench(model_folder(args.models, name), models[name], Path(scratch))
                print_row([f"{name}, {bench.samples}", *row(bench)])


if __name__ == "__main__":
    main()
