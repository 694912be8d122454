"""Projects that are put together at random, and edited at random. Each state is compared with a fresh unguarded build.

Whatever passes must return what the fresh build returns, and one build must make it pass. The fresh build runs in the
shell of the user's configure, and each guarded build in another. `make soak` runs this long.
"""

import itertools
import os
import random
import shutil
import sys
import textwrap
from pathlib import Path

import project_parts as parts
import pytest

import pinguard

import standin
from support import ROOT, Tools, copy_checkout, run, variants

SOAKS = "PINGUARD_TEST_PROJECTS" in os.environ
SEEDS = range(100, 100 + int(os.environ["PINGUARD_TEST_PROJECTS"])) if SOAKS else range(1, 4)
STEPS = 12 if SOAKS else 5
SOURCES = """sources = ["src", "include", "libs", "kernels", "gen", "templates", "cmake", "ops", "cfg",
           "tools/named.cfg", "CMakeLists.txt", "Makefile"]"""
MAKEFILE = """\
SOURCES := src/main.cpp $(wildcard src/uses/*.cpp)
FLAGS := -fPIC -MD -MP -I$(B)
.DEFAULT_GOAL := $(B)/libhost_runtime.so
{parts}
OBJECTS := $(SOURCES:%.cpp=$(B)/%.o)
$(B)/libhost_runtime.so: $(OBJECTS)
\t$(CXX) -shared $(OBJECTS) -o $@
$(B)/%.o: %.cpp | $(HEADERS)
\tmkdir -p $(@D) && $(CXX) $(FLAGS) -c $< -o $@
-include $(OBJECTS:.o=.d)
"""


class StaleCodePassed(AssertionError):
    pass


class Files:
    """The project's files, and the variables that its builds may meet."""

    def __init__(self, site, seed):
        self.site, self.random, self._numbers = site, random.Random(seed), itertools.count(1000, 37)
        self._variables = {}

    def vary(self, name, users, *others):
        """The user configures with the first value. None stands for no value."""
        self._variables[name] = (users, *others)
        self.site.env.setenv(name, str(users)) if users else self.site.env.delenv(name, raising=False)

    def another_shell(self):
        variables = {**os.environ, **{name: self.random.choice(values) for name, values in self._variables.items()}}
        return {name: str(value) for name, value in variables.items() if value is not None}

    def number(self):
        return next(self._numbers)

    def write(self, name, text):
        path = standin.write(Path(name).absolute(), text)
        if self.random.random() < 0.5:
            os.utime(path)


class Project:
    def __init__(self, tool, files, chosen, has_a_list=True, checkout=ROOT):
        """`checkout` has the pinguard that builds it."""
        self.site = site = files.site
        self.tool, self.files, self.has_a_list, self.checkout = tool, files, has_a_list, checkout
        for path in site.project.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        site.pin(head=SOURCES if has_a_list else "")
        files.write("src/unread.h", "")
        files.write("src/main.cpp", 'int total;\nextern "C" int value() { return total; }\n')
        self.parts = [part(files) for part in chosen]
        self.options = ["-DCMAKE_TOOLCHAIN_FILE=cmake/toolchain.cmake"] if parts.ToolchainFile in chosen else []
        if tool == "shim":
            files.write("Makefile", MAKEFILE.format(parts="\n".join(part.make for part in self.parts)))
        else:
            start = "set(CMAKE_POSITION_INDEPENDENT_CODE ON)\nfile(GLOB uses src/uses/*.cpp)\n"
            start += "add_library(host_runtime SHARED src/main.cpp ${uses})\npinguard_target(host_runtime)\n"
            start += "target_include_directories(host_runtime PRIVATE ${CMAKE_BINARY_DIR})\n"
            site.cmake(start + "\n".join(textwrap.dedent(part.cmake) for part in self.parts))
            self.folder = site.configure(*self.options, tools=Tools("cmake", tool))
        self.library = site.top / "build/libhost_runtime.so"

    def _make(self, compiler, folder):
        run("make", "-j2", f"B={self.site.top / folder}", f"CXX={compiler}")

    def build(self):
        if self.tool == "shim":
            environment = {**os.environ, "PYTHONPATH": str(self.checkout)}
            shim = run(sys.executable, "-m", "pinguard", "shim", "--platform", "a2a3", "g++", env=environment)
            self._make(shim.stdout.strip(), "build")
        else:
            self.folder.build(env=self.files.another_shell())

    def fresh_value(self):
        shutil.rmtree(self.site.top / "fresh", ignore_errors=True)
        if self.tool == "shim":
            self._make("g++", "fresh")
        else:
            self.site.built(*self.options, name="fresh", guarded=False)
        return standin.call(self.site.top / "fresh/libhost_runtime.so", "value")

    def findings(self):
        report = pinguard.Guard(self.site.pins, platform="a2a3").verify(self.library)
        return [finding.detail() for finding in report.findings]

    def make_noise(self):
        """Changes that can reach no code."""
        names = ["src/NOTES.md", "src/.main.cpp.swp", "src/uses/build.log", "tests/test_it.py", "tests/test_it.cpp"]
        if not (self.has_a_list and any(part.makes_all_count for part in self.parts)):
            names.append("src/unread.h")
        if not self.has_a_list:
            names += ["src/unread.json", f"src/unread{self.files.number()}.h"]
        self.files.write(self.files.random.choice(names), f"// {self.files.number()}\n")
        os.utime(self.files.random.choice(sorted(path for path in Path("src").rglob("*") if path.is_file())))


def play(project, steps):
    choose = project.files.random
    project.build()
    for step in range(steps):
        project.make_noise()
        assert project.findings() == [], f"step {step}: a false alarm, or the last build did not heal it"
        edited = choose.sample(project.parts, min(choose.choice([1, 1, 2]), len(project.parts)))
        before = list(Path().rglob("*"))
        for part in edited:
            part.edit()
        may_pass = not project.has_a_list and not all(map(os.path.lexists, before))  # a file that is gone is no change
        expected, what = project.fresh_value(), f"step {step}, {[type(part).__name__ for part in edited]}"
        if not (may_pass or project.findings()) and standin.call(project.library, "value") != expected:
            raise StaleCodePassed(f"{what}: before the build")
        project.build()
        assert project.findings() == [], f"{what}: one build did not heal it"
        if standin.call(project.library, "value") != expected:
            raise StaleCodePassed(f"{what}: after the build")


@variants(("tool", "seed"), [("Ninja", SEEDS[0])], itertools.product(["Ninja", "make", "shim"], SEEDS))
def test_what_passes_is_what_a_fresh_build_gives(site, tool, seed):
    files, has_a_list = Files(site, f"{tool} {seed}"), seed % 3 != 2
    possible = [part for part in parts.PARTS if has_a_list or not part.needs_a_list]
    possible = [part for part in possible if tool != "shim" or part.make is not None]
    chosen = files.random.sample(possible, min(files.random.randint(4, 8), len(possible)))
    print("parts:", *(part.__name__ for part in chosen), "with `sources`" if has_a_list else "with no `sources`")
    play(Project(tool, files, chosen, has_a_list), STEPS)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("module", "function", "part"),
    [
        ("steps/recorder.py", "_facts_about_headers", parts.Shadow),
        ("steps/untraced.py", "_contents", parts.Setting),
        ("steps/untraced.py", "_names", parts.Operators),
    ],
)
def test_it_fails_when_a_rule_is_switched_off(make_site, tmp_path, module, function, part):
    play(Project("shim", Files(make_site("with"), 1), [part], part.needs_a_list), steps=3)
    checkout = copy_checkout(tmp_path / "without a rule")
    with open(checkout / "pinguard" / module, "a") as stream:
        stream.write(f"\n{function} = lambda *arguments: set()\n")
    with pytest.raises(StaleCodePassed):
        play(Project("shim", Files(make_site("without"), 1), [part], part.needs_a_list, checkout), steps=3)
