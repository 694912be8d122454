"""The timed rows. Each times its work and its baseline in turns, so that both meet the same noise."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

from elftools.elf.elffile import ELFFile

import pinguard
from pinguard import build
from pinguard.base.answers import Memo

import fixture
import standin

GENERATORS = {"Ninja": "Ninja", "make": "Unix Makefiles"}
BARE = (sys.executable, "-c", "pass")
PINGUARD = Path(sys.executable).with_name("pinguard")


class Row(NamedTuple):
    work: str
    baseline: str
    amount: float
    baseline_amount: float
    limit: float
    note: str = ""
    holds_otherwise: bool = True
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.amount / self.baseline_amount


def samples_of(rounds: int, *works: Callable[[], object], repeat: int = 1) -> list[list[float]]:
    samples: list[list[float]] = [[] for _ in works]
    for turn in range(rounds + 1):
        for index in range(len(works))[:: 1 if turn % 2 else -1]:
            start = time.perf_counter()
            for _ in range(repeat):
                works[index]()
            samples[index].append((time.perf_counter() - start) / repeat)
    return [times[1:] for times in samples]  # the first round warms up


def added(with_it: Iterable[float], without: Iterable[float]) -> float:
    return median(a - b for a, b in zip(with_it, without))


def _command(*words: object) -> Callable[[], object]:
    return partial(fixture.run, *words)


def cpu_seconds(*command: object, env: dict[str, str] | None = None) -> float:
    """Of the command and all that it starts."""
    process = subprocess.Popen(list(map(str, command)), env=env, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime


def _at_once(*works: Callable[[], float]) -> list[float]:
    """The CPU time that each work returns, and then that of a bare interpreter while they ran.

    A shared machine's speed wanders by more than is to be measured, so long works cannot take turns.
    """
    with ThreadPoolExecutor(len(works)) as pool:
        running, bare = [pool.submit(work) for work in works], [cpu_seconds(*BARE)]
        while wait(running, timeout=0.3).not_done:
            bare.append(cpu_seconds(*BARE))
    return [*(one.result() for one in running), median(bare)]


def ccache_count(name: str, env: dict[str, str]) -> int:
    stats = subprocess.check_output(["ccache", "--print-stats"], env=env, text=True).split()
    return int(stats[stats.index(name) + 1])


class _Build(NamedTuple):
    top: Path
    guarded: bool
    has_sources: bool = False

    @property
    def folder(self) -> Path:
        return self.top / f"runtime-{self.guarded}-{self.has_sources}"

    def configure_afresh(self) -> None:
        """Nothing is left of the last build, so the compiles share only what this one finds."""
        shutil.rmtree(self.folder, ignore_errors=True)
        source = fixture.with_sources(self.top) / "src" if self.has_sources else self.top / "runtime"
        fixture.configure(source, self.folder, self.guarded, "Ninja", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")

    def build(self) -> float:
        """Its CPU time, with a cold ccache."""
        with tempfile.TemporaryDirectory(dir=self.top) as ccache:
            return cpu_seconds("cmake", "--build", self.folder, "-j2", env={**os.environ, "CCACHE_DIR": ccache})

    def library(self) -> Path:
        library = self.folder / "libhost_runtime.so"
        if not library.exists():
            self.configure_afresh()
            self.build()
        return library


def _runtime(top: Path) -> Path:
    return _Build(top, guarded=True).library()


def _full_build(top: Path, has_sources: bool) -> Row:
    """What the probe and the link add is shared out among the units."""
    builds, rows = [_Build(top, guarded, has_sources) for guarded in (True, False)], []
    work = f"full build{' with `sources`' if has_sources else ''}, CPU time added for each unit of 500 headers"
    for _ in range(3):
        for one in builds:
            one.configure_afresh()
        ours, plain, bare = _at_once(*(one.build for one in builds))
        note = f"{plain / fixture.UNITS * 1e3:.0f} ms a unit unguarded, cold ccache"
        rows.append(Row(work, "a bare interpreter", (ours - plain) / fixture.UNITS, bare, 7, note))
    return sorted(rows, key=lambda row: row.ratio)[1]


def full_build(top: Path) -> Iterator[Row]:
    return (_full_build(top, has_sources) for has_sources in (False, True))


def _kernel(top: Path) -> Path:
    if not (top / "kernel.o").exists():
        build.wrap(pinguard.Guard("pins.toml", platform="a2a3"), [*_compile(top)[:-1], top / "kernel.o"], check=True)
    return top / "kernel.o"


def start(top: Path) -> Iterator[Row]:
    def first_check(pins: str) -> tuple[str, ...]:
        return *BARE[:2], f"import pinguard; pinguard.Guard({pins!r}, platform='a2a3').require({str(_kernel(top))!r})"

    toml = "tomllib" if sys.version_info >= (3, 11) else "tomli"
    commands = (BARE, first_check("pins.toml"), first_check("with-rules.toml"), (*BARE[:2], f"import json, {toml}"))
    bare, ours, with_rules, theirs = samples_of(200, *(_command(*command) for command in commands))
    work = "fresh process to a kernel's first require, added"
    yield Row(work, f"import json, {toml}", added(ours, bare), added(theirs, bare), 2)
    yield Row("the same with the shipped rules, added to that", "a fixed time", added(with_rules, ours), 0.003, 1)


def _with_pyelftools(path: Path) -> list[object]:
    with open(path, "rb") as stream:
        notes = ELFFile(stream).get_section_by_name(".note.pinguard").iter_notes()
        return [json.loads(text) for text in {note["n_descdata"] for note in notes}]


def warm(top: Path) -> Iterator[Row]:
    library, guard = _runtime(top), pinguard.Guard("pins.toml", platform="a2a3")
    file_alone = partial(guard.require, deep=False)
    theirs, ours = _with_pyelftools(library), pinguard.read_stamps(library)
    assert len(theirs) == len(ours) and all(stamp in ours for stamp in theirs), (theirs, ours)
    pin, sidecar = top / "pto_isa.pin", top / "build.json"
    sidecar.write_text(json.dumps({"pto_isa_commit": pin.read_text()}))
    # The same objects and a stamped one of 487 MB, so that the notes and the tables lie far apart.
    Path("pad.cpp").write_text("extern const char pad[487000000] = {1};\n")
    link = ["c++", "-shared", "-fPIC", "pad.cpp", *library.parent.rglob("unit*.o"), "-o", "huge.so"]
    build.wrap(guard, link, artifact="runtime", check=True)
    kernel, ours, huge, plain = samples_of(
        60,
        partial(guard.require, _kernel(top)),
        partial(guard.require, library),
        partial(guard.require, top / "huge.so"),
        lambda: json.loads(sidecar.read_text())["pto_isa_commit"] == pin.read_text().strip(),
        repeat=300,
    )
    size = f"{library.stat().st_size / 1e6:.0f} MB"
    yield Row("warm require of a kernel", "a pin file and a JSON sidecar", median(kernel), median(plain), 1)
    yield Row(
        f"warm require, {os.path.getsize('huge.so') / 1e6:.0f} MB", f"the same, {size}", median(huge), median(ours), 1.2
    )
    ours, theirs = samples_of(20, partial(file_alone, library), partial(_with_pyelftools, library), repeat=50)
    yield Row(
        f"warm require of the file alone, {size}", "the stamps with pyelftools", median(ours), median(theirs), 0.03
    )
    os.remove("huge.so")


_LOADS = """
import ctypes, sys, time
import pinguard
load = ctypes.CDLL if sys.argv[1] == "plain" else getattr(pinguard.Guard("pins.toml", platform="a2a3"), sys.argv[1])
times = []
for _ in range(21):
    start = time.perf_counter()
    load(sys.argv[2])
    times.append(time.perf_counter() - start)
print(times[0], sorted(times[1:])[10])
"""


def load(top: Path) -> Iterator[Row]:
    """Each of the ten is guarded, and the library also needs CANN's and the C++ runtime's."""
    folder = fixture.configure(top / "needy", top / "needy-build", True, "Ninja")
    fixture.run("cmake", "--build", folder)
    times: dict[str, list[list[float]]] = {"load": [], "plain": [], "require": []}

    def load_anew(way: str) -> None:
        output = subprocess.check_output([sys.executable, "-c", _LOADS, way, folder / "libtop.so"])
        times[way].append(list(map(float, output.split())))

    *_, bare = samples_of(60, *(partial(load_anew, way) for way in times), _command(*BARE))
    limits = (("first", "a bare interpreter", median(bare), 0.8), ("warm", "a fixed time", 0.003, 1))
    for at, (when, baseline, its_cost, limit) in enumerate(limits):
        ours, plain = ([pair[at] for pair in times[way]] for way in ("load", "plain"))
        work = f"{when} `load` of a library that needs 10 others, added"
        yield Row(work, baseline, added(ours, plain), its_cost, limit, f"{median(plain) * 1e3:.2f} ms unguarded")
    first = (median(pair[0] for pair in times[way]) for way in ("require", "load"))
    yield Row("first `require` of that library", "its first `load`", *first, 1)
    yield _warm_require(folder / "libtop.so")
    yield _reading_the_chip(top)


def _warm_require(library: Path) -> Row:
    """What it rests on is found by watching one check: each path that pinguard asks the system about."""
    require = partial(pinguard.Guard("pins.toml", platform="a2a3").require, str(library))
    require()
    with mock.patch("os.lstat", wraps=os.lstat) as lstat:
        require()
    paths = list({call.args[0] for call in lstat.call_args_list if os.path.lexists(call.args[0])})
    ours, stats = samples_of(60, require, lambda: list(map(os.stat, paths)), repeat=50)
    note = f"{len(paths)} files, links and folders"
    return Row(
        "warm `require` of that library", "a stat of each that it rests on", median(ours), median(stats), 2, note
    )


def _reading_the_chip(top: Path) -> Row:
    code = "from pinguard.base import devices; import time; start = time.perf_counter()"
    code += "; assert devices.platform() == 'a2a3'; print(time.perf_counter() - start)"
    env = {**os.environ, "PINGUARD_SYSFS": str(fixture.sysfs(top))}
    times = [float(subprocess.check_output([sys.executable, "-c", code], env=env)) for _ in range(21)]
    return Row("reading the chip, once in a process", "a fixed time", median(times), 0.002, 1, "300 PCI devices")


def _no_op(top: Path, tool: str, count: int) -> Row:
    commands = []
    for guarded in (True, False):
        folder = top / f"small-{tool}-{count}-{guarded}"
        fixture.configure(top / "small", folder, guarded, GENERATORS[tool], f"-DCOUNT={count}")
        fixture.run("cmake", "--build", folder, "-j2")
        commands.append(("cmake", "--build", folder))
    ask_ptoas = ("ptoas/ptoas.sh", "--version")  # the probe does so once; that time is not ours
    work = f"no-op build, {tool}, {count} of each, added"
    if (tool, count) == ("make", 50):  # make alone takes seconds
        work += ", CPU time"
        builds = [partial(cpu_seconds, *command) for command in commands]
        ours, plain, bare, ptoas = zip(*([*_at_once(*builds), cpu_seconds(*ask_ptoas)] for _ in range(25)))
    else:
        ours, plain, bare, ptoas = samples_of(60, *(_command(*command) for command in (*commands, BARE, ask_ptoas)))
    extra, note = added(ours, plain) - median(ptoas), f"{median(plain) * 1e3:.0f} ms unguarded"
    return Row(work, "a bare interpreter", extra, median(bare), 3 if tool == "Ninja" else 5, note)


def no_op(top: Path) -> Iterator[Row]:
    return (_no_op(top, tool, count) for tool in GENERATORS for count in (1, 50))


def _configure_and_build(source: Path, folder: Path) -> None:
    fixture.run("cmake", "-S", source, "-B", folder)
    fixture.run("cmake", "--build", folder)


def reconfigure(top: Path) -> Iterator[Row]:
    project, works = fixture.checkout(top), []
    for guarded in (True, False):
        folder = fixture.configure(project / "src", project / f"build-{guarded}", guarded, "Ninja")
        fixture.run("cmake", "--build", folder, "-j2")
        works.append(partial(_configure_and_build, project / "src", folder))
    ours, plain, bare = samples_of(60, *works, _command(*BARE))
    work = "configuring again and building, with no change, added"
    note = f"27 units, `sources`, 20 include folders, in a git checkout; {median(plain) * 1e3:.0f} ms unguarded"
    yield Row(work, "a bare interpreter", added(ours, plain), median(bare), 6, note)


def _compile(top: Path) -> list[object]:
    return [top / "cann/bin/ccec", "-c", f"-I{top}/pto-isa/include", "small/k.cpp", "-o", "k.o"]


def wrap(top: Path) -> Iterator[Row]:
    wrapped = _command(PINGUARD, "wrap", "--platform", "a2a3", "--", *_compile(top))
    ours, plain, bare = samples_of(40, wrapped, _command(*_compile(top)), _command(*BARE))
    yield Row("wrap, added", "a bare interpreter", added(ours, plain), median(bare), 7)


def _peak_megabytes(*command: object) -> float:
    # From a small parent, because a child inherits its parent's peak.
    code = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
    return int(subprocess.check_output([sys.executable, "-c", code, *map(str, command)]).split()[-1]) / 1000


def verify(top: Path) -> Iterator[Row]:
    build.wrap(pinguard.Guard("pins.toml", platform="a2a3"), [*_compile(top), "-DKERNEL=00000"], check=True)
    kernel, counts = Path("k.o").read_bytes(), (1, 1000, 10_000)
    for count in counts:
        for number in range(count):  # no two have the same stamp
            path = top / f"kernels-{count}/{number // 100}/k{number}.o"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(kernel.replace(b"KERNEL=00000", b"KERNEL=%05d" % number))
    one, small, large = samples_of(11, *(_command(PINGUARD, "verify", f"kernels-{count}") for count in counts))
    peak = _peak_megabytes(PINGUARD, "verify", "kernels-10000")
    each = added(large, one) / 9999, added(small, one) / 999
    yield Row("verify, each of 10,000 kernels", "each of 1,000", *each, 1.1, f"peak {peak:.0f} MB of 100", peak < 100)


def _loads_with_sources(top: Path) -> Iterator[Row]:
    project, library = fixture.with_sources(top), _Build(top, True, True).library()
    paths = [str(path) for path in (project / "src").rglob("*") if path.is_file()]
    folders = list({os.path.dirname(path) for path in paths})
    note = f"{len(paths)} files of {sum(map(os.path.getsize, paths)) / 1e6:.1f} MB in {len(folders)} folders"

    def first(pins: Path, path: Path) -> None:
        pinguard.Guard(pins, platform="a2a3").require(path)

    def read_and_hash() -> None:
        for folder in folders:
            os.listdir(folder)
        for path in paths:
            with open(path, "rb") as stream:
                hashlib.blake2b(stream.read()).hexdigest()

    firsts = (partial(first, project / "pins.toml", library), partial(first, top / "pins.toml", _runtime(top)))
    with_them, without, hashing = samples_of(100, *firsts, read_and_hash)
    cost = added(with_them, without)
    yield Row("first require with `sources`, added", "reading and hashing them", cost, median(hashing), 1.5, note)

    def read_and_hash_the_code() -> None:
        for path in paths:
            if not path.endswith(".json"):
                with open(path, "rb") as stream:
                    hashlib.blake2b(stream.read()).hexdigest()

    plain_pins = (top / "pins.toml").read_text()
    no_key = standin.write(project / "no-key.toml", plain_pins)
    turned_off = standin.write(project / "off.toml", plain_pins.replace("\n", "\nsources = false\n", 1))
    firsts = (partial(first, no_key, library), partial(first, turned_off, library))
    by_default, without, hashing = samples_of(100, *firsts, read_and_hash_the_code)
    work = "first require with no `sources` key, added"
    yield Row(work, "reading and hashing what the tools read", added(by_default, without), median(hashing), 1.5)

    guard, counted = pinguard.Guard(project / "pins.toml", platform="a2a3"), [*paths, *folders]
    warm, stats = samples_of(60, partial(guard.require, library), lambda: list(map(os.stat, counted)), repeat=30)
    yield Row("warm require with `sources`", "a stat of each file and folder", median(warm), median(stats), 2)


def sources(top: Path) -> Iterator[Row]:
    yield from _loads_with_sources(top)
    ours, plain = _Build(top, True, True), _Build(top, False, True)
    plain.library()
    builds = (_command("cmake", "--build", one.folder) for one in (ours, plain))
    guarded, unguarded, bare = samples_of(60, *builds, _command(*BARE))
    yield Row(
        "no-op build with `sources`, Ninja, added", "a bare interpreter", added(guarded, unguarded), median(bare), 3
    )


def _beside_a_ccache_hit(top: Path, *works: Callable[[], object]) -> list[float]:
    """The time of each work, and then that of a direct hit of ccache for the same kernel."""
    env, rounds = {**os.environ, "CCACHE_DIR": str(top / "kernel.ccache")}, 100
    fixture.run("ccache", "--zero-stats", env=env)
    times = samples_of(rounds, *works, partial(fixture.run, "ccache", *_compile(top)[:-1], "cached.o", env=env))
    assert ccache_count("direct_cache_hit", env) >= rounds - 1
    return list(map(median, times))


def reuse(top: Path) -> Iterator[Row]:
    guard = pinguard.Guard("pins.toml", platform="a2a3")
    ours, theirs = _beside_a_ccache_hit(top, partial(build.wrap, guard, _compile(top), reuse=True, check=True))
    yield Row("a `reuse` hit from Python", "a direct ccache hit", ours, theirs, 1, "500 headers")


def _own_bytes(cache: Path) -> int:
    """All but the kernels themselves."""
    return sum(path.stat().st_size for path in cache.rglob("*") if path.is_file() and path.suffix != ".o")


def _fill(cache: Path, copies: int) -> None:
    """With entries of the real sizes, under other keys. Compiling as many would take an hour."""
    manifest, kernel = next(cache.glob("*.pinguard-manifest")), next(cache.glob("*/k.o")).parent
    for number in range(copies):
        shutil.copy(manifest, cache / f"{number:032x}.pinguard-manifest")
        shutil.copytree(kernel, cache / f"{number:032x}")


def cached(top: Path) -> Iterator[Row]:
    guard = pinguard.Guard("pins.toml", platform="a2a3")
    command, small, large = list(map(str, _compile(top))), top / "kernels", top / "many kernels"
    for folder in (small, large):
        build.cached(guard, command, cache=folder)
    _fill(large, 10_000)

    unused_guards = iter([pinguard.Guard("pins.toml", platform="a2a3") for _ in range(200)])

    def first_hit() -> None:
        build.cached(next(unused_guards), command, cache=small)

    hits = (partial(build.cached, guard, command, cache=folder) for folder in (small, large))
    ours, among_many, first, theirs = _beside_a_ccache_hit(top, *hits, first_hit)
    yield Row("a repeated `cached` hit from Python", "a direct ccache hit", ours, theirs, 1, "500 headers")
    yield Row("the same among 10,000 entries", "among one", among_many, ours, 1.2)
    yield Row("the first `cached` hit of a further kernel", "a direct ccache hit", first, theirs, 1)

    before = _own_bytes(small)
    for number in range(10):
        build.cached(guard, [*command, f"-DVARIANT={number}"], cache=small)
    yield Row("the data of one more `cached` entry", "the limit", (_own_bytes(small) - before) / 10, 4096, 1, unit="B")


def folder(top: Path) -> Iterator[Row]:
    """As large as vllm-ascend's operator package, which has 803 files of 66 MB in about 300 folders."""
    sizes = [300_000] * 175 + [2_000_000] * 5 + [5_600] * 623
    for number, size in enumerate(sizes):
        path = top / f"package/group{number % 30}/operator{number % 270}/file{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"data" + os.urandom(size))
    guard, output = pinguard.Guard("pins.toml", platform="a2a3"), top / "vendor"
    build.wrap(guard, ["cp", "-r", top / "package", output], output=output, check=True)
    paths = [str(path) for path in output.rglob("*") if path.is_file()]
    unused_guards = iter([pinguard.Guard("pins.toml", platform="a2a3") for _ in range(40)])

    def hash_all() -> None:
        for path in paths:
            with open(path, "rb") as stream:
                hashlib.sha256(stream.read()).hexdigest()

    def first_require() -> None:
        pinguard.guard._folders = Memo()  # the guards of one process share what they have read of folders
        next(unused_guards).require(output)

    first, hashing = map(median, samples_of(20, first_require, hash_all))
    yield Row("first require of a folder", "hashing its files", first, hashing, 1.3, "803 files of 66 MB")
    warm, stats = samples_of(60, partial(guard.require, output), lambda: list(map(os.stat, paths)), repeat=5)
    yield Row("warm require of a folder", "a stat of each file", median(warm), median(stats), 2)
