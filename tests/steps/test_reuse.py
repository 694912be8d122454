"""`reuse` as a kernel cache, and many processes that ask for one output."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import cli, codes, need, rejection, run, write

SOURCE = '#include <pto/pto-inst.hpp>\n#include <own.h>\nextern "C" int value() { return PTO_VALUE + OWN + FLAG; }\n'


@pytest.fixture
def site(site):
    log = site.top / "asked.log"
    for cann in ("cann-9.0.0", "cann-9.1.0"):
        ccec = site.top / cann / "bin/ccec"
        write(ccec, ccec.read_text().replace("# Drops", f'echo "$*" >> {log}\n# Drops'), executable=True)
    standin.write(site.project / "k.cpp", SOURCE)
    standin.write(site.project / "own/own.h", "#define OWN 100\n")
    write("flags.rsp", "-DFLAG=0")
    os.mkdir("cache")
    site.command = [
        site.cann / "bin/ccec",
        "-shared",
        f"-I{site.isa}/include",
        "-Iown",
        "@flags.rsp",
        "k.cpp",
        "-o",
        "cache/k.so",
    ]

    def compiles(command=None, **options):
        log.write_text("")
        build.wrap(site.guard(), command or site.command, reuse=True, check=True, **options)
        return len(log.read_text().splitlines())

    site.compiles, site.log = compiles, log
    return site


def test_it_compiles_again_for_each_change_and_for_nothing_else(site):
    def env(name, value):
        return lambda: site.env.setenv(name, value)

    changes = [
        (lambda: None, 140),
        (lambda: standin.write(site.project / "k.cpp", SOURCE.replace("+ OWN", "- OWN")), -60),
        (lambda: standin.write(site.project / "own/own.h", "#define OWN 200\n"), -160),
        (lambda: write("flags.rsp", "-DFLAG=1"), -159),
        (site.move_isa, -151),
        (lambda: write(site.cann / "share/info/runtime/version.info", "Version=9.0.0\ntimestamp=1"), -151),
        (lambda: write(site.cann / "bin/ccec", (site.cann / "bin/ccec").read_text() + "\n", executable=True), -151),
        (lambda: standin.make_ptoas(site.ptoas, "0.57", 157), -151),
        (env("CPATH", "/usr/include"), -151),
        (lambda: write("cache/k.so", "damaged"), -151),
        (lambda: write("cache/.k.so.pinguard-reuse", '{"format": 1, "receipt": 3}'), -151),
    ]
    for number, (change, value) in enumerate(changes):
        change()
        assert (site.compiles(), site.compiles()) == (1, 0), number
        assert standin.call("cache/k.so", "value") == [value]
    for harmless in (
        lambda: os.utime("k.cpp"),
        lambda: write("own/other.h", ""),
        env("TERM", "x"),
        lambda: site.pin(cann=">=9"),
    ):
        harmless()
        assert site.compiles() == 0
    result = build.wrap(site.guard(), site.command, reuse=True, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_what_is_absent_is_judged_by_its_pin_and_what_is_present_must_match(site):
    site.compiles()
    standin.check_out(site.isa, site.new)
    assert codes(rejection(site.compiles)) == {("off-pin", "pto-isa")}
    for folder in (site.isa, site.ptoas):
        shutil.rmtree(folder)
    site.env.delenv("PTOAS_ROOT")
    assert site.compiles() == 0
    site.pin(ptoas="0.58")
    assert ("unverified", "ptoas") in codes(rejection(site.compiles))


def test_a_new_rule_is_not_bypassed(site):
    site.compiles()
    site.rule('forbid-flag = "-DFLAG=0"')
    assert codes(rejection(site.compiles)) == {("rule", "lesson")}


def test_a_whole_chain_is_reused_even_without_ptoas_and_a_linked_file_counts(site):
    write("in.pto", SOURCE)
    write("exports", "{ global: *; };")
    steps = [
        [site.ptoas / "ptoas.sh", "in.pto", "-o", "cache/k.cpp"],
        [
            site.cann / "bin/ccec",
            "-c",
            "-MD",
            "-MF",
            "k.d",
            f"-I{site.isa}/include",
            "-Iown",
            "-DFLAG=0",
            "cache/k.cpp",
            "-o",
            "cache/k.o",
        ],
        ["c++", "-shared", "cache/k.o", "-Wl,--version-script=exports", "-o", "cache/k.so"],
    ]

    def remade():
        before = {
            path: path.stat().st_ino for path in Path("cache").glob("k.*[pos]") if os.link(path, f"{path}.held") is None
        }
        for step in steps:
            build.wrap(site.guard(), step, reuse=True, check=True)
        found = {path.name for path in Path("cache").glob("k.*[pos]") if before.get(path) != path.stat().st_ino}
        for path in Path("cache").glob("*.held"):
            path.unlink()
        return found

    assert remade() == {"k.cpp", "k.o", "k.so"}
    os.remove("k.d")
    assert remade() == set() and "own.h" in Path("k.d").read_text()
    write("exports", "{ local: *; };")
    assert remade() == {"k.so"}
    shutil.rmtree(site.ptoas)
    assert remade() == set()


@pytest.mark.filterwarnings("ignore:.*is unknown")
def test_a_compile_whose_inputs_are_not_all_known_is_never_reused(site):
    hidden = ["sh", "-c", " ".join(map(str, site.command))]
    assert [site.compiles(hidden, output="cache/k.so") for _ in range(2)] == [1, 1]
    write("own/own.h", '#define OWN 1\nasm(".data\\n.incbin \\"flags.rsp\\"\\n.text");')
    assert [site.compiles() for _ in range(2)] == [1, 1]


def test_a_header_edited_during_the_compile_is_not_taken_for_compiled(site):
    script = write("edit.sh", '#!/bin/sh\n"$@" && sed -i s/100/200/ own/own.h\n', executable=True)
    assert site.compiles([script, *site.command]) == 2 and standin.call("cache/k.so", "value") == [240]
    site.pin(head="sources = false")
    write("own/own.h", "#define OWN 100\n")
    for value in (140, 240):
        assert site.compiles([script, *site.command]) == 1
        assert standin.call("cache/k.so", "value") == [value]


RANK = """
import os, sys, pinguard, pinguard.build
guard = pinguard.Guard("pins.toml", platform="a2a3")
print(flush=True)
sys.stdin.read()
if sys.argv[1] == "reuse" or not os.path.exists("cache/k.so"):
    pinguard.build.wrap(guard, sys.argv[2:], reuse=sys.argv[1] == "reuse", check=True)
for _ in range(200):
    guard.require(open("cache/k.so", "rb").read())
print(guard.load("cache/k.so").value())
"""


@pytest.mark.parametrize(("mode", "count"), [("reuse", 16), ("exists", 4)])
def test_many_ranks_at_once_all_get_the_whole_file(site, mode, count):
    site.log.write_text("")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    script = RANK if mode == "reuse" else RANK.replace('guard.load("cache/k.so").value()', "140")
    ranks = [subprocess.Popen([sys.executable, "-c", script, mode, *site.command], **pipes) for _ in range(count)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        rank.stdin.close()
    assert [(rank.stdout.read(), rank.wait()) for rank in ranks] == [("140\n", 0)] * count
    assert len(site.log.read_text().splitlines()) == 1 or mode == "exists"
    assert sorted(os.listdir("cache")) == ([".k.so.pinguard-reuse", "k.so"] if mode == "reuse" else ["k.so"])


def test_from_the_command_line_and_inside_another_wrap(site):
    wrap = ["wrap", "--platform", "a2a3", "--reuse", "--output", "cache/k.so", "--"]
    for _ in range(2):
        cli(*wrap, *site.command)
    assert len(site.log.read_text().splitlines()) == 1
    inner = write("inner.sh", "#!/bin/sh\n" + " ".join(map(str, ["pinguard", *wrap, *site.command])), executable=True)
    run("pinguard", *wrap, inner, timeout=60)


def test_a_missing_program_is_also_what_subprocess_would_raise(site):
    with pytest.raises(FileNotFoundError, match="cannot run no-such-program") as caught:
        build.wrap(site.guard(), ["no-such-program"], output="k.o")
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), pinguard.PinguardError) and caught.value.errno == 2


def test_a_member_of_a_thin_archive_counts(site):
    for value in (1, 2):
        write("f.c", f"int value() {{ return {value}; }}")
        site.compiles(["gcc", "-fPIC", "-c", "f.c", "-o", "f.o"])
        run("ar", "rcsTD", "libf.a", "f.o")
        site.compiles(["gcc", "-shared", "-Wl,--whole-archive", "libf.a", "-Wl,--no-whole-archive", "-o", "f.so"])
        assert standin.call("./f.so", "value") == [value]


def test_a_side_file_that_is_gone_is_made_again(site):
    write("f.c", "int f;")
    for _ in range(2):
        site.compiles(["gcc", "-g", "-gsplit-dwarf", "-c", "f.c", "-o", "f.o"])
        assert os.path.getsize("f.dwo")
        os.unlink("f.dwo")


@pytest.mark.parametrize("option", ["--write-dependencies", "--write-user-dependencies"])
def test_the_long_options_for_dependency_output_still_write_it(site, option):
    write("f.c", "int f;")
    site.compiles(["gcc", option, "-c", "f.c", "-o", "f.o"])
    assert Path("f.d").read_text().startswith("f.o: f.c")


@pytest.mark.parametrize("name", ["ccache", "ccache-4"])
def test_a_new_compiler_behind_a_link_to_ccache_compiles_again(site, name):
    need("ccache")
    real, masks = shutil.which("g++"), site.top / "masks"
    masks.mkdir()
    (masks / "g++").symlink_to(shutil.copy(shutil.which("ccache"), site.top / name))
    site.env.setenv("PATH", f"{masks}:{site.top}/compilers:{os.environ['PATH']}")
    for flag in (0, 10):
        script = f'#!/bin/sh\n[ "$1" = --version ] && exec echo {flag}\nexec {real} "$@" -DFLAG={flag}\n'
        write(site.top / "compilers/g++", script, executable=True)
        site.compiles(["g++", "-shared", f"-I{site.isa}/include", "-Iown", "k.cpp", "-o", "cache/k.so"])
        assert standin.call("cache/k.so", "value") == [140 + flag]


def test_a_command_that_reads_its_standard_input_is_never_reused(site):
    for text in ("one", "two"):
        with open(write("in.txt", text)) as stream:
            site.compiles(["sh", "-c", "cat > cache/k.txt"], output="cache/k.txt", stdin=stream)
        assert Path("cache/k.txt").read_text() == text


def test_the_same_words_in_another_folder_are_another_command(site):
    for value in (1, 2):
        write(f"{value}/f.c", f"int value() {{ return {value}; }}")
        site.compiles(["gcc", "-shared", "f.c", "-o", site.project / "cache/f.so"], cwd=str(value))
        assert standin.call("cache/f.so", "value") == [value]


def test_a_header_that_would_now_be_found_first_is_compiled(site):
    site.command.insert(1, "-Ifirst")
    assert site.compiles() == 1
    write("first/own.h", "#define OWN 200")
    assert (site.compiles(), standin.call("cache/k.so", "value")) == (1, [240])


def ptoas_in(folder, site):
    """A lone program on PATH, as users keep one in their home folder."""
    program = write(folder / "ptoas", (site.top / "ptoas/ptoas/bin/ptoas").read_text(), executable=True)
    site.env.delenv("PTOAS_ROOT")
    site.env.setenv("PATH", f"{Path(program).parent}:{os.environ['PATH']}")


def test_a_header_beside_a_lone_ptoas_is_still_the_projects(site):
    ptoas_in(site.project / "own", site)
    site.compiles()
    write("own/own.h", "#define OWN 200\n")
    assert codes(rejection(site.guard().require, "cache/k.so")) == {("stale", "sources")}


def test_the_folder_above_a_lone_ptoas_is_not_part_of_it(site, capfd):
    ptoas_in(site.top / "bin", site)
    site.pin(head='sources = ["own", "k.cpp"]')
    copy = write(site.top / "copies/own.h", "#define OWN 100\n")
    command = [f"-I{Path(copy).parent}" if word == "-Iown" else word for word in site.command]
    site.compiles(command)
    write("own/own.h", "#define OWN 200\n")
    assert codes(rejection(site.guard().require, "cache/k.so")) == {("stale", "sources")}
    site.compiles()
    write("own/own.h", "#define OWN 300\n")
    site.env.setenv("PINGUARD_EXPLAIN", "1")
    site.compiles()
    assert "since own/own.h changed" in capfd.readouterr().err


def test_a_miss_opens_no_listed_file_that_it_did_not_read(site, monkeypatch):
    site.pin(head='sources = ["own", "k.cpp"]')
    write("own/table.txt", "")
    opened, real_open = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *args, **more: opened.append(path) or real_open(path, *args, **more))
    assert site.compiles()
    names = {os.path.basename(path) for path in opened}
    assert "own.h" in names and "table.txt" not in names
