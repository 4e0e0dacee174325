"""A statistics file that was written once, and that every later release must read.

It holds shards 1 and 3 of 3 of SAMPLES, for the model beside it: y = Relu(x @ w) @ v.
"""

import io
import struct

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness import ROOT, onnxquant, save_samples

FOLDER = ROOT / "tests" / "data" / "statistics"
MODEL, STORED = FOLDER / "model.onnx", FOLDER / "version-1.stats"
SAMPLES = [{"x": np.arange(8, dtype=np.float32).reshape(2, 4) * (i + 1) - 3} for i in range(3)]


class Reader:
    """Follows docs/statistics.md."""

    def __init__(self, path):
        self.file = io.BytesIO(path.read_bytes())

    def fixed(self, layout):
        return struct.unpack("<" + layout, self.file.read(struct.calcsize("<" + layout)))

    def number(self):
        [byte] = self.file.read(1)
        return byte if byte < 128 else byte - 128 + 128 * self.number()

    def many(self, read):
        return [read() for _ in range(self.number())]

    def text(self):
        return self.file.read(self.number()).decode()

    def octave(self):
        return self.number(), [self.number() for _ in range(128)]

    def channel(self):
        extremes = self.fixed("4f")
        sums = [int.from_bytes(self.file.read(16), "little", signed=True) for _ in range(2)]
        return [*extremes, *(total / 2**56 for total in sums)]

    def tensor(self):
        name = self.text()
        record = {"counts": [self.number() for _ in range(6)], "range": self.fixed("2f")}
        record["bins"] = {
            octave * 128 + index: count
            for octave, counts in self.many(self.octave)
            for index, count in enumerate(counts)
            if count
        }
        if self.number() == 1:
            record["layout"] = (*self.fixed("b"), self.number())
            record["channels"] = self.many(self.channel)
        return name, record


def test_the_documented_format_reads_the_stored_file():
    reader = Reader(STORED)
    assert reader.fixed("8sI") == (b"OQSTATS\n", 1)
    assert reader.text()
    reader.fixed("Q")
    assert (reader.number(), reader.many(reader.number), reader.number()) == (3, [1, 3], 2)
    record = dict(reader.many(reader.tensor))["x"]
    assert len(reader.file.read()) == 8

    x = np.stack([SAMPLES[0]["x"], SAMPLES[2]["x"]])
    assert record["counts"] == [2, 0, 0, 16, 2, 0]
    assert record["range"] == (x.min(), x.max())
    assert record["bins"] == dict(zip(*np.unique(x[x != 0].view("u4") >> 16, return_counts=True)))
    assert record["layout"] == (-1, 4)
    lows, highs = np.sort(x.min(1), 0), np.sort(x.max(1), 0)
    expected = [lows[0], highs[1], lows[1], highs[0], x.sum((0, 1)), (x**2).sum((0, 1))]
    np.testing.assert_array_equal(record["channels"], np.transpose(expected))


def test_the_stored_file_quantizes_its_model(tmp_path):
    onnxquant("static", "--method", "minmax", "--stats", STORED, MODEL, tmp_path / "out.onnx")
    graph = onnx.load(tmp_path / "out.onnx").graph
    [scale] = [n.input[1] for n in graph.node if n.op_type == "QuantizeLinear" and "x" in n.input]
    [step] = [numpy_helper.to_array(t).item() for t in graph.initializer if t.name == scale]
    assert step == pytest.approx(21 / 255, rel=0.02)


def test_the_stored_file_merges_with_a_new_shard(tmp_path):
    data = save_samples(SAMPLES, tmp_path)
    onnxquant("calibrate", "--calib", data, "--shard", "2/3", MODEL, tmp_path / "new.stats")
    done = onnxquant("merge", STORED, tmp_path / "new.stats", "--output", tmp_path / "all.stats")
    assert "over 3 samples" in done.stdout
