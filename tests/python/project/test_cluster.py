"""Calibration on a real dask.distributed cluster of two worker processes, on loopback."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

from harness import BINARY, ROOT, onnxquant
from onnxquant import OnnxquantError, calibrate_on_cluster

MODEL = ROOT / "models" / "demo" / "model.onnx"
CALIB = ROOT / "models" / "demo" / "calib"
FLAGS = ["--normalize=0-1"]

# The worker that first takes shard 4 says who it is, and waits there to be stopped.
WRAPPER = """#!/bin/sh
if [ "$2" = --shard=4/6 ] && mkdir "{folder}/once" 2>/dev/null; then
  echo $PPID > "{folder}/pid" && mv "{folder}/pid" "{folder}/waiting"
  while kill -0 $PPID 2>/dev/null; do sleep 0.1; done
  exit 1
fi
exec "{binary}" "$@"
"""


@pytest.fixture
def client(tmp_path, monkeypatch):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text(WRAPPER.format(folder=tmp_path, binary=BINARY))
    wrapper.chmod(0o755)
    monkeypatch.setenv("ONNXQUANT_BINARY", str(wrapper))
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster) as client:
        yield client


def test_a_lost_worker_changes_nothing(client, tmp_path):
    stats = tmp_path / "model.stats"
    job = ThreadPoolExecutor(1).submit(
        calibrate_on_cluster, client, MODEL, CALIB, stats, shards=6, flags=FLAGS
    )
    while not (tmp_path / "waiting").exists():
        assert not job.done(), job.result()
        time.sleep(0.05)
    worker = int((tmp_path / "waiting").read_text())
    assert worker in client.run(os.getpid).values()
    os.kill(worker, signal.SIGKILL)
    job.result(timeout=300)

    onnxquant("static", "--effort", "fast", "--stats", stats, MODEL, tmp_path / "sharded.onnx")
    onnxquant(
        "static", "--effort", "fast", *FLAGS, "--calib", CALIB, MODEL, tmp_path / "whole.onnx"
    )
    assert (tmp_path / "sharded.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()

    with pytest.raises(OnnxquantError, match="absent"):
        calibrate_on_cluster(client, MODEL, tmp_path / "absent", stats)
