"""The timed rows. Each times its work and its baseline in turns, so that both meet the same noise."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

import pinguard
from pinguard import build

import fixture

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


def samples_of(rounds: int, *works: Callable[[], object], repeat: int = 1) -> list[list[float]]:
    samples: list[list[float]] = [[] for _ in works]
    for turn in range(rounds + 1):
        for index in range(len(works))[:: 1 if turn % 2 else -1]:
            start = time.perf_counter()
            for _ in range(repeat):
                works[index]()
            samples[index].append((time.perf_counter() - start) / repeat)
    return [times[1:] for times in samples]  # the first round warms up


def added(with_it: list[float], without: list[float]) -> float:
    return median(a - b for a, b in zip(with_it, without))


def _command(*words: object) -> Callable[[], object]:
    return partial(fixture.run, *words)


class _Build(NamedTuple):
    top: Path
    guarded: bool
    has_sources: bool = False

    @cache  # noqa: B019
    def folder(self) -> Path:
        source = fixture.with_sources(self.top) / "src" if self.has_sources else self.top / "runtime"
        folder = self.top / f"runtime-{self.guarded}-{self.has_sources}"
        return fixture.configure(source, folder, self.guarded, "Ninja", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")

    def start(self, cold: bool) -> subprocess.Popen[bytes]:
        ccache = f"{self.folder()}.ccache"
        for path in self.folder().rglob("unit*.o"):
            path.unlink()
        if cold:
            shutil.rmtree(ccache, ignore_errors=True)
        env = {**os.environ, "CCACHE_DIR": ccache}
        return subprocess.Popen(["cmake", "--build", self.folder(), "-j2"], env=env, stdout=subprocess.DEVNULL)

    def library(self) -> Path:
        library = self.folder() / "libhost_runtime.so"
        if not library.exists():
            cpu_seconds(self.start(cold=True))
        return library


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime


def _runtime(top: Path) -> Path:
    return _Build(top, guarded=True).library()


def _full_build(top: Path, has_sources: bool) -> Row:
    """Both builds run at once, because on a shared machine one cold build differs from the next by far more than 3%."""
    builds = [_Build(top, guarded, has_sources) for guarded in (True, False)]
    for one in builds:
        one.folder()
    pairs = []
    for order in (1, -1, 1):
        processes = [one.start(cold=True) for one in builds[::order]]
        pairs.append([cpu_seconds(process) for process in processes][::order])
    ours, plain = sorted(pairs, key=lambda pair: pair[0] / pair[1])[1]
    work = f"full build{' with `sources`' if has_sources else ''}, cold ccache, CPU time"
    return Row(
        work, "the unguarded build", ours, plain, 1.04 if has_sources else 1.03, f"{plain / fixture.UNITS:.1f} s a unit"
    )


def full_build(top: Path) -> Iterator[Row]:
    return (_full_build(top, has_sources) for has_sources in (False, True))


def start(top: Path) -> Iterator[Row]:
    code = f"import pinguard; pinguard.Guard('pins.toml', platform='a2a3').require({str(_runtime(top))!r})"
    toml = "tomllib" if sys.version_info >= (3, 11) else "tomli"
    commands = (BARE, (*BARE[:2], code), (*BARE[:2], f"import json, {toml}"))
    bare, ours, theirs = samples_of(200, *(_command(*command) for command in commands))
    yield Row(
        "fresh process to first require, added", f"import json, {toml}", added(ours, bare), added(theirs, bare), 1.9
    )


def _with_pyelftools(path: Path) -> list[object]:
    with open(path, "rb") as stream:
        notes = ELFFile(stream).get_section_by_name(".note.pinguard").iter_notes()
        return [json.loads(text) for text in {note["n_descdata"] for note in notes}]


def warm(top: Path) -> Iterator[Row]:
    library, guard = _runtime(top), pinguard.Guard("pins.toml", platform="a2a3")
    assert _with_pyelftools(library) == pinguard.read_stamps(library)
    pin, sidecar = top / "pto_isa.pin", top / "build.json"
    sidecar.write_text(json.dumps({"pto_isa_commit": pin.read_text()}))
    # The same objects and a stamped one of 487 MB, so that the notes and the tables lie far apart.
    Path("pad.cpp").write_text("extern const char pad[487000000] = {1};\n")
    link = ["c++", "-shared", "-fPIC", "pad.cpp", *library.parent.rglob("unit*.o"), "-o", "huge.so"]
    build.wrap(guard, link, artifact="runtime", check=True)
    ours, huge, plain = samples_of(
        60,
        partial(guard.require, library),
        partial(guard.require, top / "huge.so"),
        lambda: json.loads(sidecar.read_text())["pto_isa_commit"] == pin.read_text().strip(),
        repeat=300,
    )
    size = f"{library.stat().st_size / 1e6:.0f} MB"
    yield Row(f"warm require, {size}", "a pin file and a JSON sidecar", median(ours), median(plain), 1)
    yield Row(
        f"warm require, {os.path.getsize('huge.so') / 1e6:.0f} MB", f"the same, {size}", median(huge), median(ours), 1.2
    )
    ours, theirs = samples_of(20, partial(guard.require, library), partial(_with_pyelftools, library), repeat=50)
    yield Row(f"warm require, {size}", "the stamps with pyelftools", median(ours), median(theirs), 0.03)
    os.remove("huge.so")


_LOADS = """
import ctypes, sys, time
import pinguard
load = pinguard.Guard("pins.toml", platform="a2a3").load if sys.argv[1] == "guarded" else ctypes.CDLL
times = []
for _ in range(21):
    start = time.perf_counter()
    load(sys.argv[2])
    times.append(time.perf_counter() - start)
assert "elftools" not in sys.modules
print(times[0], sorted(times[1:])[10])
"""


def load(top: Path) -> Iterator[Row]:
    """Each of the ten is guarded, and the library also needs CANN's and the C++ runtime's."""
    folder = fixture.configure(top / "needy", top / "needy-build", True, "Ninja")
    fixture.run("cmake", "--build", folder)
    samples = [
        [subprocess.check_output([sys.executable, "-c", _LOADS, way, folder / "libtop.so"]).split() for way in ways]
        for ways in [("guarded", "plain")] * 60
    ]
    for at, (when, limit) in enumerate((("first", 0.010), ("warm", 0.003))):
        ours, plain = ([float(pair[side][at]) for pair in samples] for side in (0, 1))
        work = f"{when} `load` of a library that needs 10 others, added"
        yield Row(work, "a fixed time", added(ours, plain), limit, 1, f"{median(plain) * 1e3:.2f} ms unguarded")


def no_op(top: Path) -> Iterator[Row]:
    for name, generator in GENERATORS.items():
        for count in (1, 50):
            builds = []
            for guarded in (True, False):
                folder = top / f"small-{name}-{count}-{guarded}"
                fixture.configure(top / "small", folder, guarded, generator, f"-DCOUNT={count}")
                fixture.run("cmake", "--build", folder, "-j2")
                builds.append(_command("cmake", "--build", folder))
            ours, plain, bare, ptoas = samples_of(60, *builds, _command(*BARE), _command("ptoas/ptoas.sh", "--version"))
            ours = [seconds - median(ptoas) for seconds in ours]  # the probe asks it once; that time is not ours
            work = f"no-op build, {name}, {count} of each, added"
            note = f"{median(plain) * 1e3:.0f} ms unguarded"
            yield Row(work, "a bare interpreter", added(ours, plain), median(bare), 3 if name == "Ninja" else 5, note)


def _configure_and_build(source: Path, folder: Path) -> None:
    fixture.run("cmake", "-S", source, "-B", folder)
    fixture.run("cmake", "--build", folder)


def reconfigure(top: Path) -> Iterator[Row]:
    works = []
    for guarded in (True, False):
        folder = fixture.configure(top / "small", top / f"again-{guarded}", guarded, "Ninja", "-DCOUNT=1")
        fixture.run("cmake", "--build", folder)
        works.append(partial(_configure_and_build, top / "small", folder))
    ours, plain, bare, ptoas = samples_of(60, *works, _command(*BARE), _command("ptoas/ptoas.sh", "--version"))
    extra, note = added(ours, plain) - median(ptoas), f"{median(plain) * 1e3:.0f} ms unguarded"
    yield Row(
        "configuring again and building, with no change, added", "a bare interpreter", extra, median(bare), 6, note
    )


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
    one, small, large = samples_of(15, *(_command(PINGUARD, "verify", f"kernels-{count}") for count in counts))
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
    guard, counted = pinguard.Guard(project / "pins.toml", platform="a2a3"), [*paths, *folders]
    warm, stats = samples_of(60, partial(guard.require, library), lambda: list(map(os.stat, counted)), repeat=30)
    yield Row("warm require with `sources`", "a stat of each file and folder", median(warm), median(stats), 2)


def sources(top: Path) -> Iterator[Row]:
    yield from _loads_with_sources(top)
    ours, plain = _Build(top, True, True), _Build(top, False, True)
    plain.library()
    builds = (_command("cmake", "--build", one.folder()) for one in (ours, plain))
    guarded, unguarded, bare = samples_of(60, *builds, _command(*BARE))
    yield Row(
        "no-op build with `sources`, Ninja, added", "a bare interpreter", added(guarded, unguarded), median(bare), 3
    )


def reuse(top: Path) -> Iterator[Row]:
    guard, env = pinguard.Guard("pins.toml", platform="a2a3"), {**os.environ, "CCACHE_DIR": str(top / "kernel.ccache")}
    cached = partial(fixture.run, "ccache", *_compile(top)[:-1], "cached.o", env=env)
    ours, theirs = samples_of(100, partial(build.wrap, guard, _compile(top), reuse=True, check=True), cached)
    stats = subprocess.check_output(["ccache", "--print-stats"], env=env, text=True).split()
    hits = int(stats[stats.index("direct_cache_hit") + 1])
    yield Row(
        "a `reuse` hit from Python", "a direct ccache hit", median(ours), median(theirs), 1, "500 headers", hits >= 99
    )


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
    guard, env = pinguard.Guard("pins.toml", platform="a2a3"), {**os.environ, "CCACHE_DIR": str(top / "kernel.ccache")}
    command, small, large = list(map(str, _compile(top))), top / "kernels", top / "many kernels"
    for folder in (small, large):
        build.cached(guard, command, cache=folder)
    _fill(large, 10_000)

    unused_guards = iter([pinguard.Guard("pins.toml", platform="a2a3") for _ in range(200)])

    def first_hit() -> None:
        build.cached(next(unused_guards), command, cache=small)

    by_ccache = partial(fixture.run, "ccache", *command[:-1], "cached.o", env=env)
    hits = (partial(build.cached, guard, command, cache=folder) for folder in (small, large))
    ours, among_many, first, theirs = map(median, samples_of(100, *hits, first_hit, by_ccache))
    yield Row("a repeated `cached` hit from Python", "a direct ccache hit", ours, theirs, 0.5, "500 headers")
    yield Row("the same among 10,000 entries", "among one", among_many, ours, 1.2)
    yield Row("the first `cached` hit of a further kernel", "a direct ccache hit", first, theirs, 0.5)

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

    first, hashing = map(median, samples_of(20, lambda: next(unused_guards).require(output), hash_all))
    yield Row("first require of a folder", "hashing its files", first, hashing, 1.3, "803 files of 66 MB")
    warm, stats = samples_of(60, partial(guard.require, output), lambda: list(map(os.stat, paths)), repeat=5)
    yield Row("warm require of a folder", "a stat of each file", median(warm), median(stats), 2)
