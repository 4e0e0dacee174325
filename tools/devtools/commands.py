"""The command line of tools/dev."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from .build import build, everyday_preset
from .environment import IS_LINUX, PYTHON, find_zig, install_requirements, run
from .fuzz import TARGETS, fuzz
from .lint import format_sources, lint
from .package import stage, write_archive, write_wheel
from .platforms import PLATFORMS, ROOT, host
from .testing import sweep, test_everything, test_platform

_BENCHMARKS = [
    "all",
    "accuracy",
    "costs",
    "depth",
    "families",
    "language",
    "npu",
    "placement",
    "platforms",
    "speed",
    "vision",
]


def _require_linux(what: str) -> None:
    if not IS_LINUX:
        sys.exit(f"tools/dev: {what} needs Linux")


def _preset(args: argparse.Namespace) -> str:
    if args.sanitize:
        _require_linux("--sanitize")
    return str(args.sanitize or args.platform or everyday_preset())


def _build(args: argparse.Namespace) -> None:
    build(args.targets or ["onnxquant"], _preset(args))


def _test(args: argparse.Namespace) -> None:
    if (preset := _preset(args)) in PLATFORMS:
        test_platform(PLATFORMS[preset])
    else:
        test_everything(preset)


def _sweep(args: argparse.Namespace) -> None:
    _require_linux("sweep")
    sweep(args.networks)


def _demo(_: argparse.Namespace) -> None:
    binary = build(["onnxquant"])
    folder = binary.parent.relative_to(ROOT)
    demo, report = Path("models") / "demo", folder / "demo.html"
    command: list[str | Path] = ["static", "--calib", demo / "calib"]
    command += ["--normalize", "0-1"]
    command += ["--report", report, demo / "model.onnx", folder / "demo.int8.onnx"]
    print("\n$", binary.relative_to(ROOT), *command, flush=True)
    run(binary, *command)
    print(f"\nOpen {report} for the evidence.")


def _bench(args: argparse.Namespace) -> None:
    _require_linux("bench")
    install_requirements()
    install_requirements(ROOT / "tools" / "bench" / "requirements.txt")
    build(["onnxquant"])
    run(PYTHON, "-m", f"bench.{args.name}", *args.rest, extra={"PYTHONPATH": str(ROOT / "tools")})


def _fuzz(args: argparse.Namespace) -> None:
    _require_linux("fuzz")
    fuzz(args.target, args.seconds)


def _package(args: argparse.Namespace) -> None:
    platform = PLATFORMS[args.platform] if args.platform else host()
    staged = stage(build(["onnxquant"], platform.name), platform, find_zig())
    print(write_archive(staged, platform, ROOT / "dist"))
    print(write_wheel(staged, platform, ROOT / "dist"))


def _lint(args: argparse.Namespace) -> None:
    _require_linux("lint")
    install_requirements()
    lint(args.files)


def _format(args: argparse.Namespace) -> None:
    _require_linux("format")
    install_requirements()
    format_sources(args.files)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/dev", description="Each command sets up first.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, summary in (
        ("demo", _demo, "build, and quantize the demo model"),
        ("build", _build, "build the binary at build/onnxquant"),
        ("test", _test, "build and run every test"),
        ("sweep", _sweep, "load many more results in many more releases of ONNX Runtime"),
        ("lint", _lint, "run clang-format, clang-tidy, ruff, mypy and actionlint"),
        ("format", _format, "reformat the sources"),
        ("fuzz", _fuzz, "build the libFuzzer targets and run them"),
        ("package", _package, "write an archive and a wheel into dist/"),
        ("bench", _bench, "measure beside the peers; needs ../shared"),
    ):
        commands.add_parser(name, help=summary).set_defaults(action=action)
    commands.choices["build"].add_argument("targets", nargs="*", help="other CMake targets")
    for name in ("build", "test"):
        either = commands.choices[name].add_mutually_exclusive_group()
        either.add_argument(
            "--sanitize", choices=["address", "thread"], help="address includes undefined behaviour"
        )
        either.add_argument("--platform", choices=PLATFORMS, help="that platform's release build")
    commands.choices["package"].add_argument("--platform", choices=PLATFORMS, help="default: this")
    for name in ("lint", "format"):
        commands.choices[name].add_argument("files", nargs="*", help="default: all")
    commands.choices["sweep"].add_argument("--networks", type=int, default=1000, help="random ones")
    commands.choices["fuzz"].add_argument("--target", action="append", choices=TARGETS)
    commands.choices["fuzz"].add_argument("--seconds", type=int, default=600, help="for each")
    commands.choices["bench"].add_argument("name", choices=_BENCHMARKS)
    commands.choices["bench"].add_argument("rest", nargs=argparse.REMAINDER)
    return parser


def main() -> int:
    args = _parser().parse_args()
    try:
        args.action(args)
    except subprocess.CalledProcessError as error:
        print(f"tools/dev: {error.cmd[0]} exited with {error.returncode}", file=sys.stderr)
        return 1
    return 0
