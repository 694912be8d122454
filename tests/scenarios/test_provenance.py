"""What the compiler read must be what was observed, for library targets and for `wrap`."""

import os
import shutil
import warnings

import pytest

import pinguard
from pinguard import build

import standin
from support import CCACHE, KERNEL, A, Tools, ccache_counts, cli, codes, need, rejection, run, write

CANNS_FIRST = "target_include_directories(host_runtime BEFORE PRIVATE ${PINGUARD_CANN_ROOT}/include)"


def test_canns_copy_of_a_header_fails_a_library_every_time(site, every_cmake):
    need("ccache")
    site.one_library(CANNS_FIRST)
    assert site.built(name="plain", guarded=False).value() == 7
    folder = site.configure(*CCACHE, tools=every_cmake)
    for _ in range(2):
        text = folder.build(status="fail").text
        assert "shadowed" in text and f"{site.top}/cann-9.0.0/include/pto/pto-inst.hpp" in text
    assert not folder.runtime.exists()


def test_a_waived_shadow_is_recorded_and_a_ccache_hit_is_checked_too(site, both_generators):
    need("ccache")
    site.one_library(CANNS_FIRST)
    site.env.setenv("PINGUARD_WAIVE", "shadowed")
    folder = site.built(*CCACHE, tools=both_generators)
    assert folder.value() == 7
    site.env.delenv("PINGUARD_WAIVE")
    assert codes(site.guard().verify(folder.runtime)) == {("shadowed", "pto-isa")}
    ccache_counts()
    assert "shadowed" in folder.build(status="fail").text
    assert ccache_counts() == (1, 0)


def test_a_target_declared_not_to_use_pto_isa_cannot_include_it(site, both_generators):
    site.pin('[[override]]\nwhen = { platform = "a5", artifact = "runtime" }\npins = { pto-isa = false }\n')
    site.one_library(init="PLATFORM a5")
    text = site.configure(tools=both_generators).build(status="fail").text
    assert f"{site.isa}/include/pto/pto-inst.hpp" in text and "declared not to use pto-isa" in text


def test_a_shadow_inside_a_precompiled_header_is_found(site):
    site.one_library(CANNS_FIRST + "\ntarget_precompile_headers(host_runtime PRIVATE <pto/pto-inst.hpp>)")
    assert "shadowed" in site.configure().build(status="fail").text


def test_linking_another_canns_library_fails(site):
    site.one_library(f"target_link_libraries(host_runtime PRIVATE {site.top}/cann-9.1.0/lib64/libascendcl.so)")
    assert "cann-9.1.0/lib64/libascendcl.so, of another CANN" in site.configure().build(status="fail").text


def shadow(site, *args, platform="a2a3"):
    report = rejection(site.kernel, "k.o", *args, platform=platform)
    assert not (site.project / "k.o").exists()
    [finding] = report.findings
    assert finding.code == "shadowed"
    return finding.subject, finding.found


@pytest.mark.parametrize("deps", [(), ("-MMD",), ("-MD", "-MF", "mine.d"), ("-Wp,-MMD,mine.d",)], ids=str)
def test_a_header_that_the_checkout_lacks_falls_through_to_canns(site, deps):
    header = write(site.top / "cann-9.0.0/include/pto/only_cann.hpp", "")
    write("k.cpp", KERNEL + "#include <pto/only_cann.hpp>\n")
    assert shadow(site, *deps, "-isystem", site.cann / "include") == ("pto-isa", str(header))


@pytest.mark.parametrize("deps", [("-MMD",), ("-MD", "-MF", "k.d"), ("-MMD", "-MP", "-MFk.d")], ids=str)
def test_the_users_own_dependency_file_is_still_written(site, deps):
    site.kernel("k.o", *deps)
    assert (site.project / "k.d").read_text().startswith("k.o:")


@pytest.mark.parametrize("where", ["old-clone", "project/build/_deps/isa-src", "project/third_party/pto_isa-1.0"])
def test_another_copy_of_pto_isa_is_found_wherever_it_lies(site, where):
    copy = shutil.copytree(site.isa, site.top / where)
    if "third_party" in where:
        shutil.rmtree(copy / ".git")
    assert shadow(site, f"-I{copy}/include") == ("pto-isa", f"{copy}/include/pto/pto-inst.hpp")


@pytest.mark.parametrize("where", ["vendor", "vendor/include"])
def test_a_copy_of_the_headers_in_the_project_serves_until_the_pin_moves(site, where):
    copy = shutil.copytree(site.isa / "include", site.project / where)
    site.library("k.so", f"-I{copy}")
    site.move_isa()
    run(*[word for word in site.ccec("-shared", f"-I{copy}", output="k.so") if word != "-c"])
    assert standin.call("./k.so", "pto_isa") == [40]
    assert shadow(site, f"-I{copy}") == ("pto-isa", f"{copy}/pto/common/value.hpp")
    assert standin.call(site.library(), "pto_isa") == [48]


def test_another_canns_header_is_found_through_links_and_response_files(site):
    write("k.cpp", "#include <acl.h>\n")
    standin.relink(site.project / "inc/acl.h", site.top / "cann-9.1.0/include/acl/acl.h")
    write("args.rsp", "-MMD -isystem inc")
    assert shadow(site, "@args.rsp") == ("cann", f"{site.top}/cann-9.1.0/include/acl/acl.h")


def test_a_simulator_cannot_include_cann(site):
    write("k.cpp", "#include <acl/acl.h>\n")
    assert shadow(site, "-isystem", site.cann / "include", platform="a5sim")[0] == "cann"


def test_every_source_of_one_command_is_traced(site):
    write("a.cpp", f'#include "{site.top}/cann-9.1.0/include/acl/acl.h"\n')
    write("b.cpp", "int b;")
    report = rejection(build.wrap, site.guard(), ["c++", "-shared", "-fPIC", "a.cpp", "b.cpp", "-o", "k.so"])
    assert codes(report) == {("shadowed", "cann")}


def test_the_projects_own_headers_are_no_finding_whatever_their_names(site):
    write("include/pto/pto-inst.hpp", "#define PTO_VALUE 1\n#include <acl/acl.h>\n")
    write("include/acl/acl.h", "")
    site.guard().require(site.kernel("k.o", "-Iinclude"))


def test_outside_the_project_a_new_name_is_the_pins_only_inside_a_copy_of_it(site):
    write("k.cpp", "#include <pto/extra.hpp>\n")
    header = write(site.top / "elsewhere/include/pto/extra.hpp", "")
    site.kernel("fine.o", f"-I{site.top}/elsewhere/include")
    write(site.top / "elsewhere/include/pto/pto-inst.hpp", "")
    assert shadow(site, f"-I{site.top}/elsewhere/include") == ("pto-isa", str(header))


def test_canns_pto_headers_are_fine_where_pto_isa_is_not_pinned(site):
    site.pin(pto_isa=None)
    site.guard().require(site.kernel("k.o", f"-I{site.cann}/include"))


def test_any_git_pin_is_traced(site):
    for name in ("include/tiles/tile.h", "config.h"):
        write(site.top / "tiles" / name, "")
        write(site.top / "unrelated" / name, "")
    site.pin(tiles=standin.commit(site.top / "tiles"))
    site.env.setenv("TILES_ROOT", str(site.top / "tiles"))
    write("k.cpp", "#include <config.h>\n")
    site.kernel("fine.o", f"-I{site.top}/unrelated")
    write("k.cpp", "#include <tiles/tile.h>\n")
    assert shadow(site, f"-I{site.top}/unrelated/include")[0] == "tiles"


def test_a_ccec_or_ptoas_of_another_install_is_refused_before_it_runs(site):
    other = standin.make_ptoas(site.top / "other", "0.57")
    ccec = [f"{site.top}/cann-9.1.0/bin/ccec", *site.ccec()[1:]]
    for command, pin in (
        (ccec, "cann"),
        (["env", "A=b", *ccec], "cann"),
        (["sh", "-c", " ".join(ccec)], "cann"),
        ([other / "ptoas.sh", "add.pto", "-o", "k.o"], "ptoas"),
    ):
        assert codes(rejection(build.wrap, site.guard(), command, output="k.o")) == {("shadowed", pin)}
    on_path = {"PATH": f"{site.top}/cann-9.1.0/bin:{os.environ['PATH']}"}
    assert codes(rejection(build.wrap, site.guard(), ["ccec", *ccec[1:]], env=on_path)) == {("shadowed", "cann")}
    assert not (site.project / "k.o").exists()


@pytest.mark.parametrize(
    "handling",
    ['-MD) echo "error: unknown argument -MD" >&2; exit 1;;', "-MD|-MF|*.tmp) ;;"],
    ids=["refuses", "ignores"],
)
def test_a_compiler_that_cannot_write_dependencies_is_unverified(site, handling):
    script = f'#!/bin/sh\nfor w; do shift; case $w in {handling} *) set -- "$@" "$w";; esac; done\nexec c++ "$@"\n'
    write(site.cann / "bin/ccec", script, executable=True)
    text = cli("wrap", "--platform", "a2a3", "--", *site.ccec(), status=3).stderr
    assert "no dependency output" in text and "unknown argument" not in text
    assert not (site.project / "k.o").exists()


def old_object(site, name="old.o"):
    write("old.cpp", KERNEL.replace("pto_isa", "old"))
    build.wrap(site.guard(), site.ccec(source="old.cpp", output=name), artifact="runtime", check=True)


@pytest.mark.parametrize("name", ["old.o", "libold.a"])
def test_an_old_object_or_archive_member_is_caught_at_the_link_and_again_at_load(site, name):
    old_object(site)
    run("ar", "rcs", "libold.a", "old.o")
    site.move_isa()
    site.one_library(f"target_link_libraries(host_runtime PRIVATE {site.project / name})")
    write("k.cpp", 'extern "C" int old(); extern "C" int pto_isa() { return old(); }')
    assert site.built(name="plain", guarded=False).value() == 40
    folder = site.configure()
    assert f"{name}: stale" in folder.build(status="fail").text and not folder.runtime.exists()
    folder.build(env={**os.environ, "PINGUARD_WAIVE": "pto-isa"})
    assert codes(site.guard().verify(folder.runtime)) == {("stale", "pto-isa"), ("mixed", "pto-isa")}


def test_an_old_object_in_the_build_folder_is_caught_and_then_rebuilt(site):
    site.one_library()
    folder = site.built(tools=Tools("cmake", "make"))
    [path] = folder.path.rglob("k.cpp.o")
    old = path.read_bytes()
    site.move_isa()
    folder.build()
    path.write_bytes(old)
    assert "stale" in folder.build(status="fail").text
    folder.build()
    assert folder.value() == 48


def test_an_unstamped_object_fails_the_link_and_a_waiver_is_recorded_for_good(site):
    run("c++", "-c", "-fPIC", write("bare.cpp", "int bare;"), "-o", "bare.o")
    site.one_library(f"target_sources(host_runtime PRIVATE {site.project}/bare.o)")
    folder = site.configure()
    assert "bare.o: unstamped" in folder.build(status="fail").text
    site.env.setenv("PINGUARD_WAIVE", "unstamped")
    folder.build()
    run("strip", folder.runtime)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        site.guard().require(folder.runtime)
    assert codes(site.guard(strict=True).verify(folder.runtime)) == {("unstamped", "unstamped")}
    assert "RWE" not in run("readelf", "-lW", folder.runtime).stdout


def test_a_third_partys_archive_links_but_a_half_stamped_one_does_not(site):
    run("c++", "-c", "-fPIC", write("bare.cpp", "int bare;"), "-o", "bare.o")
    run("ar", "rcs", "libthird.a", "bare.o")
    site.pin(head='third-party = ["libthird.a"]')
    site.one_library(f"target_link_libraries(host_runtime PRIVATE {site.project}/libthird.a)")
    folder = site.built()
    old_object(site)
    run("ar", "rcs", "libthird.a", "old.o")
    assert "its member bare.o has no stamp" in folder.build(status="fail").text


def test_an_old_generated_source_is_caught_when_compiled_or_included(site):
    build.wrap(site.guard(), [site.ptoas / "ptoas.sh", write("in.pto", KERNEL), "-o", "gen.cpp"], check=True)
    write("outer.cpp", '#include "gen.cpp"\n')
    build.wrap(site.guard(), site.ccec(source="outer.cpp"), check=True)
    assert any(stamp["pins"]["ptoas"].get("ran") for stamp in pinguard.read_stamps("k.o"))
    site.move_ptoas("0.58")
    for source in ("gen.cpp", "outer.cpp"):
        assert codes(rejection(build.wrap, site.guard(), site.ccec(source=source))) == {("stale", "ptoas")}
        site.cmake(f"""
            add_library(k SHARED {source})
            target_include_directories(k PRIVATE {site.isa}/include)
            pinguard_target(k ARTIFACT kernel)
        """)
        assert "gen.cpp: stale" in site.configure().build(status="fail").text


def test_an_object_from_before_a_pin_was_added_is_stale(site):
    site.pin(pto_isa=None)
    write("k.cpp", "int k;")
    old = site.kernel("old.o")
    site.pin(pto_isa=A)
    [finding] = site.guard().verify(old).findings
    assert (finding.code, finding.found, finding.expected) == ("stale", None, A)


@pytest.mark.parametrize("name", ["pto_isa", "isa"])
def test_canns_own_header_is_a_shadow_whatever_the_pin_is_called(site, name):
    site.pin(f'[pins.{name}]\ncommit = "{site.old}"\npath = "../pto-isa"\n', pto_isa=None)
    header = write(site.top / "cann-9.0.0/include/pto/only_cann.hpp", "")
    write("k.cpp", KERNEL + "#include <acl/acl.h>\n")
    site.kernel("fine.o", "-isystem", site.cann / "include")
    write("k.cpp", KERNEL + "#include <pto/only_cann.hpp>\n")
    assert shadow(site, "-isystem", site.cann / "include") == (name, str(header))


def test_a_file_of_the_checkout_outside_its_headers_must_be_the_commits(site):
    common = write(site.isa / "tests/common.h", "#define COMMON 1\n")
    site.move_isa(standin.commit(site.isa))
    write("k.cpp", f'#include "{common}"\n')
    site.kernel()
    write(common, "#define COMMON 2\n")
    assert shadow(site) == ("pto-isa", str(common))
    standin.git(site.isa, "checkout", "--", common)
    site.kernel()
