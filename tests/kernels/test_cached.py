"""The kernel cache, for one process."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import programs
import standin
from support import KERNEL, cli, cli_json, codes, in_child_process, rejection, run, write

SOURCE = (
    KERNEL + '#include "tile.h"\n#ifndef MORE\n#define MORE 0\n#endif\nextern "C" int value() { return TILE + MORE; }\n'
)


class Kernels:
    """Counts the compiles by what PINGUARD_EXPLAIN says."""

    def __init__(self, site, capfd):
        self.site, self._capfd, self.cache = site, capfd, site.top / "kernels"
        site.env.setenv("PINGUARD_EXPLAIN", "1")
        write("src/k.cpp", SOURCE)
        self.tile(1)

    def tile(self, number):
        standin.write(Path("src/tile.h").absolute(), f"#define TILE {number}\n")

    def command(self, *more, source="src/k.cpp"):
        isa = os.environ["PTO_ISA_ROOT"]
        return [
            f"{os.environ['ASCEND_HOME_PATH']}/bin/ccec",
            "-shared",
            f"-I{isa}/include",
            *more,
            source,
            "-o",
            "k.so",
        ]

    def get(self, *more, source="src/k.cpp", guard=None, **options):
        """The kernel's value, and whether it was a hit, restamped or compiled."""
        self._capfd.readouterr()
        guard = guard or pinguard.Guard(platform="a2a3")
        self.path = build.cached(guard, self.command(*more, source=source), **{"cache": self.cache, **options})
        said = self._capfd.readouterr().err
        guard.require(self.path)
        how = "compiled" if "compiling" in said else "restamped" if "restamping" in said else "hit"
        return standin.call(self.path, "value")[0], how


@pytest.fixture(params=["", 'sources = ["src"]'], ids=["plain", "sources"])
def any_kernels(site, capfd, request):
    site.pin(head=request.param)
    return Kernels(site, capfd)


@pytest.fixture
def kernels(site, capfd):
    return Kernels(site, capfd)


def test_flags_and_contents_that_were_seen_before_hit_again(any_kernels):
    kernels, guard = any_kernels, any_kernels.site.guard()
    assert [kernels.get(guard=guard) for _ in range(3)] == [(1, "compiled"), (1, "hit"), (1, "hit")]
    first, content = kernels.path, kernels.path.read_bytes()
    assert first.name == "k.so" and not Path("k.so").exists()
    kernels.tile(2)
    assert kernels.get(guard=guard) == (2, "compiled") and kernels.get("-DMORE=10") == (12, "compiled")
    write("src/k.cpp", SOURCE.replace("TILE +", "100 + TILE +"))
    assert kernels.get(guard=guard) == (102, "compiled")
    write("src/k.cpp", SOURCE)
    kernels.tile(1)
    assert kernels.get(guard=guard) == (1, "hit") and kernels.path == first and first.read_bytes() == content


def test_a_hit_that_this_process_has_had_ends_with_any_change(kernels):
    def warm():
        time.sleep(0.03)
        return [kernels.get("-Ifirst", guard=guard) for _ in range(2)][-1]

    guard = kernels.site.guard()
    Path("src/tile.h").rename(write("second/tile.h", ""))
    kernels.site.env.setenv("CPATH", "second")
    warm()
    write("first/tile.h", "#define TILE 2\n")
    assert kernels.get("-Ifirst", guard=guard) == (2, "compiled") and warm() == (2, "hit")
    shutil.rmtree(kernels.path.parent)
    assert kernels.get("-Ifirst", guard=guard) == (2, "compiled") and warm() == (2, "hit")
    kernels.site.edit_isa(5)
    assert ("off-pin", "pto-isa") in codes(rejection(kernels.get, "-Ifirst", guard=guard))


def test_a_pin_move_compiles_what_read_a_change_and_restamps_the_rest(any_kernels):
    kernels, site = any_kernels, any_kernels.site
    write("src/plain.cpp", 'extern "C" int value() { return 7; }\n')
    assert kernels.get() == (1, "compiled") and kernels.get(source="src/plain.cpp") == (7, "compiled")
    before = kernels.path
    site.move_isa()
    assert kernels.get(source="src/plain.cpp") == (7, "restamped") and kernels.path != before
    assert kernels.get(source="src/plain.cpp") == (7, "hit")
    assert kernels.get() == (1, "compiled") and standin.call(kernels.path, "pto_isa") == [48]
    site.move_isa(site.old)
    assert kernels.get() == (1, "hit") and standin.call(kernels.path, "pto_isa") == [40]
    site.link_cann("9.1.0")
    assert kernels.get() == (1, "compiled")


def test_a_copy_of_the_cache_hits_in_another_checkout_with_another_toolchain_folder(any_kernels, make_site):
    kernels = any_kernels
    write("src/k.cpp", SOURCE + "const char *where = __FILE__;\n")
    assert kernels.get(source=os.path.abspath("src/k.cpp"), cache="build/kernels") == (1, "compiled")
    other = make_site("elsewhere")
    shutil.copytree(kernels.site.project, other.project, dirs_exist_ok=True)
    shutil.rmtree(kernels.site.top)
    write("src/unrelated.txt", "")
    assert kernels.get(source=os.path.abspath("src/k.cpp"), cache="build/kernels") == (1, "hit")
    assert other.project in kernels.path.parents and os.fsencode(kernels.site.top) not in kernels.path.read_bytes()
    assert kernels.get(source="k.cpp", cwd="src", cache="build/kernels") == (1, "hit")
    kernels.tile(2)
    assert kernels.get(cache="build/kernels") == (2, "compiled")


@pytest.mark.parametrize(("options", "how"), [(["-g"], "hit"), (["-g", "-ffile-prefix-map=/elsewhere=."], "compiled")])
def test_a_kernel_that_holds_its_checkouts_path_serves_no_other(kernels, options, how):
    def get():
        return kernels.get(*options)[1]

    assert [get(), get()] == ["compiled", "hit"]
    kernels.site.env.chdir(shutil.copytree(".", kernels.site.top / "other"))
    assert get() == how and os.fsencode(kernels.site.project) not in kernels.path.read_bytes()


def test_a_header_beyond_the_project_is_that_of_each_checkout(kernels):
    write("src/tile.h", '#include "../../dep/tile.h"\n')
    for number in (1, 2):
        kernels.site.env.chdir(shutil.copytree(".", kernels.site.top / f"{number}/project"))
        write("../dep/tile.h", f"#define TILE {number}\n")
        assert [kernels.get(), kernels.get()] == [(number, "compiled"), (number, "hit")]


@pytest.mark.parametrize(("link", "header"), [("outside", "tile.h"), ("outside/now", "now/tile.h")])
def test_a_link_from_an_outside_folder_into_the_project_is_followed_at_each_call(kernels, link, header):
    top, guard = kernels.site.top, kernels.site.guard()
    write("src/tile.h", f"#include <{header}>\n")
    (top / link).parent.mkdir(exist_ok=True)
    for number in (1, 2):
        write(f"v{number}/tile.h", f"#define TILE {number}\n")
    for number, how in ((1, "compiled"), (2, "compiled"), (1, "hit")):
        standin.relink(top / link, kernels.site.project / f"v{number}")
        answers = [kernels.get(f"-I{top}/outside", guard=guard) for _ in range(3)]
        assert answers == [(number, how), (number, "hit"), (number, "hit")]


def test_a_checkout_that_is_named_through_a_link_hits_and_the_link_may_move_on(kernels):
    top = kernels.site.top
    other = shutil.copytree(".", top / "other")
    write(other / "src/tile.h", "#define TILE 2\n")
    assert kernels.get() == (1, "compiled")
    standin.relink(top / "current", "project")
    guard = pinguard.Guard(top / "current/pins.toml", platform="a2a3")
    assert kernels.get(source=f"{top}/current/src/k.cpp") == (1, "hit")
    assert [kernels.get(source=f"{top}/current/src/k.cpp", guard=guard) for _ in range(3)] == [(1, "hit")] * 3
    standin.relink(top / "current", "other")
    assert kernels.get(source=f"{top}/current/src/k.cpp", guard=guard) == (2, "compiled")


def test_a_shared_library_in_the_project_stays_as_it_is_spelled(kernels):
    write("src/part.cpp", "int part() { return 5; }\n")
    write("src/tile.h", "int part();\n#define TILE part()\n")
    command = [*kernels.command(source="src/part.cpp")[:-1], "libpart.so"]
    part = build.cached(kernels.site.guard(), command, cache="build/kernels")
    kernels.get("-Wl,--no-as-needed", str(part), cache="build/kernels")
    kernels.site.env.chdir("/")
    assert standin.call(kernels.path, "value") == [5]


def test_a_response_file_of_the_preprocessor_and_another_assembler_count(site):
    def value():
        return standin.call(build.cached(site.guard(), ["g++", "-shared", "-Wp,@more", "k.cpp", "-o", "k.so"]), "value")

    write("k.cpp", 'extern "C" int value() { return TILE; }\n')
    for number in (111, 222):
        write("more", f"-DTILE={number}")
        assert value() == [number]
    edits = 'for last; do :; done; sed -i s/222/333/ "$last"'
    write(site.top / "bin/as", f'#!/bin/sh\n{edits}\nexec /usr/bin/as "$@"\n', executable=True)
    site.env.setenv("PATH", f"{site.top}/bin:{os.environ['PATH']}")
    assert value() == [333]


def test_a_large_compiler_and_its_assembler_that_were_installed_on_another_day_hit(site):
    def after_an_install(date):
        for name, text in (("g++", "#" * (2 << 20)), ("as", "")):
            program = write(
                site.top / "bin" / name, f'#!/bin/sh\nexec {programs.find(name)} "$@"\n{text}', executable=True
            )
            os.utime(program, (date, date))
        return cli_json("cached", "--platform", "a2a3", "--", "g++", "-c", "k.cpp", "-o", "k.o")["hit"]

    write("k.cpp", "#include <stddef.h>\n")
    site.env.setenv("PATH", f"{site.top}/bin:{os.environ['PATH']}")
    assert [after_an_install(date) for date in (1e9, 1.5e9)] == [False, True]


def test_a_chain_of_ptoas_ccec_and_the_link_hits_at_each_step(any_kernels, capfd):
    site, cache = any_kernels.site, any_kernels.cache
    shutil.copy(next(site.project.rglob("*.pto")), "src/add.pto")

    def chain():
        guard = site.guard(strict=True)
        code = build.cached(guard, [site.ptoas / "ptoas.sh", "src/add.pto", "-o", "add.cpp"], cache=cache)
        compiled = build.cached(guard, site.ccec(source=str(code), output="add.o"), cache=cache)
        linked = build.cached(guard, [site.cann / "bin/ld.lld", compiled, "-o", "add.elf"], cache=cache)
        guard.require(linked)
        return standin.call(linked, "pto_isa", "ptoas"), capfd.readouterr().err.count("since")

    assert [chain(), chain()] == [([40, 57], 3), ([40, 57], 0)]
    site.move_ptoas("0.58")
    assert chain() == ([40, 58], 3)
    site.move_ptoas("0.57")
    assert chain() == ([40, 57], 0)


@in_child_process
def test_a_process_can_load_an_edited_kernel_without_a_restart(kernels):
    guard = kernels.site.guard()
    for number in (1, 2, 1):
        kernels.tile(number)
        assert guard.load(build.cached(guard, kernels.command(), cache=kernels.cache)).value() == number


@pytest.mark.parametrize("pattern", ["*/k.so", "*.pinguard-list"])
def test_a_damaged_entry_is_a_miss(kernels, pattern):
    kernels.get()
    first = kernels.path
    for path in kernels.cache.glob(pattern):
        path.write_bytes(path.read_bytes()[:-9] + b"is broken")
    assert [kernels.get(), kernels.get()] == [(1, "compiled"), (1, "hit")]
    assert (kernels.path != first) == (pattern == "*/k.so")


def test_a_new_rule_applies_to_a_hit(kernels):
    kernels.get()
    kernels.site.rule('require-flag = "-O3"')
    assert codes(rejection(kernels.get)) == {("rule", "lesson")}


def test_a_failed_command_raises_and_leaves_nothing(kernels):
    write("src/k.cpp", "not C++")
    with pytest.raises(subprocess.CalledProcessError) as caught:
        kernels.get(capture_output=True)
    assert caught.value.cmd == kernels.command() and b"error" in caught.value.stderr
    assert list(kernels.cache.iterdir()) == []
    with pytest.raises(pinguard.PinguardError, match="needs a -o"):
        build.cached(kernels.site.guard(), kernels.command()[:-2], cache=kernels.cache)


def test_what_reads_more_than_it_lists_is_compiled_each_time(kernels):
    write("src/k.cpp", SOURCE + 'asm(".section .rodata\\n.incbin \\"src/data.bin\\"\\n.text");\n')
    for text in ("first data", "other data"):
        write("src/data.bin", text)
        assert kernels.get() == (1, "compiled") and text.encode() in kernels.path.read_bytes()


def test_a_member_that_is_called_include_does_not_prevent_a_hit(kernels):
    write("src/tile.h", '#define TILE 1\nstruct O { int include; };\ninline void f(O o) { o.include = 1; "text"; }\n')
    assert [kernels.get()[1] for _ in range(2)] == ["compiled", "hit"]


def test_native_counts_by_what_it_resolves_to(site):
    resolve = 'for word; do shift; [ "$word" = -march=native ] && word="-DCPU=$CPU"; set -- "$@" "$word"; done'
    compiler = write(site.top / "bin/g++", f'#!/bin/sh\n{resolve}\nexec /usr/bin/g++ "$@"\n', executable=True)
    write("k.cpp", 'extern "C" int value() { return CPU; }\n')
    command = ["--platform", "a2a3", "--", compiler, "-march=native", "-shared", "k.cpp", "-o", "k.so"]
    for cpu, is_a_hit in ((1, False), (2, False), (1, True)):
        found = cli_json("cached", *command, env={**os.environ, "CPU": str(cpu)})
        assert found["hit"] == is_a_hit and standin.call(found["path"], "value") == [cpu]


def test_the_command_line_prints_the_path_alone_and_passes_a_failure_on(kernels, monkeypatch):
    monkeypatch.setenv("PINGUARD_KERNEL_CACHE", str(kernels.cache))
    path = Path(cli("cached", "--platform", "a2a3", "--", *kernels.command("-Wl,--verbose")).stdout.removesuffix("\n"))
    assert kernels.cache in path.parents and standin.call(path, "value") == [1]
    assert cli("cached", "--platform", "a2a3", "--", *kernels.command("-DMORE=?"), status=1).stdout == ""
    assert "is no size" in cli("cached", "--platform", "a2a3", "--max-size", "big", "--", "cc", status=2).text


def age(path, hours):
    os.utime(path, (time.time() - hours * 3600,) * 2, follow_symlinks=False)


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_past_its_size_the_least_recently_used_go_but_none_of_the_last_hour(kernels):
    paths = []
    for number in range(3):
        kernels.get(f"-DMORE={number}", max_size=1)
        paths.append(kernels.path)
    assert all(path.exists() for path in paths)
    for hours, path in zip((5, 4, 3), paths):
        age(path.parent, hours)
    assert kernels.get("-DMORE=0")[1] == "hit"
    kernels.get("-DMORE=3", max_size=size(kernels.cache) + 1000)
    assert [path.exists() for path in paths] == [True, False, True]
    assert len(list(kernels.cache.glob("*.pinguard-manifest"))) == 3


def test_prune_removes_only_what_pinguard_wrote_and_says_how_much(kernels):
    kernels.get()
    old = kernels.path
    kernels.get("-DMORE=1")
    theirs = [kernels.cache / name for name in ("notes.txt", f"{'0' * 32}/k.so")] + [old.parent / "k.disassembly"]
    for path in theirs:
        write(path, "mine")
    killed = write(kernels.cache / ".pinguard-0123456789ab.tmp/k.so", "half").parent
    for path in (old.parent, killed, theirs[1].parent):
        age(path, 72)
    before, said = size(kernels.cache), cli_json("prune", "--cache", kernels.cache, "--older-than", "2")
    assert said["kernels"] == 1 and abs(before - size(kernels.cache) - said["freed"]) < 100
    assert not old.exists() and not killed.exists() and kernels.get("-DMORE=1")[1] == "hit"
    assert "1 kernel from" in cli("prune", "--cache", kernels.cache, "--max-size", "0").stdout
    left = {path for path in kernels.cache.rglob("*") if path.is_file() and path.suffix != ".pinguard-sizes"}
    assert left == set(theirs) and kernels.get() == (1, "compiled")


def test_prune_clears_old_state_and_the_shims_of_a_project_that_is_gone(site, tmp_path):
    kept = Path(cli("shim", "--platform", "a2a3", "g++").stdout.strip())
    other = shutil.copytree(site.project, site.top / "other")
    lost = Path(cli("shim", "--platform", "a2a3", "g++", cwd=other).stdout.strip())
    shutil.rmtree(other)
    home = tmp_path / "cache/pinguard"
    theirs = write(home / "observed/notes.txt", "mine")
    for path in home.rglob("*"):
        age(path, 31 * 24)
    assert cli_json("prune")["freed"] > 0
    assert kept.exists() and not lost.exists() and list((home / "observed").iterdir()) == [theirs]
    run(sys.executable, "-m", "pinguard", "key", "--platform", "a2a3")
