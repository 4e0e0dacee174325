"""The build backend: scikit-build-core's, run inside the pinned toolchain.

PyPI has no wheels with the C++ libraries of onnx and protobuf, so `requires` cannot bring them.
"""

from __future__ import annotations

import os
import platform
from typing import Any

from scikit_build_core import build as scikit
from scikit_build_core.build import build_sdist

from .build import JOBS
from .bundle import GLIBC_MINOR
from .environment import PREFIX, install_toolchain, installer_requirements, variables

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_wheel"]


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    """Pip's isolated build cannot run pip itself, so it is asked for the toolchain's installer."""
    return installer_requirements()


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    install_toolchain()
    os.environ.update(variables(), CMAKE_EXECUTABLE=str(PREFIX / "bin" / "cmake"))
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", JOBS)
    tag = f"py3-none-manylinux_2_{GLIBC_MINOR}_{platform.machine()}"
    return scikit.build_wheel(wheel_directory, {"wheel.tags": tag, **(config_settings or {})})
