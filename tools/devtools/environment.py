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
_RATTLER_REQUIREMENTS = [_RATTLER, "PyYAML>=6,<7"]
_RATTLER_SCRIPT = """
import asyncio, os, sys, yaml
from rattler import VirtualPackage, install, solve
async def create(prefix, specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)
asyncio.run(create(sys.argv[1], yaml.safe_load(open(sys.argv[2]))["dependencies"]))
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
    _create_environment()
    _keep_licences()
    _mark_installed(_ENVIRONMENT_FILE)


def install_requirements(file: Path) -> None:
    """Installs a pip requirements file into the environment, once."""
    install_toolchain()
    if not _is_installed(file):
        run(PYTHON, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", "-r", file)
        _mark_installed(file)


def _create_environment() -> None:
    """With whichever installer the machine has."""
    with tempfile.TemporaryDirectory() as scratch:
        # The sysroot's package has the architecture in its name.
        subdir = {"aarch64": "linux-aarch64"}.get(os.uname().machine, "linux-64")
        file = Path(scratch, "environment.yml")
        file.write_text(_ENVIRONMENT_FILE.read_text().replace("linux-64", subdir))
        if installer := _find_installer():
            create = [installer, "env", "create", "--yes", "--prefix", PREFIX, "--file", file]
            subprocess.run(list(map(str, create)), stdout=sys.stderr, check=True)
            return
        specs = [importlib.util.find_spec(name) for name in ("rattler", "yaml")]
        locations = [str(Path(spec.origin or "").parents[1]) for spec in specs if spec]
        if not all(specs):
            locations = [scratch]
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", scratch]
            subprocess.run([*pip, *_RATTLER_REQUIREMENTS], check=True)
        subprocess.run(
            [sys.executable, "-c", _RATTLER_SCRIPT, PREFIX, file],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(locations)},
            check=True,
        )


def installer_requirements() -> list[str]:
    """What install_toolchain() would otherwise have to get with pip."""
    return [] if _is_installed(_ENVIRONMENT_FILE) or _find_installer() else _RATTLER_REQUIREMENTS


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


def _stamp(file: Path) -> Path:
    return PREFIX / f".installed-{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}"


def _is_installed(file: Path) -> bool:
    return _stamp(file).exists()


def _mark_installed(file: Path) -> None:
    _stamp(file).touch()
