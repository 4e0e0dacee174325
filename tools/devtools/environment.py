"""Installs the pinned toolchain and runs commands inside it."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ.get("ONNXQUANT_ENV", ROOT / ".env")).absolute()
PYTHON = PREFIX / "bin" / "python"
LICENCES = PREFIX / "share" / "package-licences"

_ENVIRONMENT_FILE = ROOT / "environment.yml"
# The older release is the last for Python 3.9.
_RATTLER = "py-rattler==0.30.0" if sys.version_info >= (3, 10) else "py-rattler==0.25.0"
_RATTLER_SCRIPT = """
import asyncio, os, sys
from rattler import VirtualPackage, install, solve
async def create(prefix, specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)
asyncio.run(create(sys.argv[1], sys.argv[2:]))
# Its threads can crash the interpreter's shutdown.
os._exit(0)
"""


def variables() -> dict[str, str]:
    """The process environment with the toolchain first on PATH."""
    return {
        "CCACHE_BASEDIR": str(ROOT),
        "CCACHE_NOHASHDIR": "1",
        **os.environ,
        "ONNXQUANT_ENV": str(PREFIX),
        "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}",
        "PYTHONNOUSERSITE": "1",
    }


def run(*command: str | Path, extra: Mapping[str, str] | None = None) -> None:
    """Runs a command from the repository's root, and raises if it fails."""
    subprocess.run(command, cwd=ROOT, env={**variables(), **(extra or {})}, check=True)


def clang_flags() -> list[str]:
    """Clang has to be told where the toolchain's GCC keeps its headers and libraries."""
    triple = f"{os.uname().machine}-conda-linux-gnu"
    sysroot = PREFIX / triple / "sysroot"
    return [f"--sysroot={sysroot}", f"--gcc-toolchain={PREFIX}", f"--target={triple}"]


def install_toolchain() -> None:
    """Creates the environment, unless it already matches environment.yml."""
    if _is_installed(_ENVIRONMENT_FILE) and LICENCES.exists():
        return
    if PREFIX.exists() and any(PREFIX.iterdir()) and not (PREFIX / "conda-meta").exists():
        sys.exit(f"{PREFIX} is not a conda environment: remove it or change ONNXQUANT_ENV")
    print(f"Installing the toolchain into {PREFIX}", file=sys.stderr)
    shutil.rmtree(PREFIX, ignore_errors=True)
    create_environment(PREFIX, _conda_specs())
    _keep_licences()
    _mark_installed(_ENVIRONMENT_FILE)


def install_requirements(file: Path) -> None:
    """Installs a pip requirements file into the environment, once."""
    install_toolchain()
    if not _is_installed(file):
        run(PYTHON, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", "-r", file)
        _mark_installed(file)


def create_environment(prefix: Path, specs: list[str]) -> None:
    """Installs conda-forge packages with whichever installer the machine has."""
    if installer := _find_installer():
        channel = ["--override-channels", "--channel", "conda-forge"]
        create = [installer, "create", "--yes", "--prefix", str(prefix), *channel, *specs]
        subprocess.run(create, stdout=sys.stderr, check=True)
        return
    with tempfile.TemporaryDirectory() as scratch:
        if spec := importlib.util.find_spec("rattler"):
            location = str(Path(spec.origin or "").parents[1])
        else:
            location = scratch
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", scratch, _RATTLER]
            subprocess.run(pip, check=True)
        subprocess.run(
            [sys.executable, "-c", _RATTLER_SCRIPT, str(prefix), *specs],
            env={**os.environ, "PYTHONPATH": location},
            check=True,
        )


def installer_requirements() -> list[str]:
    """What install_toolchain() would otherwise have to get with pip."""
    return [] if _is_installed(_ENVIRONMENT_FILE) or _find_installer() else [_RATTLER]


def _keep_licences() -> None:
    """Most packages have theirs only in the installer's cache, which may be cleaned at any time."""
    LICENCES.mkdir()
    for file in (PREFIX / "conda-meta").glob("*.json"):
        record = json.loads(file.read_bytes())
        cached = Path(record["extracted_package_dir"], "info", "licenses")
        if cached.is_dir():
            shutil.copytree(cached, LICENCES / record["name"])


def _find_installer() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _conda_specs() -> list[str]:
    """The file's flat dependency list. A fresh machine has no YAML parser."""
    listed = _ENVIRONMENT_FILE.read_text(encoding="utf-8").partition("dependencies:")[2]
    specs = [line.strip()[2:] for line in listed.splitlines() if line.strip().startswith("- ")]
    if os.uname().machine == "aarch64":
        return [spec.replace("linux-64", "linux-aarch64") for spec in specs]
    return specs


def _stamp(file: Path) -> Path:
    return PREFIX / f".installed-{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}"


def _is_installed(file: Path) -> bool:
    return _stamp(file).exists()


def _mark_installed(file: Path) -> None:
    _stamp(file).touch()
