"""Runs every comparison, each on its own folder in DIR, and goes on after one that fails."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.runs import BINARY


def comparisons(scratch: Path) -> list[tuple[str, str, list[str]]]:
    """Each is a benchmark, its folder and its flags."""
    in_openvino = ["--runtime", "openvino", "--costs", str(scratch / "openvino.json")]
    profile = ["profile", "--target", "openvino", "--python", sys.executable, in_openvino[-1]]
    subprocess.run([BINARY, *profile], check=True, stdout=sys.stderr)
    return [
        ("accuracy", "real", []),
        ("accuracy", "real", [*in_openvino, "--reuse-peers"]),
        ("costs", "real", []),
        ("costs", "real", in_openvino),
        ("vision", "vision", []),
        ("families", "families", []),
        ("speed", "real", []),
        ("language", "language", []),
    ]


def describe_cpu() -> str:
    text = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", text, re.MULTILINE))
    parts = [f"{name} {value}" for name, value in fields.items()]
    return ", ".join([*parts, "with VNNI" if "vnni" in text else "without VNNI"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, metavar="DIR", help="a folder for the built models")
    models = parser.parse_args().models
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, folder, flags in comparisons(Path(scratch)):
            title = " ".join([name, *flags[:2]])
            print(f"\n## {title} ({describe_cpu()})", flush=True)
            command = [sys.executable, "-m", f"bench.{name}", models / folder, *flags]
            if subprocess.run(command, check=False).returncode != 0:
                failed.append(title)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
