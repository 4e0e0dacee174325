"""Builds the relocatable tarball and the wheel."""

from __future__ import annotations

import base64
import hashlib
import platform
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .build import build
from .bundle import make_bundle, oldest_glibc
from .environment import ROOT

(VERSION,) = re.findall(r"project\(onnxquant VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
RELEASE = f"onnxquant-{VERSION}"

_METADATA = f"""\
Metadata-Version: 2.1
Name: onnxquant
Version: {VERSION}
Summary: Quantizes ONNX models to int8
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.9
Requires-Dist: numpy
Provides-Extra: dask
Requires-Dist: distributed; extra == "dask"
Description-Content-Type: text/markdown

"""
_ENTRY_POINTS = "[console_scripts]\nonnxquant = onnxquant.__main__:main\n"


def package() -> None:
    """Builds the binary, and writes both files to dist/."""
    with bundled(build(["onnxquant"]) / "onnxquant") as bundle:
        print(write_tarball(bundle, ROOT / "dist"))
        print(write_wheel(bundle, ROOT / "dist"))


@contextmanager
def bundled(binary: Path) -> Iterator[Path]:
    """A temporary bundle of the binary."""
    with tempfile.TemporaryDirectory() as folder:
        make_bundle(binary, Path(folder))
        yield Path(folder)


def metadata() -> bytes:
    """What a package index shows."""
    return _METADATA.encode() + (ROOT / "README.md").read_bytes()


def write_tarball(bundle: Path, folder: Path) -> Path:
    """The bundle with the manual and the demo."""
    files = {**_files_in(bundle, ""), **_files_in(ROOT / "docs", "docs/")}
    files.update(_files_in(ROOT / "models", "models/"))
    files.update({name: ROOT / name for name in ("README.md", "LICENSE")})
    return write_tar(files, folder / f"{RELEASE}-linux-{platform.machine()}.tar.gz")


def write_tar(files: dict[str, Path], path: Path) -> Path:
    """Puts each file under its key, in one top folder."""
    with _replacing(path) as partial, tarfile.open(partial, "w:gz", compresslevel=6) as archive:
        for name, file in files.items():
            archive.add(file, f"{RELEASE}/{name}", filter=_without_owner)
    return path


def write_wheel(bundle: Path, folder: Path) -> Path:
    """The Python package with the bundle inside."""
    tag = f"py3-none-manylinux_2_{oldest_glibc(bundle)}_{platform.machine()}"
    info = f"{RELEASE}.dist-info"
    files = {
        **_files_in(ROOT / "tools" / "python" / "onnxquant", "onnxquant/"),
        **_files_in(bundle / "bin", "onnxquant/_bundle/bin/"),
        **_files_in(bundle / "lib", "onnxquant/_bundle/lib/"),
        **_files_in(bundle / "licenses", f"{info}/licenses/"),
    }
    contents = {name: file.read_bytes() for name, file in files.items()}
    contents[f"{info}/METADATA"] = metadata()
    contents[f"{info}/entry_points.txt"] = _ENTRY_POINTS.encode()
    contents[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: onnxquant\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    record = "".join(f"{name},{_digest(data)},{len(data)}\n" for name, data in contents.items())
    contents[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    path = folder / f"{RELEASE}-{tag}.whl"
    with _replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, data in contents.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if "/_bundle/" in name else 0o100644) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return path


def _files_in(folder: Path, prefix: str) -> dict[str, Path]:
    files = [file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc"]
    return {f"{prefix}{file.relative_to(folder)}": file for file in sorted(files)}


def _digest(data: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        shutil.move(Path(scratch, path.name), path)
