"""Runs the formatters and the linters."""

from __future__ import annotations

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from .build import JOBS, build
from .environment import PREFIX, clang_flags, find_zig, run, variables
from .platforms import PLATFORMS, ROOT, Platform

_SYSTEM = ROOT / "src" / "system"
_SYSTEM_FLAGS = ["-std=c++20", f"-I{ROOT / 'include'}", f"-I{_SYSTEM}"]
# This machine's build does not compile these folders of it.
_FOREIGN = {"windows": PLATFORMS["windows-x86_64"], "macos": PLATFORMS["macos-arm64"]}


def format_sources(files: Sequence[str]) -> None:
    """Rewrites the given files, or all of them."""
    if cpp := _select(files, ".cpp", ".h"):
        run("clang-format", "-i", *cpp)
    if python := _select(files, ".py"):
        run("ruff", "check", "--quiet", "--select", "I", "--fix", *python)
        run("ruff", "format", "--quiet", *python)


def lint(files: Sequence[str]) -> None:
    """Checks the given files, or all of them."""
    if cpp := _select(files, ".cpp", ".h"):
        run("clang-format", "--dry-run", "--Werror", *cpp)
    if python := _select(files, ".py"):
        run("ruff", "check", "--quiet", *python, "tools/dev")
        run("ruff", "format", "--quiet", "--check", *python, "tools/dev")
        run("mypy")
    if sources := _select(files, ".cpp"):
        _clang_tidy(sources)
    if any("system" in Path(file).parts for file in cpp):
        _compile_system_layer()
    if workflows := [file for file in _select(files, ".yml") if "workflows" in Path(file).parts]:
        run("actionlint", *workflows)


def _select(files: Sequence[str], *suffixes: str) -> list[str]:
    if not files:
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        files = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return [file for file in files if file.endswith(suffixes) and (ROOT / file).exists()]


def _clang_tidy(sources: Sequence[str]) -> None:
    folder = build(["build.ninja"]).parent
    with ThreadPoolExecutor(int(JOBS)) as pool:
        clean = list(pool.map(lambda source: _is_tidy(folder, source), sources))
    if not all(clean):
        sys.exit(f"clang-tidy: {clean.count(False)} of {len(clean)} files have findings")


def _compile_system_layer() -> None:
    """For every platform, since a whole build of each would take too long."""
    zig = find_zig()
    commands = [
        [zig, "c++", "-target", platform.zig_target, *_SYSTEM_FLAGS, source]
        for platform in PLATFORMS.values()
        for folder in ("", *platform.system_folders)
        for source in (_SYSTEM / folder).glob("*.cpp")
    ]
    flags = ["-Wall", "-Wextra", "-Werror", "-Wno-sign-compare", "-Wno-missing-field-initializers"]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(int(JOBS)) as pool:
        outputs = (Path(scratch, f"{index}.o") for index in range(len(commands)))
        list(pool.map(lambda each, to: run(*each, *flags, "-c", "-o", to), commands, outputs))


@cache
def _headers_of(platform: Platform) -> list[str]:
    """The flags with which zig shows Clang that platform's headers."""
    source = _SYSTEM / "failure.cpp"
    command = [str(find_zig()), "c++", "-target", platform.zig_target, "-###", "-c", str(source)]
    # It leaves an empty object file in its working folder.
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(command, cwd=scratch, env=variables(), capture_output=True, text=True)
    words = shlex.split(done.stderr)
    pairs = zip(words, words[1:])
    flags = [f"{flag}{value}" for flag, value in pairs if flag in ("-isystem", "-D")]
    return [f"--target={words[words.index('-triple') + 1]}", "-nostdinc", *flags]


def _is_tidy(folder: Path, source: str) -> bool:
    if platform := _FOREIGN.get(Path(source).parent.name):
        arguments = ["--", *_SYSTEM_FLAGS, *_headers_of(platform)]
    else:
        flags = [*clang_flags(), f"-isystem{PREFIX / 'include'}"]
        flags += ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]
        arguments = [f"-p={folder}", *(f"--extra-arg={flag}" for flag in flags)]
    done = subprocess.run(
        ["clang-tidy", "--quiet", source, *arguments],
        cwd=ROOT,
        env=variables(),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0
