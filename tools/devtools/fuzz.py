"""Builds the libFuzzer targets with Clang and runs them."""

from __future__ import annotations

from collections.abc import Sequence

from .build import JOBS
from .environment import PREFIX, PYTHON, clang_flags, install_requirements, run
from .platforms import ROOT

_SOURCES = ROOT / "tests" / "fuzz"
_FOLDER = ROOT / "build-fuzz"
TARGETS = sorted(source.stem for source in _SOURCES.glob("*.cpp"))

# The prebuilt protobuf does not annotate its containers.
_SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_container_overflow=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def fuzz(targets: Sequence[str], seconds: int) -> None:
    """Runs each target, or all, for that long. Stops at the first find, kept in build-fuzz/."""
    install_requirements()
    targets = targets or TARGETS
    _configure()
    run(
        "cmake", "--build", _FOLDER, "--parallel", JOBS, "--target", *map("fuzz_{}".format, targets)
    )
    for target in targets:
        corpus = _FOLDER / "corpus" / target
        if not corpus.exists():
            run(PYTHON, _SOURCES / "make_seeds.py", target, corpus)
        run(
            _FOLDER / "tests" / "fuzz" / f"fuzz_{target}",
            *(
                f"-max_total_time={seconds}",
                "-timeout=30",
                "-verbosity=0",
                "-print_funcs=0",
                "-print_final_stats=1",
            ),
            f"-artifact_prefix={_FOLDER / target}-",
            corpus,
            extra=_SANITIZER_OPTIONS,
        )


def _configure() -> None:
    if (_FOLDER / "build.ninja").exists():
        return
    flags = " ".join(clang_flags())
    instrument = "-fsanitize=fuzzer-no-link -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"
    run(
        *("cmake", "-S", ROOT, "-B", _FOLDER, "-G", "Ninja", "--log-level=WARNING"),
        f"-DCMAKE_PREFIX_PATH={PREFIX}",
        f"-DCMAKE_CXX_COMPILER={PREFIX / 'bin' / 'clang++-22'}",
        f"-DCMAKE_C_COMPILER={PREFIX / 'bin' / 'clang-22'}",
        f"-DCMAKE_LINKER={PREFIX / 'bin' / 'ld'}",
        f"-DCMAKE_CXX_FLAGS={flags} {instrument}",
        f"-DCMAKE_C_FLAGS={flags}",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
        "-DONNXQUANT_SANITIZE=address",
        "-DONNXQUANT_FUZZ=ON",
    )
