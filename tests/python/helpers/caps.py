"""Caps on the time, memory and disk that a run of the binary may use."""

import re
import resource

from harness import BINARY

# A sanitizer reserves terabytes, so no cap on memory can hold.
IS_SANITIZED = BINARY.exists() and re.search(rb"__[at]san_init", BINARY.read_bytes()) is not None
_SLOWDOWN = 10 if IS_SANITIZED else 1


def capped(cpu_seconds=60, file_bytes=resource.RLIM_INFINITY):
    """Options for onnxquant() that end a run which grows or spins instead of refusing."""

    def apply():
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds * _SLOWDOWN,) * 2)
        if not IS_SANITIZED:
            resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    return {"preexec_fn": apply, "timeout": 300 * _SLOWDOWN}
