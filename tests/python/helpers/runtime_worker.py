"""Runs models in one runtime, a request a line. It must work with NumPy 1 and without onnx."""

import functools
import json
import signal
import sys

import numpy as np

MOST_SECONDS = 300


def load_in_onnxruntime(release, path):
    import onnxruntime as ort

    assert release in ("newest", "plain", ort.__version__)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if release == "plain":
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def load_in_openvino(path):
    # Its model converter reports usage when imported; the runtime needs neither.
    sys.modules["openvino_telemetry"] = sys.modules["openvino.tools.ovc"] = None
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.compile_model(path, "CPU", settings)
    return lambda feeds: compiled(feeds).to_tuple()


def as_array(output):
    """A sequence counts as all its elements in a row."""
    return np.concatenate([[], *map(np.ravel, output)]) if isinstance(output, list) else output


def main(runtime):
    load = (
        load_in_openvino
        if runtime == "openvino"
        else functools.partial(load_in_onnxruntime, runtime)
    )
    for line in sys.stdin:
        model, samples, answer = json.loads(line)
        signal.alarm(MOST_SECONDS)
        try:
            run = load(model)
            outputs = [each for file in samples for each in run(dict(np.load(file)))]
            np.savez(answer, *map(as_array, outputs))
            error = None
        except Exception as failure:
            error = " ".join(str(failure).split())[-300:] or repr(failure)
        signal.alarm(0)
        print(json.dumps(error), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
