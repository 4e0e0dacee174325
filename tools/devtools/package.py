"""Writes a platform's archive and wheel."""

from __future__ import annotations

import re
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

from .environment import PYTHON, run
from .platforms import ROOT, Platform

(VERSION,) = re.findall(r"project\(onnxquant VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
RELEASE = f"onnxquant-{VERSION}"

_NOTICE = """\
onnxquant is under the licence in onnxquant/. The libraries that are linked into it have theirs in
the other folders. cmake/libraries/Sources.cmake in its source says where each one's source is.

This software is based in part on the work of the Independent JPEG Group.
"""
# What zig links in, by the licence's place in zig's folder.
_RUNTIME = {"zig": "LICENSE", "libcxx": "lib/libcxx/LICENSE.TXT"}
_C_LIBRARY = {
    "linux": {"musl": "lib/libc/musl/COPYRIGHT"},
    "windows": {"mingw-w64": "lib/libc/mingw/COPYING"},
    "macos": {},
}


def stage(binary: Path, platform: Platform, zig: Path) -> Path:
    """Fills a folder beside the binary with bin/ and licenses/, as both packages hold them."""
    folder = binary.parent / "staged"
    shutil.rmtree(folder, ignore_errors=True)
    licences = folder / "licenses"
    shutil.copytree(binary.parent / "libraries" / "licenses", licences)
    runtime = {**_RUNTIME, **_C_LIBRARY[platform.name.partition("-")[0]]}
    files = {licences / name: zig.parent / file for name, file in runtime.items()}
    files |= {licences / "onnxquant": ROOT / "LICENSE", folder / "bin": binary}
    for home, file in files.items():
        home.mkdir()
        shutil.copy(file, home)
    (licences / "NOTICE").write_text(_NOTICE)
    return folder


def write_archive(staged: Path, platform: Platform, folder: Path) -> Path:
    """What is staged, with the manual and the demo."""
    path = folder / f"{RELEASE}-{platform.name}.{'zip' if platform.is_windows else 'tar.gz'}"
    members = {
        f"{RELEASE}/{name}": ROOT / name for name in ("README.md", "CHANGELOG.md", "LICENSE")
    }
    for home, part in ((staged, "bin"), (staged, "licenses"), (ROOT, "docs"), (ROOT, "models")):
        for file in sorted((home / part).rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                members[f"{RELEASE}/{file.relative_to(home).as_posix()}"] = file
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        partial = Path(scratch, path.name)
        if platform.is_windows:
            with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, file in members.items():
                    archive.write(file, name)
        else:
            with tarfile.open(partial, "w:gz", compresslevel=6) as tarball:
                for name, file in members.items():
                    tarball.add(file, name, filter=_without_owner)
        return partial.replace(path)


def write_wheel(staged: Path, platform: Platform, folder: Path) -> Path:
    flags = ["--quiet", "--no-deps", "--no-build-isolation", f"--wheel-dir={folder}"]
    settings = {"ONNXQUANT_STAGED": str(staged), "ONNXQUANT_PLATFORM": platform.name}
    run(PYTHON, "-m", "pip", "wheel", *flags, ROOT, extra=settings)
    return folder / f"{RELEASE}-py3-none-{platform.wheel_tag}.whl"


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
