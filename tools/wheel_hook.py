"""Puts the binary into the wheel: the one that tools/dev has staged, or else one built here."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))

from devtools.build import JOBS
from devtools.environment import pins_of
from devtools.package import RELEASE, stage
from devtools.platforms import PLATFORMS, ROOT, host


class BinaryHook(BuildHookInterface):  # type: ignore[type-arg]
    def dependencies(self) -> list[str]:
        if "ONNXQUANT_STAGED" in os.environ:
            return []
        return pins_of("cmake", "ninja", "ziglang")

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if "ONNXQUANT_STAGED" in os.environ:
            platform = PLATFORMS[os.environ["ONNXQUANT_PLATFORM"]]
            staged = Path(os.environ["ONNXQUANT_STAGED"])
        else:
            platform, staged = host(), _build()
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform.wheel_tag}"
        build_data["force_include"][str(staged / "bin")] = "onnxquant/_bundle/bin"
        build_data["force_include"][str(staged / "licenses")] = f"{RELEASE}.dist-info/licenses"


def _build() -> Path:
    import ziglang

    zig, folder = Path(ziglang.__path__[0], "zig"), ROOT / "build-wheel"
    settings = {"CMAKE_BUILD_PARALLEL_LEVEL": JOBS, "ZIG_GLOBAL_CACHE_DIR": str(folder / "zig")}
    settings |= {"ZIG_LOCAL_CACHE_DIR": str(folder / "zig"), **os.environ, "ZIG": zig.as_posix()}
    # pip's tools are somewhere else each time.
    configure = ["--fresh", "--preset", host().name, "-B", str(folder), "-DBUILD_TESTING=OFF"]
    for arguments in (configure, ["--build", str(folder)]):
        subprocess.run(["cmake", *arguments], cwd=ROOT, env=settings, check=True)
    return stage(folder / host().program, host(), zig)
