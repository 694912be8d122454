"""One rule for the libraries in a link, under CMake, `wrap` and a shim."""

import shutil

import pytest

import pinguard
from pinguard import build

import standin
from support import KERNEL, cli, codes, exhaustive, rejection, run, write

UNSTAMPED = {("unstamped", "unstamped")}


@pytest.fixture
def site(site):
    write("core.cpp", KERNEL.replace("pto_isa", "core"))
    write("main.cpp", 'extern "C" int core(); extern "C" int pto_isa() { return core(); }')
    return site


def core(site, path, compiler="c++"):
    path = site.project / path
    path.parent.mkdir(parents=True, exist_ok=True)
    words = [compiler, "-fPIC", f"-I{site.isa}/include", "core.cpp", "-o"]
    if path.suffix == ".so":
        run(*words, path, "-shared")
    else:
        run(*words, "core.o", "-c")
        run("ar", "rcs", path, "core.o")
    return path


def link(library, output="k.so"):
    return [
        "-shared",
        "-fPIC",
        "main.cpp",
        f"-L{library.parent}",
        f"-Wl,-rpath,{library.parent}",
        "-lcore",
        "-o",
        output,
    ]


@pytest.mark.parametrize("name", ["libcore.a", "libcore.so"])
@pytest.mark.parametrize(
    ("folder", "head", "git", "passes"),
    [
        ("lib", "", "", False),
        ("../out", "", "", False),
        ("../opt/x", "", "", True),
        ("lib", "", "tracked", True),
        ("lib", 'sources = ["lib"]', "", True),
        ("lib", 'sources = ["lib"]', "untracked", False),
        ("lib", 'third-party = ["lib"]', "", True),
        (".venv/lib/python3/site-packages/torch/lib", "", "untracked", True),
        ("conda/lib", "", "untracked", True),
    ],
)
def test_which_library_needs_a_stamp(site, name, folder, head, git, passes):
    site.pin(head=head)
    write("conda/conda-meta/history", "")
    (site.top / "out").mkdir()
    if git == "untracked":
        standin.commit(site.project)
    command = ["c++", *link(core(site, f"{folder}/{name}"), "../out/k.so")]
    if git == "tracked":
        standin.commit(site.project)
    if passes:
        build.wrap(site.guard(strict=True), command, artifact="runtime", check=True)
        assert standin.call(site.top / "out/k.so", "pto_isa") == [40]
    else:
        assert codes(rejection(build.wrap, site.guard(), command, artifact="runtime")) == UNSTAMPED


@pytest.mark.parametrize("name", ["libcore.so", exhaustive("libcore.a")])
def test_a_plainly_built_library_under_a_shim_and_both_fixes(site, name):
    library = core(site, f"lib/{name}")
    site.move_isa()
    run("c++", *link(library))
    assert standin.call("./k.so", "pto_isa") == [40]
    shim = build.shim(site.guard(), "c++", artifact="runtime")
    said = run(shim, *link(library), status=1).stderr
    assert f"{name}: unstamped" in said and f'"**/{name}"' in said
    run(shim, *link(core(site, library, shim)))
    assert standin.call("./k.so", "pto_isa") == [48]
    site.pin(head=f'third-party = ["**/{name}"]')
    run(build.shim(site.guard(), "c++", artifact="runtime"), *link(core(site, library)))


@pytest.mark.parametrize("linker", ["shim", "cmake"])
def test_a_needed_library_that_is_made_again_with_no_stamp(site, linker):
    shim, top = build.shim(site.guard(), "c++", artifact="runtime"), site.project / "k.so"
    library = core(site, "lib/libcore.so", shim)
    if linker == "shim":
        run(shim, *link(library))
    else:
        site.cmake(f"add_library(k SHARED main.cpp)\npinguard_target(k)\ntarget_link_libraries(k PRIVATE {library})")
        top = site.built().path / "libk.so"
    assert {need for stamp in pinguard.read_stamps(top) for need in stamp.get("needs", ())} == {"libcore.so"}
    run("c++", "-shared", "-fPIC", f"-I{site.cann}/include", "core.cpp", "-o", library)
    assert standin.call(top, "pto_isa") == [7]
    assert codes(rejection(site.guard().require, top)) == UNSTAMPED
    assert '"**/libcore.so"' in cli("verify", top, status=3).stdout
    site.pin(head='third-party = ["**/libcore.so"]')
    assert site.guard().require(top).ok
    site.pin(head="")
    core(site, library, shim)
    assert site.guard().require(top).ok and standin.call(top, "pto_isa") == [40]


def test_the_folder_in_which_a_makefile_builds_is_a_build_folder(site):
    command = ["c++", *link(core(site, "../out/lib/libcore.a"), "bin/k.so")]
    command[command.index("main.cpp")] = site.project / "main.cpp"
    (site.top / "out/bin").mkdir()
    assert codes(rejection(build.wrap, site.guard(), command, cwd=site.top / "out")) == UNSTAMPED


def test_a_custom_commands_archive_is_refused_and_a_downloaded_one_links(site):
    download = site.top / "download"
    shutil.copytree(core(site, "../made/libcore.a").parent, download)
    body = """
        add_library(host_runtime SHARED main.cpp)
        pinguard_target(host_runtime)
        target_link_libraries(host_runtime PRIVATE ${core})
    """
    made = f"""
        set(core ${{CMAKE_BINARY_DIR}}/libcore.a)
        add_custom_command(OUTPUT ${{core}} COMMAND cp {download}/libcore.a ${{core}})
        add_custom_target(made DEPENDS ${{core}})
    """
    site.cmake(f"{made}{body}add_dependencies(host_runtime made)")
    folder = site.configure()
    assert "libcore.a: unstamped" in folder.build(status="fail").text
    fetched = f"""
        include(FetchContent)
        FetchContent_Declare(core URL {download})
        FetchContent_MakeAvailable(core)
        set(core ${{core_SOURCE_DIR}}/libcore.a)
    """
    site.cmake(fetched + body)
    folder.build()
    assert folder.value() == 40


def test_another_projects_library_that_was_built_on_another_cann(site):
    library = site.top / "other/libcore.so"
    pins = write(library.with_name("pins.toml"), 'schema = 1\nproject = "other"\n[pins]\ncann = ["9.0.0", "9.1.0"]\n')
    source = write(library.with_name("core.cpp"), '#include <acl/acl.h>\nextern "C" int core() { return ACL_VALUE; }')

    def build_the_other():
        command = ["c++", "-shared", "-fPIC", f"-I{site.cann}/include", source, "-o", library]
        build.wrap(pinguard.Guard(pins, "a2a3"), command, artifact="runtime", check=True)

    build_the_other()
    site.link_cann("9.1.0")
    command = ["c++", *link(library)]
    assert run(*command) and standin.call("./k.so", "pto_isa") == [900]
    assert codes(rejection(build.wrap, site.guard(), command, artifact="runtime")) == {("drift", "cann")}
    site.cmake(f"add_library(k SHARED main.cpp)\npinguard_target(k)\ntarget_link_libraries(k {library})")
    folder = site.configure()
    assert "libcore.so: drift" in folder.build(status="fail").text
    build_the_other()
    folder.build()
    assert standin.call(folder.path / "libk.so", "pto_isa") == [910]
