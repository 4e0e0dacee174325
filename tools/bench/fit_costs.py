"""Times layer shapes in the runtimes and fits the cost tables of src/quant/targets/*/costs.h.

Run `python -m bench.fit_costs` in tools/, on an x86-64 machine with AVX-512 VNNI. It measures
twice, once with those instructions hidden (see hide_avx512.c), and takes about two minutes. Each
time is the least that the runtime's own profiler gives for a kernel on one thread.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from bench.cost_probes import OPERATORS, Probe, all_probes, with_spill

HERE = Path(__file__).resolve().parent
TARGETS = HERE.parents[1] / "src" / "quant" / "targets"
RUNS = 5
# A shared machine has slow spells, so every probe is timed again later.
PASSES = 3
# What a profiler itself adds to each kernel.
PROFILER_NS = 1000
# The kernels at the border of an integer region, and whether they count as integer ones.
BORDERS = {
    "QuantizeLinear": ("Convert", True),
    "DequantizeLinear": ("Convert", False),
    "Transpose": ("Reorder", True),
    "ReorderInput": ("Reorder", False),
    "ReorderOutput": ("Reorder", False),
}

# A kernel's type, its nanoseconds, and how many elements it writes.
Timing = tuple[str, float, int]


def time_onnxruntime(probe: Probe, data: Any) -> list[Timing]:
    import onnxruntime as ort

    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_profiling = True
        options.profile_file_prefix = f"{folder}/profile"
        session = ort.InferenceSession(probe.model.SerializeToString(), options)
        for _ in range(RUNS):
            session.run(None, {"x": data})
        events = json.loads(Path(session.end_profiling()).read_text())
    timings: dict[str, Timing] = {}
    for event in sorted((e for e in events if e["cat"] == "Node"), key=lambda e: -e["dur"]):
        (shape,) = event["args"]["output_type_shape"][0].values()
        timings[event["name"]] = (event["args"]["op_name"], event["dur"] * 1e3, int(np.prod(shape)))
    return [timings[name] for name in sorted(timings)]


def time_openvino(probe: Probe, data: Any) -> list[Timing]:
    # Its converter would report usage on import; the runtime needs neither.
    sys.modules["openvino_telemetry"] = sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino as ov

    core = ov.Core()
    settings = {"PERF_COUNT": True, "INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    model = core.read_model(probe.model.SerializeToString())
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    runs: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(RUNS):
        request.infer([data])
        for kernel in request.profiling_info:
            runs[kernel.node_name, kernel.node_type].append(kernel.real_time.total_seconds() * 1e9)
    # The profiler gives the mean of all runs so far, from which the cold first one is taken out.
    counts = np.arange(3, RUNS + 1)
    return [
        (kind, float(np.min((counts * means[2:] - means[0]) / (counts - 1))) + PROFILER_NS, 0)
        for (_, kind), means in runs.items()
        if kind in ("Convolution", "GroupConvolution", "FullyConnected", "MatMul")
    ]


def measure_once(runtime: str) -> list[Any]:
    """Rows of kernel, whether it is integer, its work and its nanoseconds."""
    rows: list[Any] = []
    for probe in all_probes():
        if runtime == "OpenVino" and not probe.is_layer:
            continue
        data = np.random.default_rng(0).normal(size=probe.shape).astype(np.float32)
        own = 0.0
        timer = time_openvino if runtime == "OpenVino" else time_onnxruntime
        for kind, spent, elements in timer(probe, data):
            spent = max(spent - PROFILER_NS, 300)
            if kind in BORDERS:
                rows.append((*BORDERS[kind], (1, 0, 0, elements, 0, 0, 0), spent))
            elif probe.is_layer or "Conv" not in kind:
                own += spent
        # Nothing is left of an operator that the runtime fuses into a convolution.
        if own:
            work = with_spill(probe.work, probe.integer) if probe.is_layer else (*probe.work, 0)
            rows.append((probe.kernel, probe.integer, work, own))
    return rows


def measure(runtime: str) -> list[Any]:
    passes = [measure_once(runtime) for _ in range(PASSES)]
    return [min(rows, key=lambda row: row[-1]) for rows in zip(*passes)]


def fit(work: Any, times: Any) -> tuple[Any, float]:
    """The rates, none negative, with the least squared relative error; and the median error."""
    relative = work / times[:, None]
    best, least = np.zeros(work.shape[1]), np.inf
    for chosen in itertools.product((False, True), repeat=work.shape[1]):
        rates = np.zeros(work.shape[1])
        rates[list(chosen)] = np.linalg.lstsq(relative[:, chosen], np.ones(len(times)), None)[0]
        error = np.sum((relative @ rates - 1) ** 2)
        if rates.min() >= 0 and error < least:
            best, least = rates, error
    return best, float(np.median(np.abs(relative @ best - 1)))


def table(name: str, rows: list[Any]) -> str:
    groups = defaultdict(list)
    for kernel, integer, work, spent in rows:
        groups[kernel, integer].append((*work, spent))
    lines = [f"inline constexpr KernelCost k{name}[] = {{"]
    for (kernel, integer), group in sorted(groups.items()):
        rates, error = fit(np.array(group)[:, :-1], np.array(group)[:, -1])
        numbers = ", ".join(f"{rate:.3g}" if rate > 1e-6 else "0" for rate in rates)
        entry = f"{{Kernel::k{kernel}, {str(integer).lower()}, {{{numbers}}}}},"
        lines.append(f"    {entry}  // {error:.0%}")
    return "\n".join([*lines, "};\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", metavar="RUNTIME", help="print one run's timings as JSON")
    runtime = parser.parse_args().measure
    if runtime:
        print(json.dumps(measure(runtime)))
        return
    tables = defaultdict(list)
    operators: dict[str, list[Any]] = {}
    with tempfile.TemporaryDirectory() as folder:
        shim = f"{folder}/hide_avx512.so"
        subprocess.run(["cc", "-shared", "-fPIC", HERE / "hide_avx512.c", "-o", shim], check=True)
        for runtime, cpu in itertools.product(("OnnxRuntime", "OpenVino"), ("Avx2", "Vnni")):
            command = [sys.executable, "-m", "bench.fit_costs", "--measure", runtime]
            environment = {**os.environ, "LD_PRELOAD": shim} if cpu == "Avx2" else None
            rows = json.loads(subprocess.check_output(command, cwd=HERE.parent, env=environment))
            # OpenVINO fuses conversions into its layers. Its other operators are never integer, so
            # their times only dilute the predicted gain, and ONNX Runtime's stand in for them.
            shared = operators.setdefault(cpu, [r for r in rows if r[0] in OPERATORS and not r[1]])
            rows += shared if runtime == "OpenVino" else []
            tables[runtime].append(table(runtime + cpu, rows))
    for runtime, both in tables.items():
        (TARGETS / runtime.lower() / "costs.h").write_text(
            "// Written by tools/bench/fit_costs.py. Each comment is that row's median error.\n"
            '#pragma once\n\n#include "onnxquant/quant/plan/kernel_costs.h"\n\n'
            "namespace onnxquant {\n\n// clang-format off\n"
            + "\n".join(both)
            + "// clang-format on\n\n}  // namespace onnxquant\n"
        )


if __name__ == "__main__":
    main()
