"""Counts what three policies get wrong over a series of changes, by running the binaries.

A stale binary returns an old value and is accepted: before the next build, or after it. A needless
compile remakes an object although nothing that this object read has changed, or misses ccache in a
state that was compiled before.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pinguard

import fixture
import standin

POLICIES = ("no guard", "sidecar, wipe on commit", "pinguard")
KERNEL = {"add.o"}
READS_ISA, READS_CANN = {"tiles.cpp.o", "add.o"}, {"runtime.cpp.o", "add.o"}
BINARIES = {
    "libhost_runtime.so": {"pto_isa": "isa", "cann_headers": "cann", "cann_library": "cann"},
    "add.elf": {"pto_isa": "isa", "ccec": "cann", "ptoas": "ptoas", "fixed": "fixed"},
}


class World:
    def __init__(self, top: Path) -> None:
        self.top, self.project = top, top / "project"
        shutil.copytree(Path(standin.__file__).parent / "runtime", self.project)
        self.append("add.pto", '#ifndef FIXED\n#define FIXED 0\n#endif\nextern "C" int fixed() { return FIXED; }\n')
        self.commits = dict(zip((40, 48, 56), standin.make_pto_isa(top / "pto-isa", (40, 48, 56))))
        for value in (900, 910, 911):
            standin.make_cann(top / f"cann-{value}", ".".join(str(value)), value)
        places = {"PTO_ISA_ROOT": "pto-isa", "ASCEND_HOME_PATH": "cann", "PTOAS_ROOT": "ptoas"}
        os.environ.update({name: str(top / folder) for name, folder in places.items()})
        self.truth = {"isa": 40, "cann": 900, "ptoas": 56, "fixed": 0}
        self.tail = ""
        self.move()

    def append(self, name: str, text: str) -> None:
        with open(self.project / name, "a") as stream:
            stream.write(text)

    def pins(self) -> dict[str, object]:
        cann = "9.0.0" if self.truth["cann"] == 900 else ["9.1.0", "9.1.1"]
        return {"pto-isa": self.commits[self.truth["isa"]], "cann": cann, "ptoas": f"0.{self.truth['ptoas']}"}

    def move(self, tail: str = "", **values: int) -> None:
        """Installs the toolchain, with old dates, and commits whatever that changes in the project."""
        self.truth.update(values)
        self.tail += tail
        standin.check_out(self.top / "pto-isa", self.commits[self.truth["isa"]])
        standin.relink(self.top / "cann", f"cann-{self.truth['cann']}")
        standin.make_ptoas(self.top / "ptoas", f"0.{self.truth['ptoas']}")
        lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in self.pins().items())
        (self.project / "pins.toml").write_text(f"schema = 1\n[pins]\n{lines}{self.tail}")
        if not (self.project / ".git").exists() or standin.git(self.project, "status", "--porcelain"):
            standin.commit(self.project)

    def require_flag(self) -> None:
        lists = self.project / "CMakeLists.txt"
        lists.write_text(lists.read_text().replace("-O3", "-O3 -DFIXED=1"))
        self.move(
            '[[rule]]\nid = "f"\nwhen = { artifact = "kernel" }\nrequire-flag = "-DFIXED=1"\nreason = "r"\n', fixed=1
        )


class Policy:
    def __init__(self, name: str, world: World) -> None:
        self.name, self.world = name, world
        self.folder = world.top / f"build-{POLICIES.index(name)}"
        self.env = {**os.environ, "CCACHE_DIR": f"{self.folder}.ccache", "CCACHE_STATSLOG": f"{self.folder}.log"}
        self.head, self.sidecar = "", {}

    def accepts(self, binary: str) -> bool:
        if self.name == "pinguard":
            return pinguard.Guard(self.world.project / "pins.toml", platform="a2a3").verify(self.folder / binary).ok
        return self.name == "no guard" or self.sidecar == self.world.pins()

    def stale_accepted(self) -> int:
        return sum(
            standin.call(self.folder / binary, *functions) != [self.world.truth[key] for key in functions.values()]
            and self.accepts(binary)
            for binary, functions in BINARIES.items()
        )

    def _kernel_date(self) -> int:
        return max((path.stat().st_mtime_ns for path in self.folder.rglob("add.o")), default=0)

    def build(self) -> tuple[set[str], int]:
        """The objects that were compiled, and ccache's misses.

        A restamp writes an object too, so the host's compiles are taken from ccache's log of the calls that it got.
        """
        before, head = self._kernel_date(), standin.git(self.world.project, "rev-parse", "HEAD")
        if self.name.startswith("sidecar") and head != self.head:
            shutil.rmtree(self.folder, ignore_errors=True)
        if not self.folder.exists():
            launcher = "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"
            fixture.configure(self.world.project, self.folder, self.name == "pinguard", "Ninja", launcher)
        log = standin.write(Path(self.env["CCACHE_STATSLOG"]), "")
        fixture.run("cmake", "--build", self.folder, env=self.env)
        self.head, self.sidecar = head, self.world.pins()
        lines = log.read_text().splitlines()
        compiled = {Path(line).name + ".o" for line in lines if line.endswith(("tiles.cpp", "runtime.cpp"))}
        return compiled | (KERNEL if self._kernel_date() != before else set()), lines.count("cache_miss")


def count(top: Path) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """For each change, each policy's stale binaries accepted and needless compiles."""
    changes = [
        ("the pto-isa pin", READS_ISA, lambda world: world.move(isa=48)),
        ("the CANN pin", READS_CANN, lambda world: world.move(cann=910)),
        ("the ptoas pin", KERNEL, lambda world: world.move(ptoas=57)),
        ("the CANN link", READS_CANN, lambda world: world.move(cann=911)),
        ("a required flag", KERNEL, World.require_flag),
        ("a comment in pins.toml", set(), lambda world: world.move("# a comment\n")),
        ("an unrelated commit", set(), lambda world: (world.append("notes.txt", "text"), world.move())),
        ("A to B to A", None, lambda world: world.move(isa=48)),
    ]
    world = World(top)
    for name, needed, change in changes:
        # Each change starts from fresh builds, so that one policy's old mistake is not counted again.
        policies = [Policy(policy, world) for policy in POLICIES]
        for policy in policies:
            for folder in (policy.folder, policy.env["CCACHE_DIR"]):
                shutil.rmtree(folder, ignore_errors=True)
            policy.build()
        if needed is None:
            world.move(isa=56)
            for policy in policies:
                policy.build()
        change(world)
        results = []
        for policy in policies:
            stale = policy.stale_accepted()
            remade, misses = policy.build()
            results.append((stale + policy.stale_accepted(), misses if needed is None else len(remade - needed)))
        yield name, results
