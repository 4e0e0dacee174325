"""The tarball, the wheel and `cmake --install`."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from devtools.environment import PREFIX
from devtools.package import RELEASE, VERSION, write_tarball, write_wheel
from harness import BINARY, ROOT, ort_session

pytestmark = pytest.mark.skipif(
    BINARY.parent != ROOT / "build" or not PREFIX.exists(), reason="not the build of tools/dev"
)

DEMO = ROOT / "models" / "demo"


def run_bare(*command, folder, **variables):
    """Outside the checkout, with nothing of the toolchain in the environment."""
    environment = {"PATH": "/usr/bin:/bin", **variables}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def assert_self_contained(binary, home):
    # Even a search path that leads into the toolchain must not be followed.
    listing = run_bare("ldd", binary, folder=home, LD_LIBRARY_PATH=str(PREFIX / "lib"))
    libraries = dict(re.findall(r"(\S+) => (\S+)", listing))
    assert any(name.startswith("libonnx") for name in libraries)
    for name, path in libraries.items():
        is_glibc = re.match(r"lib(c|m|dl|rt|pthread)\.so", name)
        assert is_glibc or Path(path).resolve().is_relative_to(home), listing


def test_the_tarball_runs_from_anywhere(tmp_path):
    with tarfile.open(write_tarball(BINARY, tmp_path)) as archive:
        archive.extractall(tmp_path, filter="data")
    home = (tmp_path / RELEASE).rename(tmp_path / "moved here")
    (tmp_path / "link").symlink_to(home / "bin" / "onnxquant")
    files = ["models/demo/calib", "models/demo/model.onnx", "out.onnx"]
    run_bare(tmp_path / "link", "static", "--normalize=0-1", "--calib", *files, folder=home)
    assert ort_session(home / "out.onnx").get_outputs()
    home = home.rename(tmp_path / "moved")
    assert_self_contained(home / "bin" / "onnxquant", home)

    licensed = {file.parent.name for file in home.glob("licenses/*/*") if file.stat().st_size}
    assert licensed >= {"onnxquant", "libonnx", "libprotobuf", "libabseil", "libstdcxx", "eigen"}
    assert licensed >= {"libpng", "libjpeg-turbo", "cli11", "spdlog", "fmt", "xxhash"}
    assert licensed >= {"libtiff", "libwebp-base", "lerc", "libdeflate", "liblzma", "zstd"}
    assert licensed >= {"libzip", "bzip2", "openssl"}
    assert "Version 3, 29 June 2007" in (home / "licenses" / "GPL-3.0.txt").read_text()


def test_the_wheel_gives_the_command_and_the_package(tmp_path):
    wheel = write_wheel(tmp_path)
    assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= 28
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
    assert_self_contained(package / "_bundle" / "bin" / "onnxquant", package)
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
