"""Runs the tests: all of them on the everyday build, and those of a platform on its own build."""

from __future__ import annotations

from pathlib import Path

from .build import JOBS, build
from .emulators import arm_python, can_run, launcher, write_script
from .environment import PYTHON, install_requirements, pins_of, run
from .old_runtimes import SWEPT, TESTED, install_old_runtimes
from .platforms import ROOT, Platform

_ON_EVERY_PLATFORM = ["platforms", "pipeline/test_cases.py", "pipeline/test_demo.py"]


def test_everything(preset: str) -> None:
    install_requirements()
    install_old_runtimes(TESTED)
    binary = build(["all"], preset)
    _ctest(binary.parent)
    leaks = f"suppressions='{ROOT / 'tests' / 'known_leaks.txt'}':print_suppressions=0"
    settings = {"ONNXQUANT_BINARY": str(binary), "LSAN_OPTIONS": leaks}
    _pytest("--dist=loadfile", "--ignore=tests/python/platforms", **settings)


def sweep(networks: int) -> None:
    install_requirements()
    install_old_runtimes(SWEPT)
    settings = {"ONNXQUANT_BINARY": str(build(["onnxquant"])), "ONNXQUANT_SWEEP": str(networks)}
    _pytest("tests/python/quant/test_runtime_matrix.py", **settings)


def test_platform(platform: Platform) -> None:
    binary = build(["all"], platform.name)
    settings = {"ONNXQUANT_PLATFORM": platform.name}
    if not can_run(platform):
        print(f"{platform.name} cannot be run here, so only its file is checked.", flush=True)
        _pytest("tests/python/platforms/test_format.py", **settings)
        return
    # The results are compared with those of the everyday build, where there is one.
    settings["ONNXQUANT_REFERENCE"] = str(build(["onnxquant"]))
    if emulator := launcher(platform):
        run("cmake", f"-DCMAKE_CROSSCOMPILING_EMULATOR={';'.join(emulator)}", binary.parent)
        binary = write_script(binary.with_name("emulated"), [*emulator, binary])
    if emulator and platform.name == "linux-aarch64":
        runtime = pins_of("numpy", "onnxruntime")
        settings["ONNXQUANT_PLATFORM_PYTHON"] = str(arm_python(runtime))
    _ctest(binary.parent)
    tests = [f"tests/python/{name}" for name in _ON_EVERY_PLATFORM]
    _pytest(*tests, ONNXQUANT_BINARY=str(binary), **settings)


def _ctest(folder: Path) -> None:
    flags = ["--output-on-failure", "--progress", "--timeout", "300"]
    run("ctest", "--test-dir", folder, "--parallel", JOBS, *flags)


def _pytest(*arguments: str, **settings: str) -> None:
    run(PYTHON, "-m", "pytest", "--numprocesses", JOBS, *arguments, extra=settings)
