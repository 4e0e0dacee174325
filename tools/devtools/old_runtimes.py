"""The older releases of ONNX Runtime in which the tests load what onnxquant writes."""

from __future__ import annotations

import shutil
from pathlib import Path

from .environment import PREFIX, PYTHON, run

TESTED = ["1.17.3", "1.21.1", "1.26.0"]
SWEPT = [*TESTED, "1.18.1", "1.19.2", "1.20.1", "1.22.1", "1.23.2", "1.24.4", "1.28.0", "1.30.0"]
_BUILT_FOR_NUMPY_1 = ("1.17.", "1.18.")


def folder_of(release: str) -> Path:
    """To put first on the path of the toolchain's Python."""
    return PREFIX / "share" / "onnxruntime" / release


def install_old_runtimes(releases: list[str]) -> None:
    for release in releases:
        if folder_of(release).exists():
            continue
        packages = [f"onnxruntime=={release}"]
        if release.startswith(_BUILT_FOR_NUMPY_1):
            packages.append("numpy==1.26.4")
        partial = folder_of(f"{release}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        flags = ["--quiet", "--root-user-action=ignore", "--no-deps", "--no-compile"]
        run(PYTHON, "-m", "pip", "install", *flags, "--target", partial, *packages)
        partial.rename(folder_of(release))
