"""Rows that bump pto-isa under a runtime of 27 units, of which 2 read it."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import fixture
import standin
from timings import PINGUARD, Row, ccache_count, cpu_seconds

_READERS = 2
_READ_HEADER = "include/pto/npu/group0/T0.hpp"


class Project:
    """The other units read a copy of the same headers that is the project's own, so that all cost the same."""

    def __init__(self, top: Path) -> None:
        self.top, self.isa, self.build_dir = top / "bumped", top / "bumped/pto-isa", top / "bumped/build"
        fixture.run("git", "clone", "--quiet", top / "pto-isa", self.isa)
        shutil.copytree(self.isa / "include/pto", self.top / "src/own")
        index = self.top / "src/own/pto-inst.hpp"
        index.write_text(index.read_text().replace("<pto/", "<own/"))
        lists = fixture.HEAD + "include_directories(.)" + fixture.RUNTIME
        standin.write(self.top / "src/CMakeLists.txt", lists)
        for unit in range(fixture.UNITS):
            text = (top / f"runtime/unit{unit}.cpp").read_text()
            standin.write(self.top / f"src/unit{unit}.cpp", text if unit < _READERS else text.replace("<pto/", "<own/"))
        self.env = {**os.environ, "PTO_ISA_ROOT": "", "CCACHE_DIR": str(self.top / "ccache")}

    def bump(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            standin.write(self.isa / name, text)
        pin = f'[pins.pto-isa]\ncommit = "{standin.commit(self.isa)}"\nremotes = ["{self.isa}"]\n'
        standin.write(self.top / "pins.toml", f'schema = 1\n[pins]\ncann = "9.1.0"\n{pin}')
        fixture.run(PINGUARD, "sync", cwd=self.top, env=self.env)

    def configure_afresh(self, *options: str) -> None:
        shutil.rmtree(self.build_dir, ignore_errors=True)
        hooks = subprocess.check_output([PINGUARD, "cmake-dir"], text=True).strip()
        command = ["cmake", "-S", self.top / "src", "-B", self.build_dir, "-GNinja", f"-DPinguard_DIR={hooks}"]
        fixture.run(*command, *options, env=self.env)

    def build(self) -> float:
        """Its CPU time."""
        return cpu_seconds("cmake", "--build", self.build_dir, "-j2", env=self.env)

    def misses_in_a_fresh_folder(self) -> int:
        self.configure_afresh("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
        fixture.run("ccache", "--zero-stats", env=self.env)
        self.build()
        return ccache_count("cache_miss", self.env)


def moves(top: Path) -> Iterator[Row]:
    project = Project(top)
    project.bump({})
    project.configure_afresh("-DCMAKE_CXX_FLAGS=-DHEAVY")  # the ratio depends on what a compile costs
    full = project.build()
    edited = (project.isa / _READ_HEADER).read_text() + "int bumped();\n"
    project.bump({_READ_HEADER: edited, **{f"include/pto/npu/group{n}/New{n}.hpp": "" for n in range(40)}})
    work = "a bump that 2 of 27 units read and that adds 40 headers, under `sync`, CPU time"
    yield Row(work, "a full build", project.build(), full, 0.2)

    cold = project.misses_in_a_fresh_folder()
    project.bump({"README.md": "one"})
    note = f"{project.misses_in_a_fresh_folder()} under `sync`, which moves the checkout"
    project.env["PTO_ISA_ROOT"] = str(project.isa)
    project.misses_in_a_fresh_folder()
    project.bump({"README.md": "two"})
    work = "a fresh folder and a warm ccache, after a bump of the README"
    yield Row(work, "a cold ccache", project.misses_in_a_fresh_folder(), cold, 0, note, unit="misses")
