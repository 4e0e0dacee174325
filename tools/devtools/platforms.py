"""The platforms that a release is made for. Each has a CMake preset of its name."""

from __future__ import annotations

import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Platform:
    name: str
    wheel_tag: str
    # The folders of src/system that it compiles.
    system_folders: tuple[str, ...]
    # The program that runs its binaries on Linux, and Debian's packages of that.
    emulator: str = ""
    emulator_packages: tuple[str, ...] = ()

    @property
    def is_windows(self) -> bool:
        return self.name.startswith("windows")

    @property
    def program(self) -> str:
        return "onnxquant.exe" if self.is_windows else "onnxquant"

    @property
    def zig_target(self) -> str:
        toolchain = ROOT / "cmake" / "platforms" / f"{self.name}.cmake"
        return str(re.findall(r"set\(zig_target (\S+)\)", toolchain.read_text())[0])


def _linux(machine: str) -> Platform:
    # A static binary runs beside any C library.
    tag = f"manylinux_2_17_{machine}.musllinux_1_1_{machine}"
    return Platform(f"linux-{machine}", tag, ("posix", "linux"), f"qemu-{machine}", ("qemu-user",))


PLATFORMS = {
    each.name: each
    for each in (
        _linux("x86_64"),
        _linux("aarch64"),
        Platform("windows-x86_64", "win_amd64", ("windows",), "wine", ("wine", "wine64")),
        Platform("macos-arm64", "macosx_13_0_arm64", ("posix", "macos")),
    )
}


def host() -> Platform:
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    name = f"{system}-{platform.machine().replace('AMD64', 'x86_64')}"
    if name not in PLATFORMS:
        sys.exit(f"{name} is none of {', '.join(PLATFORMS)}; try `cmake --preset static`")
    return PLATFORMS[name]
