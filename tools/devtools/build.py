"""Configures and builds with CMake."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from .environment import ROOT, install_toolchain, run

JOBS = os.environ.get("ONNXQUANT_JOBS", str(len(os.sched_getaffinity(0))))


def configure(sanitizer: str | None = None) -> Path:
    """Returns the folder of the preset: build/, or build-NAME/ for a sanitizer."""
    install_toolchain()
    folder = ROOT / (f"build-{sanitizer}" if sanitizer else "build")
    if not (folder / "build.ninja").exists():
        run("cmake", "--preset", sanitizer or "release", "--log-level=WARNING")
    return folder


def build(targets: Sequence[str], sanitizer: str | None = None) -> Path:
    """Builds the CMake targets and returns the build folder."""
    folder = configure(sanitizer)
    run("cmake", "--build", folder, "--parallel", JOBS, "--target", *targets)
    return folder
