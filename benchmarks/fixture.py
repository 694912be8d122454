"""A toolchain and projects of real size: 616 headers (6 MB) among 5,900 files, and a 13 MB runtime of 27 units."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

import pinguard.build

import standin

HEADERS, OTHER_FILES, UNITS = 616, 5284, 27
READ_BY_A_UNIT, RECORDED, FOLDERS, INCLUDE_FOLDERS = 500, 500, 100, 20
UNGUARDED = Path(standin.__file__).parent / "unguarded"
HEAD = """cmake_minimum_required(VERSION 3.16)
find_package(Pinguard CONFIG REQUIRED)
pinguard_init(PINS ../pins.toml PLATFORM a2a3)
project(bench CXX)
include_directories(${PINGUARD_PTO_ISA_ROOT}/include)
"""
_SMALL = """
foreach(n RANGE 1 ${COUNT})
  add_library(runtime${n} SHARED k.cpp)
  pinguard_target(runtime${n})
  pinguard_command(OUTPUT k${n}.o DEPENDS k.cpp COMMAND ${PINGUARD_CANN_ROOT}/bin/ccec -c
    -I${PINGUARD_PTO_ISA_ROOT}/include ${CMAKE_SOURCE_DIR}/k.cpp -o k${n}.o)
  list(APPEND kernels k${n}.o)
endforeach()
add_custom_target(kernels ALL DEPENDS ${kernels})
"""
_NEEDY = """
add_library(top SHARED ../small/k.cpp)
target_link_libraries(top -Wl,--no-as-needed ${PINGUARD_CANN_ROOT}/lib64/libascendcl.so)
pinguard_target(top)
foreach(n RANGE 1 10)
  add_library(part${n} SHARED ../small/k.cpp)
  target_compile_definitions(part${n} PRIVATE PART=${n})
  pinguard_target(part${n})
  target_link_libraries(top part${n})
endforeach()
"""
_SHIPPED_RULES = """
rules-from = ["pinguard:ascend", "pinguard:pto"]
artifacts = ["runtime", "kernel", "aicore-image"]
features = ["sdma", "udma"]
"""
RUNTIME = """
file(GLOB sources *.cpp)
add_library(host_runtime SHARED ${sources})
target_compile_options(host_runtime PRIVATE -O2 -Wall)
pinguard_target(host_runtime)
"""


def run(*command: object, **options: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, **options)


def _header(number: int) -> str:
    """The bodies count only where HEAVY is defined, so a unit can read every header and still compile quickly."""
    line = "template <class T> T tile_{0}_{1}(T a, T b) {{ for (int i = {1}; i; --i) a = a * b + i; return a; }}\n"
    body = "".join(("" if n < 40 else "// ") + line.format(number, n) for n in range(98))
    return f"#pragma once\n#ifdef HEAVY\n{body}#endif\n"


def make(top: Path) -> None:
    """Builds the toolchain under `top`, and points the environment at it."""
    isa = top / "pto-isa"
    names = [f"pto/npu/group{n % 55}/T{n}.hpp" for n in range(HEADERS - 1)]
    for number, name in enumerate(names):
        standin.write(isa / "include" / name, _header(number))
    standin.write(isa / "include/pto/pto-inst.hpp", "".join(f"#include <{n}>\n" for n in names[:READ_BY_A_UNIT]))
    for number in range(OTHER_FILES):
        standin.write(isa / f"tests/case{number // 5}/file{number}.txt", str(number))
    commit = standin.commit(isa)
    standin.make_cann(top / "cann-9.1.0", "9.1.0", 910)
    standin.relink(top / "cann", "cann-9.1.0")
    standin.make_ptoas(top / "ptoas", "0.57")
    standin.write(top / "pto_isa.pin", commit)
    pins = f'schema = 1\n[pins]\npto-isa = "{commit}"\ncann = ["9.0.0", "9.1.0"]\nptoas = "0.57"\n'
    standin.write(top / "pins.toml", pins)
    standin.write(top / "with-rules.toml", pins.replace("\n", _SHIPPED_RULES, 1))
    places = {"PTO_ISA_ROOT": "pto-isa", "ASCEND_HOME_PATH": "cann", "PTOAS_ROOT": "ptoas", "XDG_CACHE_HOME": "cache"}
    places["PINGUARD_SYSFS"] = "no-devices"
    os.environ.update({name: str(top / folder) for name, folder in places.items()}, PINGUARD_WAIVE="")

    standin.write(top / "small/CMakeLists.txt", HEAD + _SMALL)
    standin.write(top / "small/k.cpp", "#include <pto/pto-inst.hpp>\nint kernel() { return 1; }\n")
    standin.write(top / "needy/CMakeLists.txt", HEAD + _NEEDY)
    standin.write(top / "runtime/CMakeLists.txt", HEAD + RUNTIME)
    for unit in range(UNITS):
        includes = "".join(f"#include <{name}>\n" for name in ("pto/pto-inst.hpp", "map", "string", "vector"))
        table = f"extern const char table{unit}[480000] = {{1}};\n"
        standin.write(top / f"runtime/unit{unit}.cpp", includes + table)


def sysfs(top: Path) -> Path:
    """300 PCI devices, as on a large server: 8 chips, 100 of Huawei's other devices, and the rest. Each is a link."""
    for number, ids in enumerate([("0x19e5", "0xd802")] * 8 + [("0x19e5", "0xa222")] * 100 + [("0x8086", "0x1")] * 192):
        for name, value in zip(("vendor", "device"), ids):
            standin.write(top / f"sys/devices/pci0/{number}/{name}", value + "\n")
        standin.relink(top / f"sys/bus/pci/devices/{number}", f"../../../devices/pci0/{number}")
    return top / "sys"


def configure(source: Path, build: Path, guarded: bool, generator: str, *options: str) -> Path:
    hooks = pinguard.build.cmake_dir() if guarded else UNGUARDED
    run("cmake", "-S", source, "-B", build, "-G", generator, f"-DPinguard_DIR={hooks}", *options)
    return build


def with_sources(top: Path) -> Path:
    """The runtime as a project that records its sources: 500 files in 100 folders, which all count.

    Each unit reads a third of the headers. No tool lists the settings that lie beside them.
    """
    project = top / "recorded"
    if not project.exists():
        standin.write(project / "pins.toml", (top / "pins.toml").read_text().replace("\n", '\nsources = ["src"]\n', 1))
        standin.write(project / "src/CMakeLists.txt", HEAD + RUNTIME)
        settings = [f"part{number}/settings.json" for number in range(FOLDERS - 1)]
        headers = range(RECORDED - UNITS - 1 - len(settings))
        names = [f"part{number % (FOLDERS - 1)}/header{number}.h" for number in headers]
        for name in (*names, *settings):
            standin.write(project / "src" / name, f"// {name:<100}\n" * 80)
        for unit in range(UNITS):
            includes = "".join(f'#include "{name}"\n' for name in names[unit % 3 :: 3])
            standin.write(project / f"src/unit{unit}.cpp", includes + (top / f"runtime/unit{unit}.cpp").read_text())
    return project


def checkout(top: Path) -> Path:
    """The project with `sources` as a git checkout, with 20 of its folders on the include path."""
    project = shutil.copytree(with_sources(top), top / "checkout")
    folders = " ".join(f"part{number}" for number in range(INCLUDE_FOLDERS))
    standin.write(project / "src/CMakeLists.txt", f"{HEAD}include_directories({folders}){RUNTIME}")
    standin.write(project / ".gitignore", "/build-*/\n")
    standin.commit(project)
    return project
