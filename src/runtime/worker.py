"""Runs models in the user's ONNX Runtime or OpenVINO, at the requests of runtime.cpp.

This text is part of the binary, and runs in any Python from 3.9 on that has NumPy and the runtime.
A message is a line of JSON, followed by as many npy files as its "sizes" lists. In the JSON, a
number in the place of a tensor is the index of one of those.
"""

from __future__ import annotations

import io
import json
import os
import signal
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, Callable

import numpy as np

# Sets an answer apart from what the runtime prints.
MARK = b"\n@onnxquant "
# Kernel times are the least of so many runs.
PROFILED_RUNS = 4
# A shorter run is slowed by caches that the other model has filled.
LONG_RUN_SECONDS = 0.02
# Reading so much pushes a model's weights out of the caches.
BALLAST_BYTES = 128 << 20


class OnnxRuntime:
    INTEGER_LAYERS = (
        *("QLinearConv", "QLinearConvTranspose", "ConvInteger", "QLinearMatMul", "QGemm"),
        *("MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "MatMulNBits"),
        *("DynamicQuantizeLSTM", "QAttention"),
    )

    def __init__(self, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.module, self.threads = onnxruntime, threads
        self.version = str(onnxruntime.__version__)

    def load(self, model: str | bytes, profile: bool = False) -> Any:
        options = self.module.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 3
        options.enable_profiling = profile
        # The threads of a model that has finished would take the cores from the next one.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return self.module.InferenceSession(model, options, ["CPUExecutionProvider"])

    def bind(self, session: Any, feeds: dict[str, Any]) -> Callable[[], Any]:
        inputs = session.get_inputs() + session.get_overridable_initializers()
        known = {each.name: feeds[each.name] for each in inputs if each.name in feeds}
        # The float model's cache serves to time one that is kept as int8.
        for each in inputs:
            if each.type == "tensor(int8)" and each.name in known:
                known[each.name] = known[each.name].astype(np.int8)
        names = [each.name for each in session.get_outputs()]
        return lambda: session.run(names, known)

    def run(self, session: Any, feeds: dict[str, Any]) -> dict[str, Any]:
        return dict(zip((each.name for each in session.get_outputs()), self.bind(session, feeds)()))

    def kernels(self, model: str, feeds: dict[str, Any]) -> list[tuple[str, bool, float]]:
        session = self.load(model, profile=True)
        for _ in range(PROFILED_RUNS):
            self.run(session, feeds)
        calls = defaultdict(list)
        for event in json.loads(Path(session.end_profiling()).read_bytes(), strict=False):
            if event["name"].endswith("_kernel_time"):
                calls[event["args"]["op_name"], event["name"]].append(event["dur"] * 1e-6)
        # A node in a loop has several calls in each run, and the loop's own time includes them.
        return [
            (kind, kind in self.INTEGER_LAYERS, min(map(sum, np.array_split(each, PROFILED_RUNS))))
            for (kind, _), each in calls.items()
            if kind not in ("If", "Loop", "Scan")
        ]


class OpenVino:
    LAYERS = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")

    def __init__(self, threads: int) -> None:
        # Its converter reports usage when it is imported, and the runtime needs neither.
        for name in ("openvino_telemetry", "openvino.tools.ovc"):
            sys.modules[name] = None  # type: ignore[assignment]
        import openvino

        self.core, self.threads = openvino.Core(), threads
        self.version = str(openvino.get_version()).split("-")[0]

    def load(self, model: str | bytes, profile: bool = False) -> Any:
        # Left to itself it computes in bfloat16 where it can, which is not the float model.
        settings = {"INFERENCE_NUM_THREADS": self.threads, "INFERENCE_PRECISION_HINT": "f32"}
        settings |= {"PERF_COUNT": profile, "ENABLE_CPU_PINNING": False}
        compiled = self.core.compile_model(self.core.read_model(model), "CPU", settings)
        return compiled.create_infer_request()

    def bind(self, session: Any, feeds: dict[str, Any]) -> Callable[[], Any]:
        ports = enumerate(session.model_inputs)
        known = {i: feeds[name] for i, port in ports for name in port.names if name in feeds}
        return lambda: session.infer(known, share_inputs=True, share_outputs=True)

    def run(self, session: Any, feeds: dict[str, Any]) -> dict[str, Any]:
        results = self.bind(session, feeds)()
        return {name: value for port, value in results.items() for name in port.names}

    def kernels(self, model: str, feeds: dict[str, Any]) -> list[tuple[str, bool, float]]:
        session = self.load(model, profile=True)
        # The profiler gives the mean of all runs so far.
        totals: dict[str, list[float]] = defaultdict(lambda: [0.0])
        for runs in range(1, PROFILED_RUNS + 1):
            self.run(session, feeds)
            for kernel in session.profiling_info:
                totals[kernel.node_name].append(kernel.real_time.total_seconds() * runs)
        found = []
        for node in session.get_compiled_model().get_runtime_model().get_ordered_ops():
            kind = node.get_rt_info()["layerType"].astype(str)
            is_integer = kind in self.LAYERS and node.get_input_element_type(1).is_integral()
            if len(total := totals[node.get_friendly_name()]) > 1:
                found.append((kind, is_integer, max(min(np.diff(total)), 0.0)))
        return found


def has_fine_cpu_clock() -> bool:
    """On Windows, and in some sandboxes, it moves in steps of 10 ms or more."""
    start = time.process_time()
    while (now := time.process_time()) == start:
        pass
    return now - start < 1e-4


class Worker:
    """Each request names one of the public methods, and gives its arguments."""

    def __init__(self, name: str, threads: int) -> None:
        self.runtime = OpenVino(threads) if name == "openvino" else OnnxRuntime(threads)
        # CPU time leaves out what other programs take, but it adds up over threads.
        self.counts_cpu_time = threads == 1 and has_fine_cpu_clock()
        self.sessions: dict[int, Any] = {}
        self.received: list[Any] = []
        self.sent: list[bytes] = []
        self.ballast = np.ones(0, np.int64)

    def describe(self) -> Any:
        return [self.runtime.version, self.counts_cpu_time, str(Path.cwd())]

    def load(self, session: int, model: str | int) -> None:
        source = model if isinstance(model, str) else self.received[model].tobytes()
        self.sessions[session] = self.runtime.load(source)

    def unload(self, session: int) -> None:
        del self.sessions[session]

    def run(self, session: int, feeds: dict[str, Any]) -> Any:
        results = self.runtime.run(self.sessions[session], self._unpack(feeds))
        return {name: self._pack(value) for name, value in results.items()}

    def kernels(self, model: str, feeds: dict[str, Any]) -> Any:
        return self.runtime.kernels(model, self._unpack(feeds))

    def time(
        self,
        sessions: list[int],
        samples: list[Any],
        rounds: int,
        seconds: float,
        turn: float,
        is_cold: bool,
    ) -> Any:
        """For each session and round, the seconds of one run. Sessions take turns, so that a slow
        spell of the machine slows all alike."""
        runs: list[list[Callable[[], Any]]] = [[] for _ in sessions]
        start = time.perf_counter()
        for feeds in samples:
            for session, own in zip(sessions, runs):
                own.append(self.runtime.bind(self.sessions[session], self._unpack(feeds)))
                own[-1]()
            if time.perf_counter() - start > seconds / rounds:
                break
        if is_cold:
            return [[self._time_cold(own[0]) for _ in range(rounds)] for own in runs]
        first = [max(self._time(own), 1e-6) for own in runs]
        times: list[list[float]] = [[] for _ in sessions]
        end = time.perf_counter() + seconds
        while len(times[0]) < rounds or time.perf_counter() < end:
            for own, each, found in zip(runs, first, times):
                if each < LONG_RUN_SECONDS:
                    own[-1]()
                found.append(self._time(own * max(int(turn / each / len(own)), 1)))
        return times

    def _time(self, runs: list[Callable[[], Any]]) -> float:
        clock = time.process_time if self.counts_cpu_time else time.perf_counter
        start = clock()
        for run in runs:
            run()
        return (clock() - start) / len(runs)

    def _time_cold(self, run: Callable[[], Any]) -> float:
        if not self.ballast.size:
            self.ballast = np.ones(BALLAST_BYTES // 8, np.int64)
        # One element of each cache line.
        self.ballast[::8].sum()
        return self._time([run])

    def _unpack(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._unpack(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self._unpack(each) for each in value]
        return None if value is None else self.received[value]

    def _pack(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._pack(each) for each in value]
        if value is None:
            return None
        array = np.asarray(list(value.values()) if isinstance(value, dict) else value)
        file = io.BytesIO()
        np.save(file, array.astype(str) if array.dtype == object else array)
        self.sent.append(file.getvalue())
        return len(self.sent) - 1


def serve(worker: Worker) -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    while line := source.readline():
        request = json.loads(line)
        worker.received = [np.load(io.BytesIO(source.read(size))) for size in request["sizes"]]
        worker.sent = []
        try:
            answer = {"result": getattr(worker, request["method"])(*request["arguments"])}
        except Exception as error:
            answer = {"error": str(error) or repr(error)}
        sys.stdout.flush()
        sizes = [len(each) for each in worker.sent]
        sink.writelines(
            [MARK, json.dumps({**answer, "sizes": sizes}).encode(), b"\n", *worker.sent]
        )
        sink.flush()


def main() -> None:
    worker = Worker(sys.argv[1], int(sys.argv[2]))
    for name in ("SIGTERM", "SIGHUP"):
        signal.signal(getattr(signal, name, signal.SIGTERM), lambda *_: sys.exit(1))
    # Both processes remove this folder, so it goes whichever of them is killed.
    with tempfile.TemporaryDirectory(prefix="onnxquant-") as folder:
        os.chdir(folder)
        try:
            serve(worker)
        finally:
            # Windows does not remove a working folder.
            os.chdir(os.pardir)


if __name__ == "__main__":
    main()
