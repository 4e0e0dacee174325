"""Builds the relocatable tarball and the wheel."""

from __future__ import annotations

import platform
import re
import tarfile
import tempfile
from pathlib import Path

from .build import build
from .bundle import make_bundle
from .environment import PYTHON, ROOT, run

(VERSION,) = re.findall(r"project\(onnxquant VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
RELEASE = f"onnxquant-{VERSION}"


def package() -> None:
    """Writes both files to dist/."""
    print(write_tarball(build(["onnxquant"]) / "onnxquant", ROOT / "dist"))
    print(write_wheel(ROOT / "dist"))


def write_tarball(binary: Path, folder: Path) -> Path:
    """The bundle with the manual and the demo."""
    path = folder / f"{RELEASE}-linux-{platform.machine()}.tar.gz"
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        bundle, partial = Path(scratch, RELEASE), Path(scratch, path.name)
        make_bundle(binary, bundle, bundle / "licenses")
        with tarfile.open(partial, "w:gz", compresslevel=6) as archive:
            archive.add(bundle, RELEASE, filter=_as_shipped)
            for name in ("docs", "models", "README.md", "LICENSE"):
                archive.add(ROOT / name, f"{RELEASE}/{name}", filter=_as_shipped)
        return partial.replace(path)


def write_wheel(folder: Path) -> Path:
    """The same wheel that pip builds to install from source."""
    run(
        PYTHON,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        folder,
        ROOT,
    )
    return max(folder.glob(f"{RELEASE}-*.whl"), key=lambda wheel: wheel.stat().st_mtime)


def _as_shipped(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith("__pycache__") else member
