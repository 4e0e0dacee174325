"""The acceptance cases: small models, each with a trap, judged by onnx and ONNX Runtime."""

import os
import subprocess
import sys

from harness import BINARY, SHARED, needs_shared


@needs_shared
def test_every_case_passes():
    cases = SHARED / "cases"
    command = [sys.executable, SHARED / "check_cases.py", "--tool", BINARY, cases]
    quiet = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=quiet)
    count = len(list(cases.glob("*/case.json")))
    assert done.stdout.strip() == f"{count} passed, 0 failed", done.stdout + done.stderr
