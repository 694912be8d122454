"""A toolchain that moves inside a cached compile, or inside a configure."""

import shutil
import sys

import pytest

from pinguard import build

import standin
from support import CCACHE, KERNEL, ccache_counts, codes, in_child_process, need, rejection, run, write


def meddling(site, action, name="c++"):
    """A compiler that runs `action` once, when armed: after a cache has made its key, and before it compiles."""
    armed = site.top / "armed"
    script = f"""
        #!/bin/sh
        case " $* " in *" -E "*) ;; *k.cpp*) rm '{armed}' 2>/dev/null && {{ {action}; }};; esac
        exec {standin.CXX} "$@"
    """
    return write(site.top / "bin" / name, script, executable=True), armed


def to_new(site):
    return f"git -C '{site.isa}' checkout -qf {site.new}"


@pytest.mark.parametrize("guarded", [False, True], ids=["unguarded", "guarded"])
def test_a_checkout_during_a_cached_compile_leaves_nothing_in_ccache(site, guarded):
    need("ccache")
    compiler, armed = meddling(site, to_new(site))
    site.one_library()
    options = (*CCACHE, f"-DCMAKE_CXX_COMPILER={compiler}")
    folder = site.configure(*options, guarded=guarded)
    armed.touch()
    assert ("changed while the build" in folder.build(status="fail" if guarded else 0).text) == guarded
    standin.check_out(site.isa, site.old)
    shutil.rmtree(folder.path)
    site.env.setenv("XDG_CACHE_HOME", str(site.top / "another machine"))
    assert site.built(*options, guarded=guarded).value() == (40 if guarded else 48)


@pytest.mark.parametrize("launcher", [(), ("env", "CCACHE_PREFIX=env"), ("env", "-u", "CCACHE_PREFIX")], ids=str)
def test_under_wrap_too_whatever_the_command_sets(make_site, launcher):
    need("ccache")
    site = make_site("with space")
    compiler, armed = meddling(site, to_new(site))
    command = [
        *launcher,
        "ccache",
        compiler,
        "-c",
        "-fPIC",
        f"-I{site.isa}/include",
        write("k.cpp", KERNEL),
        "-o",
        "k.o",
    ]
    armed.touch()
    assert codes(rejection(build.wrap, site.guard(), command)) == {("drift", "pto-isa")}
    standin.check_out(site.isa, site.old)
    site.env.setenv("XDG_CACHE_HOME", str(site.top / "cache"))
    ccache_counts()
    for expected in ((0, 1), (1, 0)):
        build.wrap(site.guard(), command, check=True)
        assert ccache_counts() == expected
    run("c++", "-shared", "k.o", "-o", "k.so")
    assert standin.call("./k.so", "pto_isa") == [40]


def test_a_change_that_is_no_move_is_compiled_once_and_stored(site):
    need("ccache")
    compiler, armed = meddling(site, f"git -C {site.isa} gc --quiet")
    command = ["ccache", compiler, "-c", f"-I{site.isa}/include", write("k.cpp", KERNEL), "-o", "k.o"]
    armed.touch()
    for expected in ((0, 1), (1, 0)):
        build.wrap(site.guard(), command, check=True)
        assert ccache_counts() == expected


@pytest.mark.parametrize("where", ["variable", "file"])
def test_the_users_own_prefix_still_runs(site, tmp_path, where):
    need("ccache")
    prefix = write(site.top / "distcc", f'#!/bin/sh\ntouch {site.top}/ran\nexec "$@"\n', executable=True)
    site.one_library()
    folder = site.configure(*CCACHE)
    if where == "file":
        write(tmp_path / "ccache/ccache.conf", f"prefix_command = {prefix}\n")
    else:
        site.env.setenv("CCACHE_PREFIX", str(prefix))
    folder.build()
    assert (site.top / "ran").exists()


def test_a_cached_compile_in_a_script_that_is_a_step_itself(site):
    need("ccache")
    prefix = write(site.top / "distcc", f'#!/bin/sh\necho >>{site.top}/ran\nexec "$@"\n', executable=True)
    site.env.setenv("CCACHE_PREFIX", str(prefix))
    write("k.cpp", KERNEL)
    command = f"ccache c++ -c -I{site.isa}/include k.cpp -o k.o"
    script = f"#!/bin/sh\n{sys.executable} -m pinguard wrap --platform a2a3 -- {command}\n"
    for expected in ((0, 1), (1, 0)):
        build.wrap(site.guard(), [write("build.sh", script, executable=True)], output="k.o", check=True)
        assert ccache_counts() == expected
    assert (site.top / "ran").read_text() == "\n"


def test_sccache_replaces_the_entry_at_the_next_compile_on_this_machine(site, sccache):
    compiler, armed = meddling(site, to_new(site))
    site.one_library()
    options = ("-DCMAKE_CXX_COMPILER_LAUNCHER=sccache", f"-DCMAKE_CXX_COMPILER={compiler}")
    folder = site.configure(*options)
    armed.touch()
    folder.build(status="fail")
    standin.check_out(site.isa, site.old)
    for _ in range(2):
        shutil.rmtree(folder.path)
        sccache()
        assert site.built(*options).value() == 40
    assert sccache() == (1, 0)


def test_ccache_behind_a_link_keeps_the_users_extra_files(site, tmp_path):
    need("ccache")
    extra = write(tmp_path / "extra", "one")
    write(tmp_path / "ccache/ccache.conf", f"extra_files_to_hash = {extra}\n")
    standin.relink(site.top / "masquerade/g++", shutil.which("ccache"))
    for change, expected in (("one", (0, 1)), ("one", (1, 0)), ("two", (0, 1))):
        write(extra, change)
        build.wrap(
            site.guard(), [site.top / "masquerade/g++", "-c", "runtime.cpp", "-DSIMULATOR", "-o", "k.o"], check=True
        )
        assert ccache_counts() == expected


def probing(site, before="true", after="true"):
    write("probe.cpp", "#include <pto/pto-inst.hpp>\nstatic_assert(PTO_VALUE == 48);\nint main() {}\n")
    for name, action in (("before", before), ("after", after)):
        write(
            f"{name}.sh",
            f"if [ -e {site.top}/armed ]; then {action}; fi; [ {name} = before ] || rm -f {site.top}/armed",
        )
    site.one_library("""
        execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/before.sh)
        if(NOT DEFINED IS_48)
          try_compile(IS_48 ${CMAKE_BINARY_DIR}/try ${CMAKE_SOURCE_DIR}/probe.cpp
            CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${PINGUARD_PTO_ISA_ROOT}/include)
        endif()
        find_library(ASCENDCL ascendcl PATHS ${PINGUARD_CANN_ROOT}/lib64 NO_DEFAULT_PATH)
        execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/after.sh)
        target_compile_definitions(host_runtime PRIVATE IS_48=$<BOOL:${IS_48}>)
        target_link_libraries(host_runtime PRIVATE ${ASCENDCL})
    """)
    write("k.cpp", 'extern "C" int aclLibraryValue(); extern "C" int pto_isa() { return aclLibraryValue() + IS_48; }')
    (site.top / "armed").touch()


def test_a_configure_during_which_the_pin_moved_is_done_again(site, every_cmake):
    probing(site, after=f"{to_new(site)}; sed -i s/{site.old}/{site.new}/ {site.pins}")
    assert site.built(name="plain", guarded=False).value() == 900
    site.move_isa(site.old)
    (site.top / "armed").touch()
    folder = site.built("-DMINE=kept", tools=every_cmake)
    assert (folder.value(), folder.cache("MINE")) == (901, "kept") and folder.rebuilt() == set()


def test_so_is_one_during_which_it_moved_and_moved_back(site, both_generators):
    probing(site, to_new(site), to_new(site).replace(site.new, site.old))
    assert site.built(tools=both_generators).value() == 900


def test_so_is_one_that_the_move_made_fail(site, both_generators):
    probing(site, to_new(site))
    assert "off-pin" in site.configure(tools=both_generators, status="fail").configured.text
    standin.check_out(site.isa, site.old)
    assert site.built(tools=both_generators).value() == 900


@in_child_process
def test_a_cann_link_retargeted_during_the_builds_own_configure(site, both_generators):
    probing(site, after=f"ln -sfn cann-9.1.0 {site.cann}")
    (site.top / "armed").unlink()
    folder = site.built(tools=both_generators)
    (site.top / "armed").touch()
    site.move_isa()
    folder.build()
    assert site.guard().load(folder.runtime).pto_isa() == 911


def test_a_project_that_rewrites_the_same_headers_in_each_configure_still_builds(site, both_generators):
    site.one_library("file(TOUCH ${PINGUARD_PTO_ISA_ROOT}/include/pto/pto-inst.hpp)")
    assert site.built(tools=both_generators).value() == 40


def test_a_link_in_the_middle_of_a_chain_is_watched_too(site):
    standin.relink(site.top / "current", "cann")
    site.env.setenv("ASCEND_HOME_PATH", str(site.top / "current"))
    folder = site.built()
    site.link_cann("9.1.0")
    folder.build()
    assert folder.values()[1:3] == (910, 910)
