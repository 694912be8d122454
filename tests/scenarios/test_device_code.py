"""Kernels that are embedded in host libraries, and the signature of the compiler that made them."""

import os
from pathlib import Path

import pytest

import pinguard
from pinguard import build

import standin
from support import CCACHE, HOLDER, MARKED, cli, codes, exhaustive, in_child_process, need, rejection, run, write

COMPILE = (
    "${PINGUARD_CANN_ROOT}/bin/bisheng -c --cce-aicore-only -I${PINGUARD_PTO_ISA_ROOT}/include marked.cpp -o image.o"
)
UNSTAMPED = {("unstamped", "unstamped")}


def embedding(site, command="pinguard_command(", more=""):
    write("marked.pto", MARKED)
    write("holder.cpp", HOLDER)
    site.cmake(f"""
        pinguard_command(OUTPUT marked.cpp DEPENDS marked.pto
          COMMAND ${{PINGUARD_PTOAS_EXECUTABLE}} ${{CMAKE_SOURCE_DIR}}/marked.pto -o marked.cpp)
        {command} OUTPUT image.o DEPENDS ${{CMAKE_BINARY_DIR}}/marked.cpp COMMAND {COMPILE})
        add_custom_target(kernels DEPENDS image.o)
        add_library(host_runtime SHARED holder.cpp)
        target_compile_definitions(host_runtime PRIVATE IMAGE="${{CMAKE_BINARY_DIR}}/image.o")
        add_dependencies(host_runtime kernels)
        pinguard_target(host_runtime)
        {more}
    """)


def embedded(library):
    return standin.call(library, "image_isa", "image_ccec", "image_ptoas")


def test_a_kernel_from_a_plain_custom_command_fails_the_link_by_name(site, both_generators):
    embedding(site, "add_custom_command(")
    plain = site.built(name="plain", guarded=False, tools=both_generators)
    folder = site.configure(tools=both_generators)
    site.link_cann("9.1.0")
    plain.build()
    assert embedded(plain.runtime) == [40, 900, 57]
    for _ in range(2):
        text = folder.build(status="fail").text
        assert "unstamped" in text and "it embeds image.o (through " in text and not folder.runtime.exists()
    embedding(site)
    folder.build()
    assert embedded(folder.runtime) == [40, 910, 57]


def follows_ptoas_and_its_source(site, folder):
    run("strip", folder.runtime)
    site.move_ptoas("0.58")
    assert codes(site.guard().verify(folder.runtime)) == {("stale", "ptoas")}
    assert folder.rebuilt() >= {"image.o", "libhost_runtime.so"}
    assert embedded(folder.runtime) == [40, 900, 58]
    site.guard().require(folder.runtime)
    write("marked.pto", MARKED.replace("PTO_VALUE,", "PTO_VALUE + 1,"))
    folder.build("-j4")
    assert embedded(folder.runtime) == [41, 900, 58] and folder.rebuilt() == set()


@pytest.mark.parametrize("sidecar", ["", exhaustive("SIDECAR")])
def test_one_build_embeds_the_new_image(site, every_cmake, sidecar):
    embedding(site, f"pinguard_command({sidecar}")
    follows_ptoas_and_its_source(site, site.built(tools=every_cmake))


def test_without_pinguard_the_old_image_stays(site, both_generators):
    embedding(site)
    folder = site.built(tools=both_generators, guarded=False)
    write("marked.pto", MARKED.replace("PTO_VALUE,", "PTO_VALUE + 1,"))
    assert "image.o" in folder.rebuilt() and embedded(folder.runtime) == [40, 900, 57]


def test_under_lto_the_link_is_what_embeds(site, both_generators):
    embedding(site)
    follows_ptoas_and_its_source(site, site.built("-DCMAKE_CXX_FLAGS=-flto -flto-partition=one", tools=both_generators))


@pytest.mark.exhaustive
def test_sccache_cannot_replay_an_old_image(site, sccache):
    embedding(site)
    follows_ptoas_and_its_source(site, site.built("-DCMAKE_CXX_COMPILER_LAUNCHER=sccache"))


def image(site, cann="cann", name="image.o"):
    write("marked.cpp", MARKED)
    return [
        site.top / cann / "bin/bisheng",
        "-c",
        "--cce-aicore-only",
        f"-I{site.isa}/include",
        "marked.cpp",
        "-o",
        name,
    ]


def holding(compiler="c++", *args, name="image.o"):
    return [compiler, "-c", "-fPIC", f'-DIMAGE="{name}"', *args, write("holder.cpp", HOLDER), "-o", "holder.o"]


LINK = ["c++", "-shared", "holder.o", "-o", "host.so"]


@pytest.mark.parametrize("sidecar", [False, True])
def test_wrap_joins_an_images_stamps_and_refuses_one_with_none(site, sidecar):
    guard, name = site.guard(strict=True), "kernels/image.o"
    os.mkdir("kernels")
    run(*image(site, name=name))
    build.wrap(guard, holding(name=name), artifact="runtime", check=True)
    assert codes(rejection(build.wrap, guard, LINK, artifact="runtime")) == UNSTAMPED
    build.wrap(guard, image(site, name=name), sidecar=sidecar, check=True)
    for command in (holding(name=name), LINK, ["strip", "host.so", "-o", "stripped.so"]):
        build.wrap(guard, command, artifact="runtime", check=True)
    site.move_ptoas("0.58")
    assert codes(site.guard().verify("stripped.so")) == {("stale", "ptoas")}


def test_wrap_adds_an_embedded_image_to_the_commands_own_dependency_file(site):
    run(*image(site, name="image.o"))
    build.wrap(site.guard(), [*holding(name="image.o"), "-MD", "-MF", "holder.d"], artifact="runtime", check=True)
    assert Path("holder.d").read_text().split().count("image.o") == 1


def test_an_image_that_a_guarded_bisheng_compile_made_needs_no_stamp_but_a_sections_name_proves_nothing(site):
    run(*image(site))
    section = '-DSECTION=".aicore_binary"'
    build.wrap(site.guard(), holding(site.cann / "bin/bisheng", section), artifact="runtime", check=True)
    build.wrap(site.guard(strict=True), LINK, artifact="runtime", check=True)
    for command in (holding("c++", section), holding(site.cann / "bin/bisheng")):
        build.wrap(site.guard(), command, artifact="runtime", check=True)
        link = [*LINK, site.kernel("signed.o")]
        assert codes(rejection(build.wrap, site.guard(), link, artifact="runtime")) == UNSTAMPED


@in_child_process
def test_a_third_partys_archive_may_hold_images_and_another_canns_signature(site):
    run(*image(site, "cann-9.1.0"))
    run(*holding(site.top / "cann-9.1.0/bin/bisheng"))
    run("ar", "rcs", site.top / "libthird.a", "holder.o")
    site.one_library(f"target_link_libraries(host_runtime PRIVATE {site.top}/libthird.a -Wl,-u,image_ccec)")
    folder = site.configure()
    assert "warning" not in folder.build().text
    assert site.guard().load(folder.runtime).image_ccec() == 910


def test_a_script_that_runs_another_canns_compiler_is_known_by_its_signature(site):
    write("k.cpp", 'extern "C" int pto_isa() { return CCEC_VALUE; }')
    for name in ("compile.sh", "bin/g++"):
        script = write(site.top / name, f'#!/bin/sh\nexec {site.top}/cann-9.1.0/bin/ccec "$@"\n', executable=True)
        command = [script, "-shared", "k.cpp", "-o", "k.so"]
        run(*command)
        assert standin.call("./k.so", "pto_isa") == [910]
        [finding] = rejection(build.wrap, site.guard(), command).findings
        assert (finding.code, finding.subject) == ("shadowed", "cann") and ".910+08:00 clang" in finding.found
    site.one_library()
    folder = site.configure(f"-DCMAKE_CXX_COMPILER={script}")
    assert "it was compiled by" in folder.build(status="fail").text
    site.link_cann("9.1.0")
    folder.build()
    site.guard().require(folder.runtime)


def test_an_input_from_another_build_of_the_same_release_is_no_shadow(site):
    site.kernel()
    standin.make_cann(site.top / "cann-9.0.0", "9.0.0", 901)
    build.wrap(site.guard(strict=True), [site.cann / "bin/ld.lld", "k.o", "-o", "k.so"], check=True)
    assert len(pinguard.read_stamps("k.so")) == 2


def test_a_signature_with_a_month_in_place_of_a_date_names_that_compiler(site):
    signature = "BiSheng Compiler 202505 clang version 15.0.5 (clang-5c68a1cb1231 flang-5c68a1cb1231)"
    standin.make_cann(site.top / "cann-9.1.0", "9.1.0", 910, signature=signature)
    script = write("compile.sh", f'#!/bin/sh\nexec {site.top}/cann-9.1.0/bin/bisheng "$@"\n', executable=True)
    [finding] = rejection(build.wrap, site.guard(), [script, *image(site)[1:]]).findings
    assert (finding.code, finding.found) == ("shadowed", signature)
    site.link_cann("9.1.0")
    build.wrap(site.guard(strict=True), image(site), check=True)


@pytest.mark.parametrize("silent", ["output", "compiler"])
def test_with_no_signature_to_compare_it_is_unverified(site, silent):
    need("sed")
    if silent == "output":
        write(site.cann / "bin/signature.s", "")
    else:
        run("sed", "-i", "/--version/d", site.cann / "bin/ccec")
    wrap = ("wrap", "--platform", "a2a3")
    assert "unverified" in cli(*wrap, "--", *image(site), status=3).stderr and not os.path.exists("image.o")
    assert "is unknown" in cli(*wrap, "--", *image(site), env={**os.environ, "PINGUARD_WAIVE": "unverified"}).stderr
    assert site.guard().verify("image.o").ok
    standin.make_cann(site.top / "cann-9.0.0", "9.0.0", 900)
    cli(*wrap, "--strict", "--", *image(site))


@pytest.mark.parametrize(
    ("flag", "platform"),
    [
        ("--cce-aicore-arch=dav-c220-vec", "a2a3"),
        ("--cce-aicore-arch=dav-c310-cube", "a5"),
        ("--npu-arch=dav-3510", "a5"),
    ],
)
def test_a_flag_that_names_another_chip(site, flag, platform):
    other = {"a2a3": "a5", "a5": "a2a3"}[platform]
    site.guard(platform).require(site.kernel("k.o", flag, platform=platform))
    assert codes(rejection(site.kernel, "wrong.o", flag, platform=other)) == {("wrong-target", "wrong-target")}
    site.kernel("unknown.o", flag.partition("=")[0] + "=dav-c999", platform=other)


@pytest.mark.parametrize("cache", ["ccache", exhaustive("thinlto")])
def test_no_other_cache_can_replay_an_old_image(site, cache):
    need("ccache", "clang++", "ld.lld")
    embedding(site)
    write("holder.cpp", HOLDER.replace(".incbin", '.inc" "bin'))  # ccache looks for that word
    lto = ["-DCMAKE_CXX_COMPILER=clang++", "-DCMAKE_CXX_FLAGS=-flto=thin"]
    lto += ["-DCMAKE_SHARED_LINKER_FLAGS=-fuse-ld=lld -Wl,--thinlto-cache-dir=lto"]
    follows_ptoas_and_its_source(site, site.built(*(lto if cache == "thinlto" else CCACHE)))


def test_a_static_library_has_its_images_stamps_too(site):
    embedding(site)
    write("CMakeLists.txt", (site.project / "CMakeLists.txt").read_text().replace("SHARED", "STATIC"))
    archive = site.built().path / "libhost_runtime.a"
    site.move_ptoas("0.58")
    assert codes(site.guard().verify(archive)) == {("stale", "ptoas")}
