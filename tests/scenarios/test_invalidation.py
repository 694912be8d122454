"""CMake's cache: what a move drops, what it keeps, and `invalidate`."""

import shutil

from pinguard import build

import standin
from support import cli, codes, rejection, write

PROBES = """
    option(FAST "help that overwrites the command line's" OFF)
    set(MODE slow CACHE STRING "edited in the cache")
    try_compile(IS_NEW ${CMAKE_BINARY_DIR}/try ${CMAKE_SOURCE_DIR}/probe.cpp
      CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${PINGUARD_CANN_ROOT}/include)
    include(CheckCXXSourceCompiles)
    set(CMAKE_REQUIRED_INCLUDES ${PINGUARD_CANN_ROOT}/include)
    file(READ probe.cpp probe)
    check_cxx_source_compiles("${probe}" HAS_NEW_API)
"""


def with_probes(site):
    write("probe.cpp", "#include <acl/acl.h>\n#if ACL_VALUE < 910\n#error old\n#endif\nint main() {}\n")
    site.one_library(PROBES)


def test_cached_checks_are_run_again_and_the_users_values_stay(site, every_cmake):
    with_probes(site)
    folder = site.built("-DFAST=ON", tools=every_cmake)
    plain = site.built(tools=every_cmake, name="plain", guarded=False)
    cache = folder.path / "CMakeCache.txt"
    cache.write_text(cache.read_text().replace("MODE:STRING=slow", "MODE:STRING=mine"))  # as ccmake would
    site.configure("-DLATER=1", tools=every_cmake)
    for version, expected in (("9.1.0", "1"), ("9.0.0", "")):
        site.link_cann(version)
        folder.build()
        assert [folder.cache(name) for name in ("HAS_NEW_API", "FAST", "MODE", "LATER")] == [
            expected,
            "ON",
            "mine",
            "1",
        ]
    site.link_cann("9.1.0")
    site.configure(tools=every_cmake, name="plain", guarded=False)
    assert plain.cache("HAS_NEW_API") == ""


def test_a_users_value_that_points_into_the_old_toolkit_fails_by_name_until_changed(site, both_generators):
    folder = site.built(f"-DASCENDCL={site.top}/cann-9.0.0/lib64/libascendcl.so", tools=both_generators)
    site.link_cann("9.1.0")
    for _ in range(2):
        assert "ASCENDCL still points into" in folder.build(status="fail").text
    site.configure("-UASCENDCL", tools=both_generators).build()
    assert folder.values()[2] == 910


def test_adopting_a_build_folder_that_was_configured_under_another_cann(site):
    site.env.setenv("ASCEND_HOME_PATH", str(site.top / "cann-9.0.0"))
    site.built("-DPLATFORM=a5", guarded=False)
    site.env.setenv("ASCEND_HOME_PATH", str(site.top / "cann-9.1.0"))
    folder = site.built()
    assert folder.values() == (40, 910, 910, 40, 910, 57)
    site.guard("a5").require(folder.runtime)


def test_invalidate_says_why_and_drops_only_what_is_stale(site, both_generators):
    folder = site.built("-DMINE=1", tools=both_generators)
    assert "nothing is stale" in cli("invalidate", folder.path).stdout
    site.pin(ptoas="0.58")
    text = cli("invalidate", "--dry-run", folder.path).stdout
    assert "built with 0.57, pins.toml requires 0.58" in text and folder.kernel.exists()
    cli("invalidate", folder.path)
    assert not folder.kernel.exists() and not (folder.path / "add.cpp.pinguard.json").exists()
    assert folder.runtime.exists()

    site.move_ptoas("0.58")
    site.link_cann("9.1.0")
    assert "cann moved from 9.0.0 to 9.1.0" in build.invalidate(folder.path)
    assert not folder.runtime.exists() and not list(folder.path.rglob("*.cpp.o"))
    assert (folder.cache("ASCENDCL"), folder.cache("MINE")) == (None, "1")
    folder.build()
    assert folder.values() == (40, 910, 910, 40, 910, 58)


def test_a_new_rule_reaches_what_is_built_already(site, both_generators):
    site.one_library("target_compile_options(host_runtime PRIVATE -DBAD)")
    folder = site.built(tools=both_generators)
    site.rule('forbid-flag = "-DBAD"')
    assert "k.cpp.o" in cli("invalidate", "--dry-run", folder.path).stdout
    assert "-DBAD" in folder.build(status="fail").text and not folder.runtime.exists()


def test_require_can_invalidate_and_still_raises(site):
    site.one_library()
    folder = site.built()
    site.guard().require(folder.runtime, invalidate=folder.path)
    site.move_isa()
    report = rejection(site.guard().require, folder.runtime, invalidate=folder.path)
    assert codes(report) == {("stale", "pto-isa")} and not folder.runtime.exists()


def test_invalidate_refuses_a_folder_that_pinguard_did_not_configure(site):
    site.one_library()
    copy = shutil.copytree(site.built().path, site.top / "copy")
    plain = site.built(name="plain", guarded=False)
    site.move_isa()
    for path in (plain.path, copy, site.project, site.top / "missing"):
        assert "pinguard configured" in cli("invalidate", path, status=2).stderr
    assert plain.runtime.exists() and (copy / "libhost_runtime.so").exists()


def test_invalidate_never_removes_a_source_in_an_in_source_build(site, both_generators):
    standin.commit(site.project)
    folder = site.built(name="project", tools=both_generators)
    write("add.cpp", "// a generated file that its user has made their own\n")
    site.move_isa()
    site.move_ptoas("0.58")
    cli("invalidate", ".")
    assert not folder.runtime.exists() and (site.project / "add.cpp").exists()
    assert standin.git(site.project, "diff", "--name-only") == "pins.toml"
