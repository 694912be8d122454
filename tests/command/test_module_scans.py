"""From 3.28 on, CMake scans each C++20 source for modules, and hands its compile a map of those that it uses."""

import os

import pytest

from pinguard.command.line import CommandLine
from pinguard.steps import listing

from support import write

# As CMake 4.5 writes them for gcc 14 and clang 19
GCC = "g++ -std=gnu++20 -MD -MF k.o.d -fmodules-ts -fmodule-mapper=k.o.modmap -MD -fdeps-format=p1689r5 -x c++"
CLANG = "clang++ -std=gnu++20 -MD -MF k.o.d @k.o.modmap"


@pytest.mark.parametrize(
    ("command", "module_map", "can_be_restamped"),
    [
        (GCC, "$root .\n", True),
        (GCC, "$root .\nm CMakeFiles/b.dir/m.gcm\n", False),
        (GCC.replace("k.o.modmap", "|server"), "$root .\n", False),
        (GCC.replace("-fmodule-mapper=k.o.modmap", ""), "$root .\n", False),
        (CLANG, "", True),
        (CLANG, '-fmodule-file="m=CMakeFiles/b.dir/m.pcm"\n', False),
        (CLANG, '-x c++-module\n-fmodule-output="CMakeFiles/b.dir/m.pcm"\n', False),
    ],
)
def test_a_compile_that_uses_no_module_is_an_ordinary_one(command, module_map, can_be_restamped):
    write("k.cpp", "")
    write("k.o.modmap", module_map)
    line = CommandLine([*command.split(), "-o", "k.o", "-c", "k.cpp"], os.getcwd())
    assert (line.is_host_only_compile, listing.lists_all(line)) == (can_be_restamped, can_be_restamped)


@pytest.mark.parametrize(
    ("command", "only_scans"),
    [
        ("g++ -E -x c++ k.cpp -MD -fmodules-ts -fdeps-file=k.o.ddi -fdeps-format=p1689r5 -o k.o.ddi.i", True),
        ("/opt/bin/clang-scan-deps-19 -format=p1689 -- clang++ -x c++ k.cpp -c -o k.o -MD -MF k.o.ddi.d", True),
        (f"ccache {CLANG} -o k.o -c k.cpp", False),
    ],
)
def test_a_scan_is_not_taken_for_the_compile(command, only_scans):
    assert CommandLine(command.split(), os.getcwd()).only_scans == only_scans
