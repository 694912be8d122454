"""Random histories of one project. `make soak` runs many more steps than the suite does.

After each step, whatever verifies must return the pinned values when it is run, and on the pins one build must succeed.
"""

import itertools
import os
import shutil
import subprocess
import time

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import standin
from support import HOLDER, KERNEL, MARKED, Tools, cli, exhaustive, kill_session, need, run, write

STEPS = int(os.environ.get("PINGUARD_TEST_STEPS", "40"))
SEEDS = [int(word) for word in os.environ.get("PINGUARD_TEST_SEEDS", "1").split()]
QUICK_STEPS = 2
HISTORY = 20
PROJECT = """
    set(CMAKE_POSITION_INDEPENDENT_CODE ON)
    include_directories(${PINGUARD_PTO_ISA_ROOT}/include)
    if(NOT DEFINED IS_48)
      try_compile(IS_48 ${CMAKE_BINARY_DIR}/try ${CMAKE_SOURCE_DIR}/probe.cpp
        CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${PINGUARD_PTO_ISA_ROOT}/include)
    endif()
    find_library(ASCENDCL ascendcl PATHS ${PINGUARD_CANN_ROOT}/lib64 NO_DEFAULT_PATH)
    execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/../meddle configure)

    pinguard_command(OUTPUT marked.cpp
      COMMAND ${PINGUARD_PTOAS_EXECUTABLE} ${CMAKE_SOURCE_DIR}/marked.pto -o marked.cpp)
    pinguard_command(OUTPUT image.o DEPENDS ${CMAKE_BINARY_DIR}/marked.cpp COMMAND ccache
      ${PINGUARD_CANN_ROOT}/bin/bisheng -c --cce-aicore-only -I${PINGUARD_PTO_ISA_ROOT}/include marked.cpp -o image.o)
    add_custom_target(kernels DEPENDS image.o)

    add_library(core STATIC k.cpp)
    add_library(host_runtime SHARED host.cpp holder.cpp)
    pinguard_target(host_runtime)
    add_dependencies(host_runtime core kernels)
    target_compile_definitions(host_runtime PRIVATE IMAGE="${CMAKE_BINARY_DIR}/image.o" IS_48=$<BOOL:${IS_48}>)
    target_include_directories(host_runtime SYSTEM PRIVATE ${PINGUARD_CANN_ROOT}/include)
    target_link_libraries(host_runtime PRIVATE ${ASCENDCL})
    target_link_options(host_runtime PRIVATE "LINKER:--whole-archive,$<TARGET_FILE:core>,--no-whole-archive")
"""
SOURCES = 'sources = ["*.cpp", "*.h", "*.pto", "CMakeLists.txt"]'
HOST = """
    #include <acl/acl.h>
    #include "own.h"
    extern "C" int own() { return OWN; }
    extern "C" int probed() { return IS_48 ? 48 : 40; }
    extern "C" int cann_headers() { return ACL_VALUE; }
    extern "C" int cann_library() { return aclLibraryValue(); }
"""
CORE = KERNEL + '#include "own.h"\nextern "C" int core_own() { return OWN; }\n'
ISA, CANN = ("pto_isa", "probed", "image_isa"), ("cann_headers", "cann_library", "image_ccec")
MOVES = st.sampled_from(["checkout", "checkout and pin", "checkout and back", "cann", "source"])


class Project(RuleBasedStateMachine):
    steps = 0

    def __init__(self, site):
        super().__init__()
        self.site, self.commits = site, {40: site.old, 48: site.new}
        self.pinned = self.checked_out = 40
        self.cann, self.ptoas, self.pinned_ptoas, self.is_edited = 900, 57, 57, False
        self.saved = None
        self.write_own(1)
        site.env.setenv("CCACHE_DIR", str(site.top / "ccache"))
        for name, text in (("k.cpp", CORE), ("host.cpp", HOST), ("holder.cpp", HOLDER), ("marked.pto", MARKED)):
            standin.write(site.project / name, text)
        write("probe.cpp", "#include <pto/pto-inst.hpp>\nstatic_assert(PTO_VALUE == 48);\nint main() {}\n")
        site.cmake(PROJECT)
        site.pin(head=SOURCES)
        # Runs the script armed-WHEN, once. The compiler calls it from inside ccache, after ccache has made its key.
        write(site.top / "meddle", f"mv {site.top}/armed-$1 {site.top}/fired 2>/dev/null && sh {site.top}/fired; true")
        script = f"""
            #!/bin/sh
            case "$*" in *" -E "*|*CMakeTmp*|*CMakeScratch*) ;; *k.cpp*) hook="sh {site.top}/meddle";; esac
            ${{hook:-true}} compile; {standin.CXX} "$@" && ${{hook:-true}} compiled
        """
        write(site.top / "bin/c++", script, executable=True)

    @property
    def is_on_pins(self):
        return self.pinned == self.checked_out and not self.is_edited and self.ptoas % 100 == self.pinned_ptoas

    def configure(self):
        options = (f"-DCMAKE_CXX_COMPILER={self.site.top}/bin/c++", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
        self.folder = self.site.configure(*options, tools=Tools("cmake", self.generator), status=None)
        self.is_configured = self.folder.configured.returncode == 0
        assert self.is_configured or not self.is_on_pins or (self.site.top / "fired").exists(), (
            self.folder.configured.text
        )

    def verified(self):
        """Runs the runtime if it verifies. Returns the ptoas that its kernel came from."""
        if not self.site.guard().verify(self.folder.runtime).ok:
            return None
        *values, ptoas = standin.call(self.folder.runtime, *ISA, *CANN, "own", "core_own", "image_ptoas")
        assert (values, ptoas % 100) == ([self.pinned] * 3 + [self.cann] * 3 + [self.own] * 2, self.pinned_ptoas)
        return ptoas

    def settle(self, builds=True):
        Project.steps += 1
        self.verified()
        if builds and self.is_on_pins:
            if not self.is_configured:
                self.configure()
            self.folder.build()
            assert self.verified() == self.ptoas

    def check_out(self, value):
        standin.check_out(self.site.isa, self.commits[value])
        self.checked_out, self.is_edited = value, False

    def write_own(self, value):
        """Keeps the size and the date."""
        standin.write(self.site.project / "own.h", f"#define OWN {value}\n")
        self.own = value

    def pin(self, value):
        self.site.pin(pto_isa=self.commits[value])
        self.pinned = value

    @initialize(generator=st.sampled_from(["Ninja", "make"]))
    def start(self, generator):
        self.generator = generator
        self.configure()
        self.settle()

    @rule(checkout=st.booleans(), builds=st.booleans())
    def move_the_pin(self, checkout, builds):
        self.pin(88 - self.pinned)
        if checkout:
            self.check_out(self.pinned)
        self.settle(builds)

    @rule()
    def move_only_the_checkout(self):
        self.check_out(88 - self.checked_out)
        self.settle()

    @rule(builds=st.booleans())
    def retarget_cann(self, builds):
        self.cann = 1810 - self.cann
        self.site.link_cann(".".join(str(self.cann)))
        self.settle(builds)

    @rule(value=st.sampled_from([57, 58, 157]), pin=st.booleans())
    def swap_ptoas(self, value, pin):
        """157 is another build of 0.57."""
        standin.make_ptoas(self.site.ptoas, f"0.{value % 100}", value)
        self.ptoas, self.pinned_ptoas = value, value % 100 if pin else self.pinned_ptoas
        self.site.pin(ptoas=f"0.{self.pinned_ptoas}")
        self.settle()

    @rule()
    def edit_a_header(self):
        self.site.edit_isa(99)
        self.is_edited = True
        self.settle()

    @rule(value=st.integers(1, 3), builds=st.booleans())
    def edit_a_source(self, value, builds):
        self.write_own(value)
        self.settle(builds)

    @rule(name=st.sampled_from(["own.h", "marked.pto", "holder.cpp", "CMakeLists.txt"]), comment=st.booleans())
    def touch_or_comment(self, name, comment):
        path = self.site.project / name
        path.write_text(path.read_text() + ("\n" if comment else ""))
        self.settle()

    @precondition(lambda self: self.is_configured and self.is_on_pins)
    @rule(head=st.sampled_from(["", 'sources = ["."]', f'project = "named"\n{SOURCES}']), builds=st.integers(1, 2))
    def build_with_other_settings_for_a_while(self, head, builds):
        self.site.pin(head=head)
        for _ in range(builds):
            self.folder.build()
        self.site.pin(head=SOURCES)
        self.settle()

    @precondition(lambda self: not self.is_on_pins)
    @rule(tries_first=st.booleans())
    def return_to_the_pins(self, tries_first):
        if tries_first and self.is_configured:
            assert "off-pin" in self.folder.build(status="fail").text
        self.restore_pins()
        self.settle()

    def restore_pins(self):
        standin.git(self.site.isa, "read-tree", "--empty")  # git would miss an edit that keeps size and date
        self.check_out(self.pinned)
        self.pinned_ptoas = self.ptoas % 100
        self.site.pin(ptoas=f"0.{self.pinned_ptoas}")

    def give_the_build_work(self):
        self.pin(88 - self.pinned)
        self.restore_pins()
        if not self.is_configured:
            self.configure()

    @rule(delay=st.integers(0, 12))
    def kill_a_build(self, delay):
        self.give_the_build_work()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(["cmake", "--build", self.folder.path], start_new_session=True, **quiet) as process:
            time.sleep(delay / 6)
            kill_session(process.pid)
        self.settle()

    @rule(when=st.sampled_from(["compile", "configure"]), move=MOVES, undone=st.booleans(), wiped=st.booleans())
    def move_during(self, when, move, undone, wiped):
        self.give_the_build_work()
        site, before = self.site, (self.pinned, self.own)
        if when == "compile":  # or the compiler might not run
            shutil.rmtree(site.top / "ccache", ignore_errors=True)
            for path in self.folder.path.rglob("k.cpp.o"):
                path.unlink()
        other = 88 - self.pinned
        there, back = (f"git -C {site.isa} checkout -qf {self.commits[value]}\n" for value in (other, self.pinned))
        script = {
            "checkout": there,
            "checkout and pin": f"{there}sed -i s/{self.commits[self.pinned]}/{self.commits[other]}/ {site.pins}",
            "checkout and back": there + back if when == "configure" else there,
            "source": f"echo '#define OWN {self.own % 3 + 1}' > {site.project}/own.h",
            "cann": f"ln -sfn cann-{'.'.join(str(1810 - self.cann))} {site.cann}",
        }[move]
        write(site.top / f"armed-{when}", script)
        if (move, when) == ("checkout and back", "compile"):
            write(site.top / "armed-compiled", back)
        self.configure() if when == "configure" else self.folder.build(status=None)
        (site.top / "fired").unlink()
        if move == "cann":
            self.cann = 1810 - self.cann
        elif move == "source":
            self.own = self.own % 3 + 1
        elif move != "checkout and back":
            self.checked_out = other
            self.pin(other if move == "checkout and pin" else self.pinned)
        self.verified()
        if undone:
            self.pin(before[0])
            self.write_own(before[1])
            self.restore_pins()
        if wiped:
            shutil.rmtree(self.folder.path)
            self.is_configured = False
        self.settle()

    @precondition(lambda self: self.is_configured)
    @rule()
    def copy_the_build_folder(self):
        self.saved = self.generator
        shutil.rmtree(self.site.top / "saved", ignore_errors=True)
        run("cp", "-a", self.folder.path, self.site.top / "saved")
        self.settle()

    @precondition(lambda self: self.saved)
    @rule(keeps_dates=st.booleans())
    def restore_the_build_folder(self, keeps_dates):
        shutil.rmtree(self.folder.path, ignore_errors=True)
        run("cp", "-a" if keeps_dates else "-r", self.site.top / "saved", self.folder.path)
        self.generator, self.is_configured = self.saved, True
        self.settle()

    @rule()
    def change_the_generator(self):
        """As `cmake --fresh` does, which leaves the outputs."""
        (self.folder.path / "CMakeCache.txt").unlink(missing_ok=True)
        shutil.rmtree(self.folder.path / "CMakeFiles", ignore_errors=True)
        self.generator, self.is_configured = {"Ninja": "make", "make": "Ninja"}[self.generator], False
        self.settle()

    @rule(ahead=st.sampled_from([3600, 0]))
    def date_the_outputs_then_move(self, ahead):
        """As after a clock that ran ahead, or on a file system that keeps whole seconds."""
        for path in (one for one in self.folder.path.rglob("*") if one.suffix in (".o", ".a", ".so", ".cpp")):
            os.utime(path, (int(time.time()) + ahead,) * 2)
        self.give_the_build_work()
        self.settle()

    @precondition(lambda self: self.is_configured)
    @rule()
    def invalidate_a_copy(self):
        copy, before = self.site.top / "copy", set(self.folder.path.rglob("*"))
        run("cp", "-a", self.folder.path, copy)
        (copy / "CMakeCache.txt").unlink()
        self.site.configure(tools=Tools("cmake", self.generator), name="copy", status=None)
        self.pin(88 - self.pinned)
        cli("invalidate", copy, status=None)
        self.pin(88 - self.pinned)
        assert set(self.folder.path.rglob("*")) == before
        shutil.rmtree(copy)
        self.settle()

    @precondition(lambda self: self.is_configured and self.is_on_pins)
    @rule()
    def set_an_option_then_move(self):
        name = f"MINE_{Project.steps}"
        # Each option has its own script. An edited one would be refused, since its old entry stays in the cache.
        script = write(self.site.top / f"{name}.cmake", f'set({name} ON CACHE BOOL "")')
        run("cmake", "-C", script, self.folder.path)
        self.give_the_build_work()
        self.settle()
        assert self.folder.cache(name) == "ON"

    @rule()
    def leave_an_ignored_file_in_the_checkout(self):
        write(self.site.isa / ".git/info/exclude", "*.log\n")
        write(self.site.isa / "include/build.log", str(Project.steps))
        self.settle()

    def teardown(self):
        os.chdir(self.site.top.parent)
        shutil.rmtree(self.site.top)


@pytest.mark.parametrize("number", SEEDS)
@pytest.mark.parametrize("steps", [QUICK_STEPS, exhaustive(STEPS)])
def test_no_history_puts_stale_code_under_a_good_stamp(make_site, number, steps):
    need("ccache")
    names, Project.steps = itertools.count(), 0
    for attempt in itertools.count():  # Hypothesis ends many histories early, so steps are counted
        machine = seed(number * 1000 + attempt)(lambda: Project(make_site(f"site{next(names)}")))
        options = {
            "stateful_step_count": min(HISTORY, steps),
            "phases": [Phase.generate],
            "suppress_health_check": list(HealthCheck),
        }
        run_state_machine_as_test(machine, settings=settings(max_examples=2, derandomize=False, **options))
        if Project.steps >= steps:
            break
    print(f"{Project.steps} steps")
