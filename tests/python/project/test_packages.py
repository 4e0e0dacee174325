"""The archives, the wheel and `cmake --install`, around the everyday binary.

tests/python/platforms checks that a release's own binary needs nothing else.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from devtools.environment import PREFIX
from devtools.package import RELEASE, VERSION, write_archive, write_wheel
from devtools.platforms import PLATFORMS, host
from harness import BINARY, ROOT, ort_session

pytestmark = pytest.mark.skipif(
    BINARY.parent != ROOT / "build" or not PREFIX.exists(), reason="not the build of tools/dev"
)

DEMO = ROOT / "models" / "demo"


@pytest.fixture
def staged(tmp_path):
    (tmp_path / "staged" / "licenses").mkdir(parents=True)
    (tmp_path / "staged" / "licenses" / "NOTICE").write_text("notice")
    (tmp_path / "staged" / "bin").mkdir()
    shutil.copy(BINARY, tmp_path / "staged" / "bin")
    return tmp_path / "staged"


def run_bare(*command, folder, **variables):
    """Outside the checkout, with nothing of the toolchain in the environment."""
    environment = {"PATH": "/usr/bin:/bin", **variables}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def test_the_archive_holds_the_binary_the_manual_and_the_demo(staged, tmp_path):
    archive = write_archive(staged, host(), tmp_path)
    assert archive.name == f"{RELEASE}-{host().name}.tar.gz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    home = (tmp_path / RELEASE).rename(tmp_path / "moved here")
    files = ["models/demo/calib", "models/demo/model.onnx", "out.onnx"]
    run_bare("bin/onnxquant", "static", "--normalize=0-1", "--calib", *files, folder=home)
    assert ort_session(home / "out.onnx").get_outputs()
    assert (home / "licenses" / "NOTICE").exists() and (home / "docs" / "install.md").exists()


def test_windows_gets_a_zip_file(staged, tmp_path):
    archive = write_archive(staged, PLATFORMS["windows-x86_64"], tmp_path)
    assert archive.name == f"{RELEASE}-windows-x86_64.zip"
    shutil.unpack_archive(archive, tmp_path)
    assert (tmp_path / RELEASE / "bin" / "onnxquant").read_bytes() == BINARY.read_bytes()


def test_the_wheel_gives_the_command_and_the_package(staged, tmp_path):
    wheel = write_wheel(staged, host(), tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    python = tmp_path / "venv" / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-index", "--no-deps", wheel], check=True)

    command = python.with_name("onnxquant")
    assert VERSION in run_bare(command, "--version", folder=tmp_path)
    files = [DEMO / "calib", DEMO / "model.onnx", "static.onnx"]
    run_bare(
        command, "static", "--effort", "fast", "--normalize=0-1", "--calib", *files, folder=tmp_path
    )
    script = "import sys, onnxquant; onnxquant.quant_pre_process(sys.argv[1], 'pre.onnx')"
    run_bare(python, "-c", script, DEMO / "model.onnx", folder=tmp_path)
    assert all(ort_session(tmp_path / name).get_outputs() for name in ["static.onnx", "pre.onnx"])

    (package,) = tmp_path.glob("venv/lib/*/site-packages/onnxquant")
    assert (package / "py.typed").exists()
    assert (package.parent / f"{RELEASE}.dist-info" / "licenses" / "NOTICE").exists()


def test_cmake_installs_a_binary_that_runs(tmp_path):
    install = [PREFIX / "bin" / "cmake", "--install", BINARY.parent, "--prefix", tmp_path]
    subprocess.run(install, check=True)
    assert VERSION in run_bare(tmp_path / "bin" / "onnxquant", "--version", folder=tmp_path)


def test_the_build_takes_no_tool_from_the_system(tmp_path):
    configure = [PREFIX / "bin" / "cmake", "-S", ROOT, "-B", tmp_path, "--preset", "release"]
    run_bare(*configure, folder=tmp_path, ONNXQUANT_ENV=str(PREFIX))
    cache = (tmp_path / "CMakeCache.txt").read_text()
    tools = dict(re.findall(r"^CMAKE_(\w+):FILEPATH=(.*)", cache, re.MULTILINE))
    for name in ["AR", "RANLIB", "LINKER", "OBJCOPY", "CXX_COMPILER_AR", "MAKE_PROGRAM"]:
        assert Path(tools[name]).is_relative_to(PREFIX), name
