"""Equalization and SmoothQuant change nothing that a network computes, whatever its shape."""

import json

import numpy as np
import pytest

from harness import make_model, onnxquant, run_ort, save_model, save_samples, sqnr_db
from random_networks import Network

TO_LAST, TO_FIRST = "Transpose<perm = [0, 2, 3, 1]>", "Transpose<perm = [0, 3, 1, 2]>"


class Rescalable(Network):
    """With the layers that mix channels, through which no factor may pass."""

    def weights(self, *shape, axis=0):
        gains = self.random.permutation(np.geomspace(0.15, 1.5, shape[axis]))
        normal = self.random.normal(size=shape) / np.sqrt(np.prod(shape) / shape[axis])
        return np.moveaxis(np.moveaxis(normal, axis, -1) * gains, -1, axis)

    def normalize(self, x):
        x = x if self.shapes[x][0] > 3 else self.conv(x, 8)
        channels = self.shapes[x][0]
        gain = self.random.uniform(0.5, 2, channels)
        if self.pick(True, False):
            y = self.op("InstanceNormalization<epsilon = 0.1>", x, gain, gain / 9)
            return self.op("Identity", y, shape=self.shapes[x])
        y = self.op("LayerNormalization<epsilon = 0.1>", self.op(TO_LAST, x), gain)
        y = self.pick(y, self.linear(y, channels, channels))
        return self.op(TO_FIRST, y, shape=self.shapes[x])

    def across_channels(self, x):
        kind = self.pick("ReduceMax", "ReduceMax", "ReduceMean")
        return self.op(f"{kind}<axes = [1]>", x, shape=(1, self.shapes[x][1]))

    def swap_axes(self, x):
        channels, side = self.shapes[x]
        y = self.op("Tanh", self.op("Transpose<perm = [0, 2, 1, 3]>", x))
        return self.op("Transpose<perm = [0, 2, 1, 3]>", y, shape=(channels, side))

    def to_space(self, x):
        side = self.shapes[x][1]
        return self.op("DepthToSpace<blocksize = 2>", self.conv(x, 8), shape=(2, 2 * side))


def rescalable_network(seed):
    net = Rescalable(seed)
    mixing = [net.normalize, net.across_channels, net.swap_axes, net.to_space, net.mixer]
    carrying = [net.block, net.residual, net.rearrange, net.concat, net.conv]
    x = "x"
    for _ in range(2):
        x = net.pick(*mixing)(net.pick(*carrying)(net.conv(x, 8)))
    y, channels = net.conv(x, 4), net.shapes["x"][0]
    signature = f"g (float[{net.batch},{channels},8,8] x) => (float[?,?,?,?] {y})"
    model = make_model(f"{signature} {{ {' '.join(net.lines)} }}", **net.constants)
    inputs = net.random.normal(size=(12, 1, channels, 8, 8)).astype(np.float32)
    return model, [{"x": x} for x in inputs], y


@pytest.mark.parametrize("seed", range(60))
def test_factors_pass_only_through_what_carries_them(tmp_path, seed):
    model, samples, output = rescalable_network(seed)
    path, stats, out = save_model(model, tmp_path), tmp_path / "stats", tmp_path / "out.onnx"
    onnxquant("calibrate", "--calib", save_samples(samples, tmp_path), path, stats)
    # Integer moves take the factors furthest. Without samples, nothing catches a wrong rewrite.
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"nodes": [{"match": "*", "quantize": True}] * (seed % 2)}))
    onnxquant("static", "--stats", stats, "--config", config, path, out)
    assert sqnr_db(run_ort(model, samples), run_ort(out, samples), output) > 20


def test_an_equalization_that_changes_the_samples_is_dropped(tmp_path):
    """A Relu6 carries factors only for values as small as those that the statistics saw."""
    random = np.random.default_rng(0)
    gains = np.geomspace(0.01, 1, 16).reshape(16, 1, 1, 1)
    model = make_model(
        """g (float[1,8,12,12] x) => (float[1,16,12,12] y) {
            a = Conv(x, w)  m = Clip(a, zero, six)  y = Conv<group = 16>(m, v) }""",
        w=gains * random.normal(size=(16, 8, 1, 1)),
        v=1 / gains,
        zero=0.0,
        six=6.0,
    )
    inputs = random.uniform(-1, 1, (8, 1, 8, 12, 12)).astype(np.float32)
    path, stats = save_model(model, tmp_path), tmp_path / "stats"
    onnxquant(
        "calibrate", "--calib", save_samples([{"x": x} for x in inputs], tmp_path), path, stats
    )

    def summary(gain):
        calib = save_samples([{"x": gain * x} for x in inputs], tmp_path, f"times{gain}")
        flags = "--stats", stats, "--calib", calib, "--effort", "fast"
        return onnxquant("static", *flags, path, tmp_path / "out.onnx").stdout

    assert "equalization on" in summary(1)
    assert "equalization on" not in summary(5)
