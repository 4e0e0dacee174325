"""Runs the formatters and the linters."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .build import JOBS, build
from .environment import PREFIX, ROOT, clang_flags, run, variables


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


def _select(files: Sequence[str], *suffixes: str) -> list[str]:
    if not files:
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        files = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return [file for file in files if file.endswith(suffixes) and (ROOT / file).exists()]


def _clang_tidy(sources: Sequence[str]) -> None:
    folder = build(["build.ninja"])
    with ThreadPoolExecutor(int(JOBS)) as pool:
        clean = list(pool.map(lambda source: _is_tidy(folder, source), sources))
    if not all(clean):
        sys.exit(f"clang-tidy: {clean.count(False)} of {len(clean)} files have findings")


def _is_tidy(folder: Path, source: str) -> bool:
    flags = [*clang_flags(), f"-isystem{PREFIX / 'include'}"]
    flags += ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]
    done = subprocess.run(
        ["clang-tidy", "--quiet", "-p", folder, *(f"--extra-arg={flag}" for flag in flags), source],
        cwd=ROOT,
        env=variables(),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0
