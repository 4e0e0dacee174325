"""Several releases of ONNX Runtime, and OpenVINO, each in a process that may crash."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from devtools.old_runtimes import folder_of

# "plain" is the newest ONNX Runtime with its optimizer off.
INSTALLED = ("plain", "newest", "openvino")


class RunError(Exception):
    pass


class Runtime:
    """`name` is one of INSTALLED, or an older release of ONNX Runtime."""

    def __init__(self, name):
        self.name, self.process = name, None

    def start(self):
        path = "" if self.name in INSTALLED else str(folder_of(self.name))
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("runtime_worker.py"), self.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env={**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
        )

    def stop(self):
        process, self.process = self.process, None
        if process:
            process.communicate()
        return process and process.returncode

    def run(self, model, samples, scratch):
        """Every output for every npz file, in one list."""
        if not self.process:
            self.start()
        answer = scratch / "answer.npz"
        request = [str(model), list(map(str, samples)), str(answer)]
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if error := json.loads(line) if line else f"it crashed with status {self.stop()}":
            raise RunError(error)
        with np.load(answer) as arrays:
            return list(arrays.values())
