"""Calibration on a Dask cluster."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._binary import run
from ._files import path_argument, scratch_folder


def calibrate_on_cluster(
    client: Any,
    model: str | Path,
    calib: str | Path,
    output: str | Path,
    *,
    shards: int | None = None,
    flags: Sequence[str] = (),
) -> None:
    """Runs `onnxquant calibrate` in shards, and merges them into `output` for `static --stats`.

    `client` is a distributed.Client. Workers need this package, and `model` and `calib` under the
    same paths. By default there is one shard for each worker thread. Dask runs a lost worker's
    shards again elsewhere.
    """
    count = max(sum(client.nthreads().values()), 1) if shards is None else shards
    if count < 1:
        raise ValueError(f"shards must be at least 1, not {shards}")
    common = ["--threads=1", *flags, f"--calib={path_argument(calib)}", str(path_argument(model))]
    commands = [(f"--shard={k + 1}/{count}", *common) for k in range(count)]
    futures = client.map(_calibrate_shard, commands, pure=False)
    try:
        with scratch_folder() as scratch:
            parts = [scratch / f"{k + 1}.stats" for k in range(count)]
            for part, future in zip(parts, futures):
                part.write_bytes(future.result())
            run("merge", *parts, f"--output={path_argument(output)}")
    finally:
        client.cancel(futures)


def _calibrate_shard(arguments: Sequence[str]) -> bytes:
    with scratch_folder() as scratch:
        run("calibrate", *arguments, scratch / "shard.stats")
        return (scratch / "shard.stats").read_bytes()
