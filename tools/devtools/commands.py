"""The command line of tools/dev."""

from __future__ import annotations

import argparse
import subprocess
import sys

from .build import JOBS, build
from .environment import PYTHON, ROOT, install_requirements, run
from .lint import format_sources, lint

_REQUIREMENTS = ROOT / "tools" / "requirements.txt"


def _build(args: argparse.Namespace) -> None:
    build(args.targets or ["onnxquant"], args.sanitize)


def _test(args: argparse.Namespace) -> None:
    install_requirements(_REQUIREMENTS)
    folder = build(["all"], args.sanitize)
    run("ctest", "--test-dir", folder, "--parallel", JOBS, "--output-on-failure", "--progress")
    run(PYTHON, "-m", "pytest", extra={"ONNXQUANT_BINARY": str(folder / "onnxquant")})


def _lint(args: argparse.Namespace) -> None:
    install_requirements(_REQUIREMENTS)
    lint(args.files)


def _format(args: argparse.Namespace) -> None:
    install_requirements(_REQUIREMENTS)
    format_sources(args.files)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/dev", description="Each command sets up first.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, summary in (
        ("build", _build, "build the binary at build/onnxquant"),
        ("test", _test, "build and run every test"),
        ("lint", _lint, "run clang-format, clang-tidy, ruff and mypy"),
        ("format", _format, "reformat the sources"),
    ):
        commands.add_parser(name, help=summary).set_defaults(action=action)
    commands.choices["build"].add_argument("targets", nargs="*", help="other CMake targets")
    for name in ("build", "test"):
        commands.choices[name].add_argument(
            "--sanitize", choices=["address", "thread"], help="address includes undefined behaviour"
        )
    for name in ("lint", "format"):
        commands.choices[name].add_argument("files", nargs="*", help="default: all")
    return parser


def main() -> int:
    args = _parser().parse_args()
    try:
        args.action(args)
    except subprocess.CalledProcessError as error:
        print(f"tools/dev: {error.cmd[0]} exited with {error.returncode}", file=sys.stderr)
        return 1
    return 0
