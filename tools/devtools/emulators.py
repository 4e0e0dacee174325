"""Runs another platform's programs on Linux: Windows' in Wine, and Arm's in qemu."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .environment import IS_LINUX, PREFIX, PYTHON, create_conda_environment, run
from .platforms import Platform, host

_ARM_PYTHON = PREFIX / "var" / "arm-python"
_CPU = """processor\t: {}
BogoMIPS\t: 50.00
Features\t: fp asimd
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x4
CPU part\t: 0xd0c
CPU revision\t: 1

"""


def can_run(platform: Platform) -> bool:
    return platform == host() or (IS_LINUX and bool(platform.emulator))


def launcher(platform: Platform) -> list[str]:
    """What goes before one of the platform's programs on a command line. It is installed first."""
    if platform == host():
        return []
    if not shutil.which(platform.emulator):
        _install_packages(platform.emulator_packages)
    if not platform.is_windows:
        return [platform.emulator]
    prefix = PREFIX / "var" / "wine"
    wine = ["env", f"WINEPREFIX={prefix}", "WINEDEBUG=-all", "LC_ALL=C.UTF-8"]
    wine += ["WINEDLLOVERRIDES=mscoree,mshtml="]
    prefix.mkdir(parents=True, exist_ok=True)
    # A server that a test started would hold that test's pipes for as long as it lingers.
    for command in (["wineserver", "--persistent=60"], ["wine", "winecfg", "-v", "win10"]):
        quiet = subprocess.DEVNULL
        subprocess.run([*wine, *command], stdin=quiet, stdout=quiet, stderr=quiet, check=False)
    return [*wine, "wine"]


def write_script(path: Path, command: Sequence[str | Path]) -> Path:
    """For what takes a program where we have a command."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path


def arm_python(packages: Sequence[str]) -> Path:
    """A script that runs Arm's Python, with those packages, in qemu."""
    script = _ARM_PYTHON / "python"
    if script.exists():
        return script
    shutil.rmtree(_ARM_PYTHON, ignore_errors=True)
    specs = ["python=3.11", "sysroot_linux-aarch64=2.28"]
    create_conda_environment(_ARM_PYTHON, specs, "linux-aarch64")
    site = _ARM_PYTHON / "lib" / "python3.11" / "site-packages"
    flags = ["--quiet", "--root-user-action=ignore", "--no-deps", "--only-binary=:all:"]
    flags += ["--python-version=3.11", f"--target={site}"]
    flags += [f"--platform=manylinux_2_{minor}_aarch64" for minor in (27, 28)]
    run(PYTHON, "-m", "pip", "install", *flags, *packages)
    # qemu would show this machine's own file, on which ONNX Runtime crashes.
    root = _ARM_PYTHON / "aarch64-conda-linux-gnu" / "sysroot"
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc" / "cpuinfo").write_text("".join(map(_CPU.format, range(os.cpu_count() or 1))))
    qemu: list[str | Path] = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", root]
    qemu += ["-E", f"LD_LIBRARY_PATH={_ARM_PYTHON / 'lib'}"]
    return write_script(script, [*qemu, _ARM_PYTHON / "bin" / "python3.11"])


def _install_packages(packages: Sequence[str]) -> None:
    if not shutil.which("apt-get"):
        sys.exit(f"install what Debian calls {' and '.join(packages)}, and try again")
    apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
    run(*apt, "update", "-qq")
    run(*apt, "install", "-qq", "--yes", "--no-install-recommends", *packages)
