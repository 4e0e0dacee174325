import random
import runpy

import numpy as np
import onnx

from harness import ROOT, onnxquant, ort_session

DEMO = ROOT / "models" / "demo"
draw_picture = runpy.run_path(str(DEMO / "shapes.py"))["draw_picture"]


def test_the_quantized_demo_finds_the_shapes_in_new_pictures(tmp_path):
    onnxquant(
        "static",
        "--normalize=0-1",
        "--calib",
        DEMO / "calib",
        DEMO / "model.onnx",
        tmp_path / "int8.onnx",
    )
    session = ort_session(tmp_path / "int8.onnx", optimized_path=tmp_path / "fused.onnx")
    fused = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert fused.count("QLinearConv") >= 5

    rng = random.Random(1)
    drawn = found = reported = 0
    for _ in range(40):
        picture, shapes = draw_picture(rng, 192)
        image = np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 255
        boxes, labels = session.run(["boxes", "labels"], {"image": image})
        drawn += len(shapes)
        reported += len(labels)
        for label, *box in shapes:
            found += np.any((labels == label) & (np.abs(boxes - box).max(axis=1) <= 4))
    assert found >= 0.95 * drawn
    assert found >= 0.95 * reported
