"""Finds and runs the binary, and turns what it says into logs, warnings and exceptions."""

from __future__ import annotations

import inspect
import logging
import os
import shutil
import subprocess
import warnings
from pathlib import Path

_PACKAGE = Path(__file__).parent
BUNDLED = _PACKAGE / "_bundle" / "bin" / ("onnxquant.exe" if os.name == "nt" else "onnxquant")

_log = logging.getLogger("onnxquant")


class OnnxquantError(RuntimeError):
    """The binary failed. `exit_code` is 1 for bad input, 2 for usage and 3 for a missed gate."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class OnnxquantWarning(UserWarning):
    """An argument that has no effect, or a warning from the binary."""


def find_binary() -> str:
    """ONNXQUANT_BINARY, else the binary inside the package, else the one on PATH."""
    chosen = os.environ.get("ONNXQUANT_BINARY")
    found = shutil.which(chosen or (str(BUNDLED) if BUNDLED.exists() else "onnxquant"))
    if found:
        return str(found)
    if chosen:
        raise OnnxquantError(f"ONNXQUANT_BINARY is {chosen!r}, which is not a program")
    raise OnnxquantError("there is no onnxquant on PATH: install the wheel or set ONNXQUANT_BINARY")


def warn(message: str) -> None:
    """Warns at the caller's line outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and _PACKAGE in Path(frame.f_code.co_filename).parents:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, OnnxquantWarning, stacklevel=level)


def run(*arguments: str | Path) -> None:
    """Runs one command of the binary."""
    done = subprocess.run(
        [find_binary(), *arguments], capture_output=True, encoding="utf-8", errors="replace"
    )
    log, _, error = f"\n{done.stderr}".partition("\nerror: ")
    for line in log.strip().splitlines():
        if line.startswith("warning: "):
            warn(line.removeprefix("warning: "))
        else:
            _log.info("%s", line.removeprefix("info: "))
    if done.stdout:
        _log.info("%s", done.stdout.rstrip())
    if done.returncode:
        message = error.strip() or f"onnxquant ended with code {done.returncode}{log}"
        raise OnnxquantError(message, done.returncode)
