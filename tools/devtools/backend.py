"""The build backend (PEP 517) through which pip installs from a checkout."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from .build import build
from .environment import ROOT, installer_requirements
from .package import RELEASE, bundled, metadata, write_tar, write_wheel


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    """Pip's isolated build cannot run pip itself, so it is asked for the toolchain's installer."""
    return installer_requirements()


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    with bundled(build(["onnxquant"]) / "onnxquant") as bundle:
        return write_wheel(bundle, Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    with tempfile.TemporaryDirectory() as scratch:
        files = {name: ROOT / name for name in tracked if name}
        files["PKG-INFO"] = Path(scratch, "PKG-INFO")
        files["PKG-INFO"].write_bytes(metadata())
        return write_tar(files, Path(sdist_directory, f"{RELEASE}.tar.gz")).name
