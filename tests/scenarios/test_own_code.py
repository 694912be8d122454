"""The project's own code outside CMake: what counts with and without `sources`, and what a Makefile generates."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import cli, exhaustive, rejection, run, write

RETURNS_TILE = 'extern "C" int value() { return TILE; }\n'
SHARED = ["g++", "-shared", "-fPIC", "-o", "k.so"]
SHIM = f"CXX := $(shell {sys.executable} -m pinguard shim --platform a2a3 --artifact runtime g++)\n"
RULES = """
k.so: k.o other.o ; $(CXX) -shared $^ -o $@
%.o: src/%.cpp $(CXX) ; $(CXX) -fPIC -Ifirst -Igen $(FLAGS) -c $< -o $@
"""


@pytest.fixture
def project(site):
    write("src/k.cpp", "#include <tile.h>\n" + RETURNS_TILE)
    write("src/other.cpp", "int other;\n")
    write("gen/tile.h", "#define TILE 1\n")
    site.env.setenv("PINGUARD_EXPLAIN", "1")
    return site


def value(path="k.so"):
    return standin.call(Path(path).absolute(), "value")[0]


def complaints(site, path="k.so"):
    return "".join(finding.detail() for finding in site.guard().verify(path).findings)


def compiled():
    """Runs make, and returns the objects that it compiled."""
    return sorted(line.split(": ")[1] for line in run("make").stderr.splitlines() if ": compiling" in line)


def wrapped(site, *more, **options):
    build.wrap(site.guard(), [*SHARED, "-Ifirst", "-Igen", "src/k.cpp", *more], check=True, **options)


def test_with_no_key_only_what_a_compiler_read_or_would_read_counts_and_one_build_heals(project):
    write("Makefile", SHIM + RULES)
    assert compiled() == ["k.o", "other.o"]
    for name in ("gen/unread.h", "src/new.cpp", "config.json"):
        write(name, "")
    write("Makefile", SHIM + RULES + "# a comment")
    assert not complaints(project) and run("make", "--question")
    for name, how, tile in (("gen/tile.h", "changed", 2), ("first/tile.h", "appeared", 3)):
        standin.write(Path(name).absolute(), f"#define TILE {tile}\n")
        assert value() == tile - 1 and f"{name} {how}" in complaints(project)
        assert compiled() == ["k.o"] and value() == tile and not complaints(project)


@pytest.mark.parametrize(
    ("built_with", "checked_with", "gone", "edited", "passes"),
    [
        ("", "", [], ["gen/tile.h"], False),
        ("", "", ["gen/tile.h", "src/k.cpp"], [], True),
        ("", "", ["gen/tile.h"], ["src/k.cpp"], True),  # as for another project that has a src/k.cpp too
        ('project = "a"', 'project = "a"', ["gen/tile.h"], ["src/k.cpp"], False),
        ('project = "a"', 'project = "b"', [], ["src/k.cpp"], True),
        ('project = "a"', 'sources = ["src"]', [], ["src/k.cpp"], True),
        ("", "sources = false", [], ["src/k.cpp"], True),
        ("", 'sources = ["!gen"]', [], ["gen/tile.h"], True),
        ("", 'sources = ["src"]', [], [], False),  # nothing says what the listed files were
        ("sources = false", "", [], ["src/k.cpp"], True),
        ("sources = false", 'sources = ["src"]', [], [], False),
        ('sources = ["src"]', 'sources = ["src"]', [], ["gen/tile.h"], False),
        ('sources = ["src"]', 'sources = ["src"]', ["src/k.cpp"], [], False),
        ('sources = ["src"]', 'sources = ["src"]', ["gen/tile.h"], [], True),  # generated, and cleaned up
        ('sources = ["src"]', "", [], ["src/other.cpp"], True),
    ],
)
def test_whose_sources_are_judged(project, built_with, checked_with, gone, edited, passes):
    project.pin(head=built_with)
    wrapped(project)
    project.pin(head=checked_with)
    for name in gone:
        os.remove(name)
    for name in edited:
        write(name, "// edited")
    assert project.guard().verify("k.so").ok == passes


def test_an_override_gives_a_platform_its_own_list(project):
    lists = {"a5": '["a5"]', "a5sim": "false"}
    overrides = (f'[[override]]\nwhen = {{ platform = "{name}" }}\nsources = {one}\n' for name, one in lists.items())
    project.pin(head='sources = ["mk"]', tail="".join(overrides))
    libraries = {platform: f"{platform}.so" for platform in ("a2a3", "a5", "a5sim")}
    for platform, name in libraries.items():
        build.wrap(project.guard(platform), [*SHARED[:-1], name, "-Igen", "src/k.cpp"], check=True)

    def rejected():
        return [platform for platform, name in libraries.items() if not project.guard(platform).verify(name).ok]

    for name, expected in (("a5/flags.mk", ["a5"]), ("mk/flags.mk", ["a2a3"]), ("gen/tile.h", ["a2a3", "a5"])):
        assert rejected() == []
        write(name, "new")
        assert rejected() == expected
        os.remove(name)


@pytest.mark.parametrize("name", [".config", exhaustive("mk/flags.mk")])
def test_a_listed_file_that_a_makefile_includes_counts_wherever_it_lies(project, name):
    project.pin(head='sources = ["."]')
    write("gen/tile.h", "")
    write(name, "k.o: FLAGS = -DTILE=1")
    write("Makefile", f"{SHIM}{RULES}include {name}")
    run("make")
    standin.write(Path(name).absolute(), "k.o: FLAGS = -DTILE=2")
    assert value() == 1 and f"{name} changed" in complaints(project) and not complaints(project, "k.o")
    assert compiled() == ["k.o"] and value() == 2 and not complaints(project)
    write("tests/new.h", "")
    assert "tests/new.h appeared" in complaints(project)
    assert compiled() == [] and not complaints(project) and run("make", "--question")


def test_a_file_that_the_build_adds_between_two_compiles_leaves_the_first_good(project):
    project.pin(head='sources = ["src", "gen"]')
    write("Makefile", f"{SHIM}{RULES}other.o: src/table.bin\nsrc/table.bin: k.o ; echo 1 > $@")
    run("make")
    assert not complaints(project)


def test_a_link_alone_does_not_bless_an_object_from_before_a_new_file_of_flags(project):
    project.pin(head='sources = ["src", "flags"]')
    write("gen/tile.h", "")
    rules = f"{RULES}FLAGS = -DTILE=1\n-include flags/local\n"
    write("Makefile", f"CXX = {build.shim(project.guard(), 'g++')}{rules}")
    run("make")
    write("flags/local", "FLAGS = -DTILE=2")
    for _ in range(3):
        run("make", "--assume-old=k.o", "--assume-old=other.o", "--always-make", "k.so")
        assert value() == 1 and "flags/local changed" in complaints(project)
    run("make")
    assert value() == 2 and not complaints(project)


def test_an_object_holds_the_build_files_of_its_compile_however_many_they_are(project):
    project.pin(head='sources = ["src", "flags"]')
    write("gen/tile.h", "")
    for number in range(30):
        write(f"flags/{number:02}", "FLAGS = -DTILE=1")
    write("Makefile", f"CXX = {build.shim(project.guard(), 'g++')}{RULES}include flags/29")
    write("flags/29", "FLAGS = -DTILE=2")
    run("make", "k.o")
    write("flags/29", "FLAGS = -DTILE=1")
    run("make")
    assert value() == 2 and "flags/29 changed" in complaints(project)
    assert compiled() == ["k.o"] and value() == 1 and not complaints(project)


def test_a_new_operator_counts_and_a_new_folder_that_git_ignores_does_not(project):
    project.pin(head='sources = ["."]')
    write(".gitignore", "gen/\nresults/\n")  # so gen/tile.h is generated, and all that is listed counts
    write("src/k.cpp", '#include <tile.h>\nint operators = TILE;\nextern "C" int value() { return operators; }\n')
    operators = "k.so: $(patsubst %.cpp,%.o,$(wildcard src/ops/*/*.cpp))\nCXXFLAGS = -fPIC\n"
    write("Makefile", SHIM + RULES + operators)
    run("git", "init", "-q")
    run("make")
    write("results/run1/out.json", "{}")
    write("compile_commands.json", "[]")
    assert not complaints(project)
    write("src/ops/add/add.cpp", "extern int operators;\nint added = ++operators;\n")
    assert value() == 1 and "src/ops/add/add.cpp appeared" in complaints(project)
    assert compiled() == ["add.o"] and value() == 2 and not complaints(project)


SETUP = """
import json, pinguard, setuptools
tile = str(json.load(open("cfg/tile.json")))
extension = setuptools.Extension("k", ["src/k.cpp"], ["gen"], define_macros=[("TILE", tile)])
command = pinguard.build.build_ext(pinguard.Guard(platform="a2a3"))
setuptools.setup(name="k", py_modules=[], ext_modules=[extension], cmdclass={"build_ext": command})
"""


def test_a_listed_file_that_setup_py_opens_counts(project):
    project.pin(head='sources = ["src", "cfg"]')
    write("gen/tile.h", "")
    write("setup.py", SETUP)
    write("cfg/tile.json", "1")
    run(sys.executable, "setup.py", "build_ext", "--inplace")
    [extension] = Path().glob("k.*.so")
    standin.write(Path("cfg/tile.json").absolute(), "2")
    assert value(extension) == 1 and "cfg/tile.json changed" in complaints(project, extension)
    run(sys.executable, "setup.py", "build_ext", "--inplace")
    assert value(extension) == 2 and not complaints(project, extension)


def test_an_object_does_not_grow_with_the_list_and_its_link_still_notices_any_build_file(project):
    project.pin(head='sources = ["src"]')
    for number in range(300):
        write(f"src/tables/{number:03}.json", "")
    write("Makefile", f"CXX = {build.shim(project.guard(), 'g++')}{RULES}")
    run("make")
    assert len(json.dumps(pinguard.read_stamps("k.o"))) < 1500 and not complaints(project)
    write("src/tables/299.json", "a Makefile may read this")
    os.remove("k.so")
    assert "k.so is stale: src/tables/299.json changed" in run("make").stderr
    assert "src/tables/299.json changed" in complaints(project)
    assert compiled() == [] and not complaints(project)


def test_a_large_listed_file_is_refused_by_name(project):
    project.pin(head='sources = ["src"]')
    os.truncate(write("src/data.bin", ""), 2 << 30)
    [finding] = rejection(wrapped, project).findings
    assert "src/data.bin is larger than 64 MiB" in finding.reason and '"!src/data.bin"' in finding.fix
    project.pin(head='sources = ["src", "!src/data.bin"]')
    wrapped(project)
    assert not complaints(project)


def test_a_large_listed_file_that_a_tool_read_counts(project):
    project.pin(head='sources = ["src"]')
    os.truncate(write("src/data.bin", ""), 65 << 20)
    build.wrap(project.guard(), ["sh", "-c", "echo > out.txt"], output="out.txt", inputs=["src/data.bin"], check=True)
    assert not complaints(project, "out.txt")
    os.truncate("src/data.bin", 66 << 20)
    assert "src/data.bin changed" in complaints(project, "out.txt")


def test_an_input_folder_counts_with_no_key(project):
    script = write(project.top / "make.sh", "cat gen/* > out.txt")
    for name, how in (("gen/tile.h", "changed"), ("gen/new.h", "appeared")):
        build.wrap(project.guard(), ["sh", script], output="out.txt", inputs=["gen"], check=True)
        write("src/k.cpp", name)
        assert not complaints(project, "out.txt")
        write(name, "other")
        assert f"{name} {how}" in complaints(project, "out.txt")


# The kernel cache


def variant(tile):
    return RETURNS_TILE.replace("TILE", str(tile))


@pytest.mark.parametrize("head", ["", 'sources = ["src", "jit"]'])
def test_variants_that_were_written_to_one_ignored_file_all_load(project, head):
    project.pin(head=head)
    write(".gitignore", "jit/\n")
    run("git", "init", "-q")
    command = [*SHARED, "-include", "src/other.cpp", "jit/k.cpp"]
    paths = [write("jit/k.cpp", variant(tile)) and build.cached(project.guard(), command) for tile in (1, 2)]
    assert project.guard().verify(paths[0]).ok and list(map(value, paths)) == [1, 2]
    stamps = json.dumps(pinguard.read_stamps(paths[0]))
    assert "jit/k.cpp" not in stamps and ("src/other.cpp" in stamps) == bool(head)


def test_ranks_that_give_their_text_each_get_their_own_kernel(project):
    project.pin(head='sources = ["."]')
    guard, command = project.guard(), [*SHARED, "k.cpp"]
    with ThreadPoolExecutor() as ranks:
        paths = list(
            ranks.map(lambda tile: build.cached(guard, command, source=variant(tile), cache="kept"), (1, 2, 1))
        )
    assert list(map(value, paths)) == [1, 2, 1] and paths[0] == paths[2] and not os.path.exists("k.cpp")
    again = cli("cached", "--platform", "a2a3", "--cache", "kept", "--source", "-", "--", *command, input=variant(2))
    assert again.stdout.strip() == str(paths[1]) and "compiling" not in again.stderr
    kept = shutil.copy(paths[0], project.top)
    shutil.rmtree("kept")
    assert guard.verify(kept).ok
    with pytest.raises(pinguard.PinguardError, match="on one file"):
        build.cached(guard, [*command, "src/other.cpp"], source=variant(1))


# Files that a Makefile generates

ORIGINAL = "$(PTO_ISA_ROOT)/include/pto/common/value.hpp"
MAKERS = {
    "generated": f"gen/tile.h: {ORIGINAL} ; (cat $<; echo) > $@\n",
    "copied once": f"gen/tile.h: ; cp {ORIGINAL} $@\n",
    "generated once": f"gen/tile.h: | gen ; (cat {ORIGINAL}; echo) > $@\n",
    "in two steps": f"gen/tile.h: gen/text ; (cat $<; echo) > $@\ngen/text: {ORIGINAL} ; cp $< $@\n",
    "by a marker": f"gen/tile.h: gen/done ;\ngen/done: ; touch $@; (cat {ORIGINAL}; echo) > gen/tile.h\n",
}


@pytest.mark.parametrize(
    ("maker", "lost"), [*((maker, "") for maker in MAKERS), ("generated", "records"), ("copied once", "objects")]
)
def test_a_header_that_is_made_from_the_pin_follows_its_move(project, maker, lost):
    os.remove("gen/tile.h")
    makefile = f"FLAGS = -DTILE=PTO_VALUE\n{RULES}k.o: gen/tile.h\n{MAKERS[maker]}"
    write("Makefile", SHIM + makefile)
    run("make")
    before, dates = value(), [os.path.getmtime(path) for path in Path("src").iterdir()]
    if lost == "objects":
        run("rm", "k.o", "other.o", "k.so")
        run("make", "--dry-run")  # which runs `pinguard shim`
    if lost == "records":
        shutil.rmtree(Path(build.shim(project.guard(), "g++", artifact="runtime")).parents[1] / "records")
    project.move_isa()
    os.utime(project.isa / "include/pto/common/value.hpp", (1e9, 1e9))
    run("make", "-f", "-", "--question", "gen/tile.h", input=makefile)  # make alone would keep it
    run("make")
    assert (before, value()) == (40, 48) and not complaints(project) and run("make", "--question")
    assert [os.path.getmtime(path) for path in Path("src").iterdir()] == dates


@pytest.mark.parametrize(
    "rule", ["k.o: gen/tile.h\ngen/tile.h:", "k.o: | gen/done\ngen/done:"], ids=["own rule", "marker"]
)
def test_a_move_reaches_the_rules_of_a_make_that_is_handed_the_shim(project, rule):
    os.remove("gen/tile.h")
    write("sub.mk", f"FLAGS = -DTILE=PTO_VALUE\n{RULES}{rule} ; touch $@; (cat {ORIGINAL}; echo) > gen/tile.h\n")

    def built():
        run("make", "-f", "sub.mk", f"CXX={build.shim(project.guard(), 'g++')}")
        return value()

    assert built() == 40
    project.move_isa()
    with pytest.warns(UserWarning, match="its rule has no prerequisite"):
        assert built() == 48 and not complaints(project)


@pytest.mark.parametrize("needs", ["", exhaustive("src/k.cpp")])
def test_a_rule_whose_target_is_a_folder_runs_again_after_a_move(project, needs):
    shutil.rmtree("gen")
    fills = f"k.o: | gen\ngen: {needs} ; mkdir -p gen/in && (cat {ORIGINAL}; echo) > gen/in/tile.h\n"
    write("Makefile", f"{SHIM}FLAGS = -DTILE=PTO_VALUE -Igen/in\n{RULES}{fills}")
    run("make")
    write("gen/notes", "mine")
    assert value() == 40
    project.move_isa()
    assert compiled() == ["k.o"] and value() == 48 and not complaints(project) and run("make", "--question")
    assert [path.read_text() for path in Path().glob("*gen*/notes")] == ["mine"]


@pytest.mark.parametrize(
    "rule",
    [
        "gen: ; @mkdir -p $@",
        exhaustive("gen:\n\t@echo making $@\n\t$(Q)test -d $@ || $(MKDIR) $@"),
        exhaustive(".PHONY: gen\ngen: ; touch gen/log"),
    ],
)
def test_a_move_leaves_a_folder_whose_rule_only_makes_it_or_runs_each_time(project, rule):
    write("Makefile", f"{SHIM}{RULES}k.o: | gen\n{rule}\n")
    run("make")
    project.move_isa()
    assert compiled() == [] and value() == 1 and not complaints(project) and not list(Path().glob(".gen*"))


def test_starting_over_keeps_an_edit_of_a_generated_file_and_leaves_a_third_partys_alone(project):
    project.pin(head='sources = ["src", "Makefile"]\nthird-party = ["dep"]')
    os.remove("gen/tile.h")
    write("src/tile.in", "#include <../dep/once.h>\n#define TILE 1\n")
    more = "k.o: gen/tile.h dep/once.h\ngen/tile.h: src/tile.in ; cp $< $@\n"
    more += "dep/once.h: pins.toml ; mkdir dep && echo > $@\n"
    write("Makefile", SHIM + RULES + more)
    run("make")
    write("gen/tile.h", "#define TILE 7 // mine\n")
    for line in ("# one\n", "# two\n"):
        write("Makefile", SHIM + RULES + more + line)
        said = run("make").stderr
    [kept] = Path("gen").glob(".*")
    assert "// mine" in kept.read_text() and str(kept) in said and value() == 1


def test_a_rule_with_no_prerequisite_runs_again_after_an_edit_unless_the_user_has_edited_its_output(project):
    project.pin(head='sources = ["src", "rules.mk"]')
    os.remove("gen/tile.h")
    rules = f"{SHIM}{RULES}k.o: $(HEADER)\n$(HEADER): ; echo '#define TILE $(TILE)' > $@\n"

    def built(tile):
        write("rules.mk", f"{rules}TILE = {tile}")
        run("make", "-f", "rules.mk", "HEADER=gen/tile.h")
        assert not complaints(project) and os.listdir("gen") == ["tile.h"]
        return value()

    assert (built(1), built(2)) == (1, 2)
    write("gen/tile.h", "#define TILE 7\n")
    assert (built(2), built(3)) == (7, 7)


def test_with_no_git_a_move_hides_no_edit_from_the_rule_that_reads_it(project):
    os.remove("gen/tile.h")
    write("src/other.cpp", '#include "tile.h"\n')
    write("src/tile.h", "#define TILE 1\n")
    write("Makefile", SHIM + RULES + "k.o: gen/tile.h\ngen/%.h: src/%.h ; cp $< $@\n")
    run("make")
    write("src/tile.h", "#define TILE 2\n")
    project.move_isa()
    run("make")
    assert value() == 2 and not complaints(project) and os.listdir("gen") == ["tile.h"]


def test_a_listed_file_that_make_wrote_is_generated_and_does_not_start_the_build_over_itself(project):
    project.pin(head='sources = ["src", "gen"]')
    os.remove("gen/tile.h")
    write("src/original.h", "#define TILE 1\n")
    write("Makefile", SHIM + RULES + "k.o: gen/tile.h\ngen/tile.h: ; (cat src/original.h; echo // $$$$) > $@\n")
    run("make")
    assert compiled() == [] and run("make", "--question") and not complaints(project)
    write("src/original.h", "#define TILE 2\n")
    assert value() == 1 and "src/original.h changed" in complaints(project)
    assert compiled() == ["k.o"] and value() == 2 and not complaints(project)
    assert compiled() == [] and run("make", "--question")


def test_a_header_of_an_environment_in_the_project_is_not_generated(project):
    project.pin(head='sources = ["src", "gen"]')
    write("env/conda-meta/history", "")
    write("env/include/theirs.h", "int theirs;\n")
    wrapped(project, "-include", "env/include/theirs.h")
    write("src/other.cpp", "int unread;\n")
    assert not complaints(project)


def test_a_link_names_the_object_that_a_script_did_not_compile_again(project):
    shim = build.shim(project.guard(), "g++", artifact="runtime")
    write("build.sh", f"[ -f k.o ] || {shim} -fPIC -Igen -c src/k.cpp -o k.o\n{shim} -shared k.o -o k.so")
    assert run("sh", "build.sh").stderr.count("stale") == 0
    write("gen/tile.h", "#define TILE 2\n")
    assert "gen/tile.h changed since k.o was compiled" in run("sh", "build.sh").stderr
    assert value() == 1 and "gen/tile.h changed" in complaints(project)
    os.remove("k.o")
    run("sh", "build.sh")
    assert value() == 2 and not complaints(project)
