"""Rows that do one job at two sizes, the second ten times the first, and compare what they cost."""

from __future__ import annotations

import json
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from elftools.elf.elffile import ELFFile

import pinguard

import fixture
import standin
from timings import PINGUARD, Row, samples_of

_SHARED = """
foreach(n RANGE 1 ${STATIC})
  add_library(static${n} STATIC ../small/k.cpp)
  list(APPEND statics static${n})
endforeach()
foreach(n RANGE 1 ${COUNT})
  add_library(runtime${n} SHARED ../small/k.cpp)
  target_link_libraries(runtime${n} ${statics})
  pinguard_target(runtime${n})
endforeach()
"""


def _cpu(*works: Callable[[], object]) -> list[float]:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    samples: list[list[float]] = [[] for _ in works]
    for _ in range(6):
        for times, work in zip(samples, works):
            before = spent()
            work()
            times.append(spent() - before)
    return [median(times[1:]) for times in samples]


def _compile(top: Path, scale: int) -> Callable[[], object]:
    isa, project = top / f"isa-{scale}", top / f"own-{scale}"
    for number in range(600 * scale):
        standin.write(isa / f"include/pto/group{number % 50}/T{number}.hpp", "")
    own = [f"pto/own{number}/header.hpp" for number in range(30 * scale)]
    for name in own:
        standin.write(project / "include" / name, "")
    standin.write(project / "k.cpp", "".join(f"#include <{name}>\n" for name in (*own, "pto/group0/T0.hpp")))
    standin.write(
        project / "pins.toml", f'schema = 1\n[pins.pto-isa]\ncommit = "{standin.commit(isa)}"\npath = "{isa}"\n'
    )
    command = [PINGUARD, "wrap", "--platform", "a5", "--", "c++", "-Iinclude", f"-I{isa}/include", "-c", "k.cpp"]
    return lambda: fixture.run(*command, "-o", "k.o", cwd=project)


def _bump(path: Path, text: str, *options: str) -> Callable[[], object]:
    def work() -> None:
        standin.write(path, text)
        fixture.run(PINGUARD, "bump", "--pins", path, "cann", "9.2.0", *options)

    return work


def _bump_below_rules(top: Path, scale: int) -> Callable[[], object]:
    rule = '[[rule]]\nid = "r{0}"\nreason = "why"\ndeny = {{ pin = "cann", version = "7.{0}" }}\n'
    override = '[[override]]\nwhen = { platform = "a5" }\npins = { cann = "9.1.0" }\n'
    text = 'schema = 1\n[pins]\ncann = "9.0.0"\n' + "".join(map(rule.format, range(50 * scale))) + override
    return _bump(top / f"rules-{scale}/pins.toml", text, "--platform", "a5")


def _bump_with_features(top: Path, scale: int) -> Callable[[], object]:
    names = [f"feature{number}" for number in range(4 * scale)]
    overrides = "".join(
        f'[[override]]\nwhen = {{ feature = "{name}" }}\npins = {{ ptoas = "0.58" }}\n' for name in names
    )
    text = f'schema = 1\nfeatures = {json.dumps(names)}\n[pins]\ncann = "9.0.0"\nptoas = "0.57"\n{overrides}'
    return _bump(top / f"features-{scale}/pins.toml", text)


def _configure(top: Path, scale: int, guarded: bool = True) -> Callable[[], object]:
    standin.write(top / "shared/CMakeLists.txt", fixture.HEAD + _SHARED)

    def work() -> None:
        shutil.rmtree(top / "shared-build", ignore_errors=True)
        sizes = f"-DCOUNT={50 * scale}", f"-DSTATIC={10 * scale}"
        fixture.configure(top / "shared", top / "shared-build", guarded, "Ninja", *sizes)

    return work


def _library_of(top: Path, objects: int) -> Path:
    """Each of its objects reads the same 300 headers of the project."""
    project, names = top / f"objects-{objects}", [f"own/part{n % 12}/header{n}.h" for n in range(300)]
    standin.write(project / "pins.toml", (top / "pins.toml").read_text().replace("\n", '\nsources = ["src"]\n', 1))
    standin.write(project / "src/CMakeLists.txt", fixture.HEAD + fixture.RUNTIME)
    for name in names:
        standin.write(project / "src" / name, f"// {name}\n")
    for number in range(objects):
        includes = "".join(f'#include "{name}"\n' for name in names)
        standin.write(project / f"src/unit{number}.cpp", f"{includes}int unit{number};\n")
    fixture.run("cmake", "--build", fixture.configure(project / "src", project / "build", True, "Ninja"))
    return project / "build/libhost_runtime.so"


def _size_of_notes(library: Path) -> int:
    with open(library, "rb") as stream:
        return sum(section["sh_size"] for section in ELFFile(stream).iter_sections() if "pinguard" in section.name)


def _many_objects(top: Path) -> Iterator[Row]:
    libraries = [_library_of(top, objects) for objects in (270, 27)]
    yield Row(
        "the notes of 270 objects that read 300 headers", "27 objects", *map(_size_of_notes, libraries), 2, unit="B"
    )
    guards = [pinguard.Guard(library.parent.parent / "pins.toml", platform="a2a3") for library in libraries]
    times = samples_of(60, *(partial(guard.require, library) for guard, library in zip(guards, libraries)), repeat=30)
    yield Row("a warm require of that library", "27 objects", *map(median, times), 2)


# Run from a small parent, because a child inherits its parent's peak of memory.
_USAGE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""
_GENERATED = """OBJECTS := $(patsubst src/%.cpp,build/%.o,$(wildcard src/*.cpp))
build/libhost_runtime.so: $(OBJECTS)
\t$(CXX) -shared $^ -o $@
build/%.o: src/%.cpp build/made.h
\t$(CXX) -fPIC -Ibuild -c $< -o $@
build/made.h: src/make.sh
\tmkdir -p build && sh $< > $@
"""


def _under_a_shim(top: Path, scale: int) -> tuple[float, float, float]:
    """The CPU time, peak memory and disk space of a build in which a generated header makes every file count."""
    project = top / f"generated-{scale}"
    standin.write(project / "pins.toml", (top / "pins.toml").read_text().replace("\n", '\nsources = ["src"]\n', 1))
    standin.write(project / "Makefile", _GENERATED)
    standin.write(project / "src/make.sh", "echo '#define MADE 1'\n")
    for number in range(30 * scale):
        standin.write(project / f"src/unit{number}.cpp", f"#include <made.h>\nint unit{number} = MADE;\n")
    for number in range(470 * scale):
        standin.write(project / f"src/part{number // 50}/header{number}.h", f"// {number}\n")
    cache = project.with_name(f"{project.name}-cache")
    script = f'cd "$0" && make -s -j2 CXX="$("{PINGUARD}" shim --platform a2a3 g++)"'
    command = [sys.executable, "-c", _USAGE, "/bin/sh", "-c", script, project]
    printed = subprocess.check_output(command, env={**os.environ, "XDG_CACHE_HOME": str(cache)})
    seconds, peak = map(float, printed.split()[-2:])
    written = (path for folder in (project / "build", cache) for path in folder.rglob("*") if path.is_file())
    return seconds, peak, sum(path.stat().st_size for path in written)


def _generated_header(top: Path) -> Iterator[Row]:
    work = "a build under a shim with a generated header, 300 objects and 5,000 files"
    costs = zip(("CPU time", "peak memory", "disk"), ("s", "kB", "B"), _under_a_shim(top, 10), _under_a_shim(top, 1))
    for what, unit, large, small in costs:
        yield Row(f"{work}: {what}", "a tenth of the size", large, small, 12, unit=unit)


def growth(top: Path) -> Iterator[Row]:
    yield from _many_objects(top)
    yield from _generated_header(top)
    jobs = {
        "a compile among 6,000 pinned headers, with 300 of the project's under `include/pto`": _compile,
        "`bump` of an override below 500 rules": _bump_below_rules,
        "`bump` with 40 features": _bump_with_features,
    }
    for work, job in jobs.items():
        yield Row(work, "a tenth of the size", *_cpu(job(top, 10), job(top, 1)), 10)
    large, small, plain = _cpu(_configure(top, 10), _configure(top, 1), _configure(top, 10, guarded=False))
    yield Row("a configure of 500 targets that share 100 static libraries", "a tenth of the size", large, small, 10)
    yield Row("the same", "the unguarded configure", large, plain, 2)
