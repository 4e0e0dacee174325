"""Weights in files of their own, memory, and what an interrupted run leaves."""

import os
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from caps import IS_SANITIZED, capped
from harness import BINARY, make_model, onnxquant, save_model
from preprocessing import noise


def chain(size=64, layers=3, seed=0):
    body = " ".join(f"v{i + 1} = MatMul(v{i}, w{i})" for i in range(layers))
    weights = {f"w{i}": noise(size, size, seed=seed + i) for i in range(layers)}
    return make_model(
        f"g (float[1,{size}] v0) => (float[1,{size}] v{layers}) {{ {body} }}", **weights
    )


def save_external(model, folder, name="model.onnx", location="weights.bin"):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / name, save_as_external_data=True, location=location)
    return folder / name


def weights_of(model):
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    return {t.name: numpy_helper.to_array(t).tobytes() for t in model.graph.initializer}


def change_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        if entry.key == key:
            entry.value = value
    path.write_bytes(model.SerializeToString())


def names_in(folder):
    return sorted(file.name for file in folder.iterdir())


def test_external_data_goes_in_and_comes_out(tmp_path):
    source = save_external(chain(), tmp_path / "in")
    onnxquant("preprocess", source, tmp_path / "whole.onnx")
    for _ in range(2):
        onnxquant("preprocess", "--external-data", source, tmp_path / "split.onnx")
    assert names_in(tmp_path) == ["in", "split.onnx", "split.onnx.data", "whole.onnx"]
    for name in ("whole.onnx", "split.onnx"):
        onnx.checker.check_model(tmp_path / name, full_check=True)
        assert weights_of(tmp_path / name) == weights_of(chain())


@pytest.mark.parametrize("location", ["../other.bin", "sub/../../other.bin", "absolute", "link"])
def test_data_outside_the_folder_is_refused(tmp_path, location):
    source = save_external(chain(), tmp_path / "in")
    (tmp_path / "other.bin").write_bytes(bytes(1 << 16))
    (tmp_path / "in" / "link").symlink_to(tmp_path / "other.bin")
    change_entry(source, "location", location.replace("absolute", str(tmp_path / "other.bin")))
    assert "outside the model's folder" in onnxquant("preprocess", source, status=1).stderr


def test_a_hugging_face_cache_loads(tmp_path):
    snapshot = save_external(chain(), tmp_path / "snapshots" / "abc" / "onnx").parent
    (tmp_path / "blobs").mkdir()
    for blob, name in enumerate(names_in(snapshot)):
        (snapshot / name).rename(tmp_path / "blobs" / str(blob))
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    onnxquant("preprocess", snapshot / "model.onnx", tmp_path / "out.onnx")
    assert weights_of(tmp_path / "out.onnx") == weights_of(chain())


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("location", "gone.bin", "gone.bin"),
        ("offset", "49000", "truncated"),
        ("offset", str(2**64 - 1), "truncated"),
        ("offset", "-4", "offset '-4'"),
        ("length", "12", "but there are 12"),
    ],
)
def test_data_that_is_not_all_there_is_refused(tmp_path, key, value, words):
    source = save_external(chain(), tmp_path)
    change_entry(source, key, value)
    assert words in onnxquant("preprocess", source, status=1).stderr


def test_no_source_file_is_overwritten(tmp_path):
    source = save_external(chain(), tmp_path, location="out.onnx.data")
    (tmp_path / "link.onnx").symlink_to(source)
    for name in ("model.onnx", "link.onnx", "out.onnx.data", "out.onnx"):
        done = onnxquant("preprocess", "--external-data", source, tmp_path / name, status=1)
        assert "same file" in done.stderr
    assert weights_of(source) == weights_of(chain())


@pytest.fixture
def earlier_output(tmp_path):
    """A new source, and an output with other weights of other sizes that it is to replace."""
    (tmp_path / "out").mkdir()
    output = tmp_path / "out" / "model.onnx"
    onnxquant("preprocess", "--external-data", save_model(chain(32, seed=9), tmp_path), output)
    return save_model(chain(), tmp_path), output


@pytest.mark.parametrize("flags", [[], ["--external-data"]])
def test_a_full_disk_leaves_the_earlier_output(earlier_output, flags):
    source, output = earlier_output
    done = onnxquant("preprocess", *flags, source, output, status=1, **capped(file_bytes=20_000))
    assert "cannot write" in done.stderr
    assert names_in(output.parent) == ["model.onnx", "model.onnx.data"]
    assert weights_of(output) == weights_of(chain(32, seed=9))


KILLER = """
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
int renameat2(int here, const char* from, int there, const char* to, unsigned flags) {
  static int count;
  int result = syscall(SYS_renameat2, here, from, there, to, flags);
  if (result == 0 && ++count == atoi(getenv("KILL_AFTER_RENAME"))) raise(SIGKILL);
  return result;
}
int rename(const char* from, const char* to) { return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0); }
"""


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer must be the first library to load")
def test_a_kill_between_any_two_steps_leaves_a_whole_model(tmp_path, earlier_output):
    """Only a rename changes what the output's name means. Each run starts from the last's ruins."""
    source, output = earlier_output
    library = tmp_path / "killer.so"
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=KILLER, text=True, check=True)
    for step in (1, 2, 3, 4, 3, 2, 1, 99):
        before, new = weights_of(output), chain(32 + step, seed=step)
        assert save_model(new, tmp_path) == source
        env = {**os.environ, "LD_PRELOAD": str(library), "KILL_AFTER_RENAME": str(step)}
        status = 0 if step == 99 else -signal.SIGKILL
        onnxquant("preprocess", "--external-data", source, output, env=env, status=status)
        assert weights_of(output) == (before if step == 1 else weights_of(new))
    names = [name for name in names_in(output.parent) if not name.endswith(".partial")]
    assert names == ["model.onnx", "model.onnx.data"]


def peak_bytes(*args):
    """Through a small process: a child starts with the peak of the one that it forks from."""
    script = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    return 1024 * int(subprocess.check_output([sys.executable, "-c", script, BINARY, *args]))


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("save", [save_model, save_external])
def test_weights_are_never_held_twice(tmp_path, save):
    """Not even when each is misaligned in the file or is folded into another."""
    layers, size = 32, 1024
    body = " ".join(f"t{i} = Transpose(w{i}) v{i + 1} = MatMul(v{i}, t{i})" for i in range(layers))
    weights = {f"w{i}": np.full((size, size), i, np.float32) for i in range(layers)}
    model = make_model(f"g (float[1,?] v0) => (float[1,?] v{layers}) {{ {body} }}", **weights)
    (tmp_path / "small").mkdir()
    idle = peak_bytes("preprocess", save_model(chain(), tmp_path / "small"))
    assert peak_bytes("preprocess", save(model, tmp_path)) - idle < 1.4 * layers * size * size * 4
