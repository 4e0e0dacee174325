"""Configures and builds with CMake's presets."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from .environment import IS_LINUX, PREFIX, PROGRAMS, find_zig, install_toolchain, run
from .platforms import PLATFORMS, ROOT, host

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
JOBS = os.environ.get("ONNXQUANT_JOBS", str(_CORES))


def everyday_preset() -> str:
    """Only Linux has the libraries ready built."""
    return "release" if IS_LINUX else host().name


def binary_of(preset: str) -> Path:
    folder = ROOT / ("build" if preset == "release" else f"build-{preset}")
    return folder / (PLATFORMS[preset].program if preset in PLATFORMS else "onnxquant")


def build(targets: Sequence[str], preset: str | None = None) -> Path:
    """Builds the CMake targets, and returns the path of the preset's binary."""
    install_toolchain()
    preset = preset or everyday_preset()
    folder = binary_of(preset).parent
    settings = {"CMAKE_BUILD_PARALLEL_LEVEL": JOBS}
    flags = []
    if preset in PLATFORMS:
        settings["ZIG"] = find_zig().as_posix()
        flags = [f"-DONNXQUANT_DOWNLOADS={(PREFIX / 'var' / 'downloads').as_posix()}"]
        if IS_LINUX:
            flags += [f"-DONNXQUANT_PROTOC={PROGRAMS / 'protoc'}"]
    if not (folder / "build.ninja").exists():
        run("cmake", "--preset", preset, "--log-level=WARNING", *flags, extra=settings)
    run("cmake", "--build", folder, "--target", *targets, extra=settings)
    return binary_of(preset)
