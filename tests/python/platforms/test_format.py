"""The release is one file that needs only the system. This much can be checked on any machine."""

import re

import lief

from devtools.build import binary_of
from devtools.environment import find_zig
from devtools.package import stage
from harness import ROOT

WINDOWS_OWN = r"(kernel32|advapi32|shell32|ntdll|bcrypt|dbghelp|api-ms-win-[\w-]+)\.dll"


def test_it_is_for_its_machine_and_imports_only_the_system(platform):
    binary = lief.parse(binary_of(platform.name))
    machine = "X86_64" if platform.name.endswith("x86_64") else "ARM64"
    assert binary.abstract.header.architecture.name == machine
    libraries = [name.lower() for name in binary.abstract.libraries]
    if platform.is_windows:
        assert isinstance(binary, lief.PE.Binary)
        assert [name for name in libraries if not re.fullmatch(WINDOWS_OWN, name)] == []
    elif platform.name.startswith("macos"):
        assert libraries == ["/usr/lib/libsystem.b.dylib"]
        assert binary.has_code_signature
        assert "_".join(map(str, binary.build_version.minos[:2])) in platform.wheel_tag
    else:
        assert isinstance(binary, lief.ELF.Binary)
        assert not libraries and not binary.has_interpreter


def test_each_library_comes_with_its_licence(platform):
    staged = stage(binary_of(platform.name), platform, find_zig())
    sources = (ROOT / "cmake" / "libraries" / "Sources.cmake").read_text()
    linked = {"-".join(each) for each in re.findall(r"^source\((\S+) (\S+)", sources, re.M)}
    licensed = {file.parent.name for file in staged.glob("licenses/*/*") if file.stat().st_size}
    assert [name for name in linked - licensed if "googletest" not in name] == []
    assert licensed >= {"onnxquant", "libcxx"}
