"""The search for needed libraries, against glibc's own loader."""

import os
import random
import re
import shutil
import sys
from pathlib import Path

import pytest

from pinguard.binaries import library, loader

import standin
from support import need, run, variants

FOLDERS = ("a", "b", "c", "d")
# Prints what pinguard expects, loads the library, and prints what was mapped and what pinguard then sees.
IN_PROCESS = """if True:
    import ctypes, os, sys
    from pinguard.base.disk import Disk
    from pinguard.binaries import library, loader
    from pinguard.binaries.mapped import Mappings
    needed_here = lambda root: loader.needed(library.read(root), Mappings(Disk()).host())
    top, root, *earlier = sys.argv[1:]
    ours = lambda paths: print(*sorted({os.path.realpath(p) for p in paths if os.path.realpath(p).startswith(top)}))
    mapped = lambda: {line.split()[-1] for line in open("/proc/self/maps") if "/" in line}
    found = lambda: [root, *(one.library.path for one in needed_here(root) if one.library)]
    for path in earlier:
        ctypes.CDLL(path)
    os.environ["LD_LIBRARY_PATH"] = top + "/d"  # too late for this process
    before = mapped()
    ours([*found(), *before])
    ctypes.CDLL(root)
    ours(mapped())
    ours([*found(), *before])
"""


def expected(path):
    found = list(loader.in_a_new_process(library.read(str(path))))
    return {os.path.realpath(one.library.path) for one in found if one.library}, {
        one.name for one in found if not one.library
    }


def real(path):
    text = run("ldd", path, status=None).stdout
    return set(map(os.path.realpath, re.findall(r"(\S+) \(0x", text.partition("\n")[2]))), set(
        re.findall(r"(\S+) => not found", text)
    )


def tags(dice, top):
    spellings = (f"{top}/{{}}", "$ORIGIN/../{}", "${{ORIGIN}}/../{}/")
    folders = [dice.choice(spellings).format(name) for name in dice.sample(FOLDERS, dice.randint(0, 3))]
    kind = dice.choice(("--enable-new-dtags", "--disable-new-dtags"))
    return [f"-Wl,{kind},-rpath,{':'.join(folders)}"] if folders else []


def make_tree(top, dice):
    """Libraries 0 to 3 in some of the folders. Each needs later ones, and has search paths of either kind."""
    (top / "stubs").mkdir()
    for number in range(4):
        standin.shared_library(top / f"stubs/lib{number}.so", "", "-nostdlib")
    link = ["-Wl,--no-as-needed", f"-L{top}/stubs"]
    for folder in FOLDERS:
        (top / folder).mkdir()
    for number in range(4):
        for folder in dice.sample(FOLDERS, dice.randint(2, 4)):
            needs = [f"-l{later}" for later in range(number + 1, 4) if dice.random() < 0.6]
            soname = [f"-Wl,-soname,lib{number}.so"] if dice.randint(0, 1) else []
            is_link = dice.random() < 0.3  # then $ORIGIN is the link's folder
            path = top / (f"far/away/{folder}" if is_link else folder) / f"lib{number}.so"
            standin.shared_library(path, "", "-nostdlib", *link, *needs, *soname, *tags(dice, top))
            if is_link:
                standin.relink(top / folder / path.name, path)
    return [*link, "-l0", f"-l{dice.randint(1, 3)}"]


@variants("seed", quick=range(4), every=range(12))
def test_random_trees_are_searched_as_the_real_loader_does(tmp_path, monkeypatch, seed):
    dice = random.Random(seed)
    needs = make_tree(tmp_path, dice)
    program = tmp_path / "bin/program"
    program.parent.mkdir()
    run(standin.CXX, "-x", "c", "-", "-x", "none", "-o", program, *needs, *tags(dice, tmp_path), input="int main() {}")
    root = standin.shared_library(tmp_path / "bin/libroot.so", "", *needs, *tags(dice, tmp_path))
    for count in range(5):
        monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(f"{tmp_path}/{name}" for name in dice.sample(FOLDERS, count)))
        assert expected(program) == real(program) and expected(root) == real(root)
        earlier = dice.sample(sorted(tmp_path.glob("?/lib3.so")), count % 2)
        if count >= 3 and not real(root)[1]:
            before, mapped, after = run(sys.executable, "-c", IN_PROCESS, tmp_path, root, *earlier).stdout.splitlines()
            assert before == mapped == after


@pytest.mark.parametrize("name", ["git", "make", "ccache"])
def test_the_systems_own_programs_are_found_through_its_cache(name):
    need(name)
    path = os.path.realpath(shutil.which(name))
    assert expected(path) == real(path)


def test_the_cache_is_read_as_ldconfig_lists_it():
    listed = re.findall(r"\t(\S+) \([^)]*\) => (.*)", run("/sbin/ldconfig", "-p").stdout)
    assert list(loader.in_ld_cache()) == [path for _, path in listed]
    assert list(loader.in_ld_cache("libc.so.6")) == [path for name, path in listed if name == "libc.so.6"] != []


def test_preloads_other_architectures_empty_entries_and_paths_as_names(tmp_path, monkeypatch):
    for folder in ("foreign", ".", "preloaded"):
        standin.shared_library(tmp_path / folder / "libx.so", "", "-Wl,-soname,libx.so")
    data = bytearray(Path("foreign/libx.so").read_bytes())
    data[18:20] = b"\x15\0"
    Path("foreign/libx.so").write_bytes(data)
    by_path = standin.shared_library(tmp_path / "by/path.so", "")
    root = standin.shared_library(tmp_path / "root.so", "", "-Wl,--no-as-needed", "-L.", "-lx", str(by_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", "foreign;:preloaded")
    assert expected(root) == real(root) and {f"{tmp_path}/libx.so", str(by_path)} <= real(root)[0]
    monkeypatch.setenv("LD_PRELOAD", f"{tmp_path}/preloaded/libx.so")
    assert expected(root) == real(root) and f"{tmp_path}/libx.so" not in real(root)[0]


@pytest.mark.parametrize("kind", ["--enable-new-dtags", "--disable-new-dtags"])
def test_the_search_paths_of_a_program_that_embeds_python(tmp_path, kind):
    need("patchelf")
    python = shutil.copy(os.path.realpath(sys.executable), tmp_path / "python")
    own = run("patchelf", "--print-rpath", python).stdout.strip()
    own = own.replace("$ORIGIN", os.path.dirname(os.path.realpath(sys.executable)))
    is_rpath = kind == "--disable-new-dtags"
    force = ["--force-rpath"] if is_rpath else []
    run("patchelf", *force, "--set-rpath", f"$ORIGIN/own:{own}".rstrip(":"), python)
    for name in ("own", "x", "y"):
        (tmp_path / name).mkdir()
    env = {
        "LD_LIBRARY_PATH": f"{tmp_path}/x:{tmp_path}/own:y",
        "PYTHONHOME": sys.base_prefix,
        "PYTHONPATH": str(Path(loader.__file__).parents[2]),
    }
    code = "from pinguard.binaries import mapped; host = mapped.search_paths()"
    code += "; print(*host.variable); print(*host.rpath[:1])"
    lines = run(python, "-c", code, env=env).stdout.splitlines()
    assert lines == [f"{tmp_path}/x {tmp_path}/own y", f"{tmp_path}/own" if is_rpath else ""]
