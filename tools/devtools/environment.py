"""Installs the pinned toolchain and runs commands inside it.

On Linux that is the conda environment of environment.yml. Elsewhere it is a virtual environment, in
which tools/requirements.txt brings the compiler.
"""

from __future__ import annotations

import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Mapping, Sequence
from pathlib import Path

from .platforms import ROOT

IS_LINUX = platform.system() == "Linux"
PREFIX = Path(os.environ.get("ONNXQUANT_ENV", ROOT / ".env")).absolute()
PROGRAMS = PREFIX / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / "python"
REQUIREMENTS = ROOT / "tools" / "requirements.txt"

_ENVIRONMENT_FILE = ROOT / "environment.yml"
# The older release is the last for Python 3.9.
_RATTLER = "py-rattler==0.30.0" if sys.version_info >= (3, 10) else "py-rattler==0.25.0"
_RATTLER_SCRIPT = """
import asyncio, os, sys
from rattler import Platform, VirtualPackage, install, solve
async def create(prefix, subdir, *specs):
    system = [each for each in VirtualPackage.detect() if "archspec" not in str(each)]
    records = await solve(["conda-forge"], specs, platforms=[subdir, "noarch"],
                          virtual_packages=system)
    await install(records, prefix, platform=Platform(subdir), show_progress=False)
asyncio.run(create(*sys.argv[1:]))
# Its threads can crash the interpreter's shutdown.
os._exit(0)
"""


def variables() -> dict[str, str]:
    """The process environment with the toolchain first on PATH."""
    return {
        "CCACHE_BASEDIR": str(ROOT),
        "CCACHE_NOHASHDIR": "1",
        "ZIG_GLOBAL_CACHE_DIR": str(PREFIX / "var" / "zig"),
        "ZIG_LOCAL_CACHE_DIR": str(PREFIX / "var" / "zig"),
        **os.environ,
        "ONNXQUANT_ENV": str(PREFIX),
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}",
        "PYTHONNOUSERSITE": "1",
    }


def run(*command: str | Path, extra: Mapping[str, str] | None = None) -> None:
    """Runs a command from the repository's root, and raises if it fails."""
    # Windows looks for a program on this process's PATH, not on the one that it is given.
    program = shutil.which(str(command[0]), path=variables()["PATH"]) or command[0]
    environment = {**variables(), **(extra or {})}
    subprocess.run([program, *command[1:]], cwd=ROOT, env=environment, check=True)


@functools.cache
def find_zig() -> Path:
    """The compiler of the releases, which its Python package keeps off PATH."""
    install_requirements()
    script = "import ziglang; print(ziglang.__path__[0])"
    return Path(subprocess.check_output([PYTHON, "-c", script], text=True).strip(), "zig")


def clang_flags() -> list[str]:
    """Clang has to be told where the toolchain's GCC keeps its headers and libraries."""
    triple = f"{platform.machine()}-conda-linux-gnu"
    sysroot = PREFIX / triple / "sysroot"
    return [f"--sysroot={sysroot}", f"--gcc-toolchain={PREFIX}", f"--target={triple}"]


def install_toolchain() -> None:
    """Creates the environment, unless it already matches environment.yml."""
    if _is_installed(_ENVIRONMENT_FILE):
        return
    is_ours = (PREFIX / ("conda-meta" if IS_LINUX else "pyvenv.cfg")).exists()
    if PREFIX.exists() and any(PREFIX.iterdir()) and not is_ours:
        sys.exit(f"{PREFIX} holds something else: remove it or change ONNXQUANT_ENV")
    print(f"Installing the toolchain into {PREFIX}", file=sys.stderr)
    shutil.rmtree(PREFIX, ignore_errors=True)
    if IS_LINUX:
        # The sysroot's package has the architecture in its name.
        subdir = "linux-aarch64" if platform.machine() == "aarch64" else "linux-64"
        listing = _ENVIRONMENT_FILE.read_text().partition("dependencies:")[2]
        specs = re.findall(r"- (\S+)", listing.replace("linux-64", subdir))
        create_conda_environment(PREFIX, specs, subdir)
    else:
        venv.create(PREFIX, with_pip=True)
    _mark_installed(_ENVIRONMENT_FILE)


def pins_of(*packages: str) -> list[str]:
    """As requirements.txt has them, without their markers."""
    pins = [line.partition(";")[0] for line in REQUIREMENTS.read_text().splitlines()]
    return [pin for pin in pins if pin.partition("=")[0] in packages]


def install_requirements(file: Path = REQUIREMENTS) -> None:
    """Installs a pip requirements file into the environment, once."""
    install_toolchain()
    if not _is_installed(file):
        run(PYTHON, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", "-r", file)
        _mark_installed(file)


def create_conda_environment(prefix: Path, specs: Sequence[str], subdir: str) -> None:
    """From conda-forge, with whichever installer the machine has."""
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer:
        create = [installer, "create", "--yes", f"--prefix={prefix}", f"--platform={subdir}"]
        create += ["--override-channels", "--channel=conda-forge"]
        subprocess.run([*create, *specs], stdout=sys.stderr, check=True)
        return
    with tempfile.TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", scratch, _RATTLER]
        subprocess.run(pip, check=True)
        subprocess.run(
            [sys.executable, "-c", _RATTLER_SCRIPT, str(prefix), subdir, *specs],
            env={**os.environ, "PYTHONPATH": scratch},
            check=True,
        )


def _stamp(file: Path) -> Path:
    return PREFIX / f".installed-{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}"


def _is_installed(file: Path) -> bool:
    return _stamp(file).exists()


def _mark_installed(file: Path) -> None:
    _stamp(file).touch()
