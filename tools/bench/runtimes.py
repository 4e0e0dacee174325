"""Runs models on one thread of ONNX Runtime or OpenVINO, and times them against each other."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

Feeds = dict[str, Any]
Runner = Callable[[Feeds], list[Any]]
FEWEST_TURNS = 9
SECONDS_FOR_EACH = 1.5


def in_onnxruntime(model: Path) -> Runner:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None)


def in_openvino(model: Path) -> Runner:
    # Its converter would report usage on import; the runtime needs neither.
    sys.modules["openvino_telemetry"] = sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(model, "CPU", settings | {"ENABLE_CPU_PINNING": False})
    return lambda feeds: list(compiled(feeds).values())


RUNTIMES = {"onnxruntime": in_onnxruntime, "openvino": in_openvino}


def speedups(original: Runner, others: Sequence[Runner], feeds: Feeds) -> list[float]:
    """Ratios of median CPU times. All take turns, so that other work slows them alike."""

    def seconds(run: Runner) -> float:
        start = time.process_time()
        run(feeds)
        return time.process_time() - start

    runners = [original, *others]
    for run in runners:
        run(feeds)
    turns: list[list[float]] = []
    deadline = time.process_time() + SECONDS_FOR_EACH * len(runners)
    while len(turns) < FEWEST_TURNS or time.process_time() < deadline:
        turns.append([seconds(run) for run in runners])
    before, *after = map(statistics.median, zip(*turns))
    return [before / each for each in after]
