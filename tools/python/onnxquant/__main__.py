"""The `onnxquant` command of the wheel, and `python -m onnxquant`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from typing import NoReturn

from ._binary import BUNDLED, OnnxquantError, find_binary


def main(*command: str) -> NoReturn:
    """Becomes the binary, so that signals and the exit code are its own."""
    try:
        # ONNXQUANT_BINARY and PATH may well lead back to this very command.
        binary = BUNDLED if BUNDLED.exists() else find_binary()
    except OnnxquantError as error:
        sys.exit(f"error: {error}")
    if sys.platform == "win32":
        # There, exec ends this process at once. Ctrl-C reaches the binary by itself.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([binary, *command, *sys.argv[1:]]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(binary, ["onnxquant", *command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
