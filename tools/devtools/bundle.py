"""Gathers the binary, its libraries and their licences in a folder that runs from anywhere.

auditwheel would gather the libraries, but only for a wheel and without their licences.
"""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from .environment import LICENCES, PREFIX, ROOT, variables

# These leave no shared library to be found by.
_COMPILED_IN = ("cli11", "eigen", "indicators", "nlohmann_json", "xxhash")
_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d+")
# That of the sysroot in environment.yml.
GLIBC_MINOR = 28

_NOTICE = """\
onnxquant is under the licence in onnxquant/. It comes with conda-forge's builds of the
packages below, as shared libraries or compiled in. Each one's licence is in the folder of its name,
and https://conda-forge.org/packages/ leads to its source.

This software is based in part on the work of the Independent JPEG Group.
GCC's runtime libraries are under the GNU GPL in GPL-3.0.txt, with the exception in their folders.

"""


def make_bundle(binary: Path, folder: Path, licences: Path) -> None:
    """Fills `folder` with bin/ and lib/, and `licences` with a folder for each package."""
    libraries = _needed_libraries(binary)
    _copy_relocatable(binary, folder / "bin" / "onnxquant")
    for name, library in libraries.items():
        _copy_relocatable(library, folder / "lib" / name)
    _check_glibc(folder)
    _copy_licences(list(libraries.values()), licences)


def _check_glibc(folder: Path) -> None:
    files = [*(folder / "bin").iterdir(), *(folder / "lib").iterdir()]
    needs = _output("readelf", "--version-info", "--wide", *files)
    newest = max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", needs)))
    if newest > GLIBC_MINOR:
        sys.exit(f"the bundle needs glibc 2.{newest}, and the wheel's tag says 2.{GLIBC_MINOR}")


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, env={**variables(), "LC_ALL": "C"}, text=True)


def _needed_libraries(binary: Path) -> dict[str, Path]:
    """All that it loads except glibc, by the name that it asks for."""
    libraries = {}
    for name, path in re.findall(
        r"^\s*([^/\s]+) => (.+?)(?: \(0x|$)", _output("ldd", binary), re.M
    ):
        if _GLIBC.fullmatch(name):
            continue
        libraries[name] = Path(path).resolve()
        if not libraries[name].is_relative_to(PREFIX.resolve()):
            sys.exit(f"{binary} takes {name} from outside {PREFIX} ({path}): use tools/dev build")
    return libraries


def _copy_relocatable(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    _output("strip", "--strip-unneeded", "-o", target, source)
    target.chmod(0o755)
    # Unlike RUNPATH, RPATH goes before a user's LD_LIBRARY_PATH, which may hold another protobuf.
    _output("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", target)


def _copy_licences(libraries: list[Path], folder: Path) -> None:
    (folder / "onnxquant").mkdir(parents=True)
    shutil.copyfile(ROOT / "LICENSE", folder / "onnxquant" / "LICENSE")
    shipped = {str(library.relative_to(PREFIX.resolve())) for library in libraries}
    notice = _NOTICE
    for file in sorted((PREFIX / "conda-meta").glob("*.json")):
        record = json.loads(file.read_bytes())
        if record["name"] not in _COMPILED_IN and shipped.isdisjoint(record["files"]):
            continue
        notice += f"{record['name']} {record['version']}: {record['license']}\n"
        (folder / record["name"]).mkdir()
        for text in _licence_files(record):
            shutil.copyfile(text, folder / record["name"] / text.name)
    # GCC's own packages hold only their exception to it.
    shutil.copyfile(LICENCES / "patchelf" / "COPYING", folder / "GPL-3.0.txt")
    (folder / "NOTICE").write_text(notice, encoding="utf-8")


def _licence_files(record: dict[str, Any]) -> list[Path]:
    files = [file for file in (LICENCES / record["name"]).rglob("*") if file.is_file()]
    files += [PREFIX / file for file in record["files"] if file.startswith("share/licenses/")]
    if not files:
        sys.exit(f"cannot bundle {record['name']}: its package has no licence file")
    return files


if __name__ == "__main__":
    make_bundle(*map(Path, sys.argv[1:]))
