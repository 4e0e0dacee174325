"""Prints the time and peak memory of the release builds that this machine runs at full speed."""

from __future__ import annotations

import hashlib
import tempfile
from pathlib import Path

from bench.runs import BINARY, make_parser, measure, model_folder, print_heading, print_row
from devtools.build import build
from devtools.emulators import launcher
from devtools.platforms import PLATFORMS

MODELS = ["resnet50"]


def main() -> None:
    args = make_parser(__doc__, MODELS).parse_args()
    programs: dict[str, list[str | Path]] = {"everyday": [BINARY]}
    for name in ("linux-x86_64", "windows-x86_64"):
        binary = build(["onnxquant"], name)
        programs[name] = [*launcher(PLATFORMS[name]), binary]
    print_heading(["model", "build", "time", "peak memory", "the result's hash"])
    for model in args.only:
        folder = model_folder(args.models, model)
        for name, program in programs.items():
            with tempfile.TemporaryDirectory() as scratch:
                out, log = Path(scratch, "out.onnx"), Path(scratch, "log")
                files = [folder / "calib", folder / "model.onnx", out]
                cost = measure([*program, "static", "--calib", *files], log)
                if not cost.succeeded:
                    raise SystemExit(log.read_text())
                digest = hashlib.sha256(out.read_bytes()).hexdigest()[:8]
            print_row([model, name, f"{cost.seconds:.1f} s", f"{cost.peak_mb:.0f} MB", digest])


if __name__ == "__main__":
    main()
