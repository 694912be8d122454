"""Which libraries and sub-builds a target reaches, and the targets that each is then built for."""

import pytest

from pinguard.cmake import sub_builds
from pinguard.cmake.graph import Graph, target_sets_of_libraries
from pinguard.cmake.protocol import Group


def group(kind, **fields):
    return Group(kind, {key: [value] if isinstance(value, str) else value for key, value in fields.items()})


def library(name, kind="STATIC", **properties):
    return group("target", name=name, type=f"{kind}_LIBRARY", **properties)


def imported(name, **properties):
    return library(name, imported="yes", **properties)


def external(name, **fields):
    places = {"SOURCE_DIR": f"/project/{name}", "BINARY_DIR": f"/build/{name}-build", "INSTALL_DIR": f"/build/{name}"}
    return group("external", name=name, **{**places, **fields})


def graph_of(groups):
    return Graph(groups, ("/project", "/build"), sub_builds.read(groups, "/build", ""))


def row(name, *others, reaches="core", **properties):
    """`properties` are those of the target top. There is also a static library core, unless `others` has its own."""
    core = [] if any(one.one("name") == "core" for one in others) else [library("core")]
    return pytest.param([library("top", "SHARED", **properties), *core, *others], set(reaches.split()), id=name)


WHOLE = "LINKER:--whole-archive,$<TARGET_FILE:core>,--no-whole-archive"
INNER, IN_DEPS = "/build/inner/lib/libinner.a", "/build/deps/lib/libinner.a"
ROWS = [
    row("not linked", LINK_LIBRARIES="m;score", reaches=""),
    # How a library is named
    row("by name", LINK_LIBRARIES="m;core"),
    row("by an alias", group("alias", name="ns::core", of="core"), LINK_LIBRARIES="ns::core"),
    row("in an option", LINK_OPTIONS=WHOLE),
    row("in LINK_FLAGS", LINK_FLAGS="-Wl,--whole-archive libcore.a"),
    row("by its path", LINK_LIBRARIES="/build/libcore.a"),
    row("by -l", LINK_LIBRARIES="-L/build;-lcore"),
    row("by -l in an option", LINK_OPTIONS="-lcore"),
    row("a namesake outside the project", LINK_LIBRARIES="/opt/libcore.a", reaches=""),
    row("a folder of its name", LINK_LIBRARIES="/opt/core/libother.so", reaches=""),
    row("its objects", library("core", "OBJECT"), SOURCES="TARGET_OBJECTS:core"),
    row("a shared library", library("core", "SHARED"), LINK_LIBRARIES="core"),
    row("by its OUTPUT_NAME", library("core", OUTPUT_NAME="x"), LINK_LIBRARIES="/build/libx.a"),
    row("by a file name that it has not", library("core", OUTPUT_NAME="x"), LINK_OPTIONS="-lcore", reaches=""),
    # Through other targets
    row("imported", imported("i", IMPORTED_LOCATION="/build/libcore.a"), LINK_LIBRARIES="i"),
    row(
        "imported for one configuration, and renamed",
        library("core", OUTPUT_NAME="y", ARCHIVE_OUTPUT_NAME="x"),
        imported("i", IMPORTED_LOCATION_A="/build/libx.a"),
        LINK_LIBRARIES="i",
    ),
    row("a third party's", imported("core", IMPORTED_LOCATION="/opt/libcore.a"), LINK_LIBRARIES="core", reaches=""),
    row("an interface's item", library("i", "INTERFACE", INTERFACE_LINK_LIBRARIES="core"), LINK_LIBRARIES="i"),
    row("an interface's option", imported("ns::i", INTERFACE_LINK_OPTIONS=WHOLE), LINK_LIBRARIES="ns::i"),
    row("two imports of one name", imported("i", INTERFACE_LINK_LIBRARIES="core"), imported("i"), LINK_LIBRARIES="i"),
    row("a private dependency", library("mid", LINK_LIBRARIES="core"), LINK_LIBRARIES="mid", reaches="mid core"),
    row("a circle", library("core", LINK_LIBRARIES="top;core"), LINK_LIBRARIES="core"),
    row("a precompiled header's donor", library("core", "MODULE"), PRECOMPILE_HEADERS_REUSE_FROM="core"),
    # Conditions
    row("a true condition", LINK_LIBRARIES="$<$<BOOL:1>:core>"),
    row("an open condition", LINK_LIBRARIES="$<$<CONFIG:Debug>:core>"),
    row("a false condition", LINK_LIBRARIES="$<$<BOOL:OFF>:$<LINK_ONLY:core>>;m", reaches=""),
    row("an empty condition", LINK_LIBRARIES="$<$<BOOL:>:core>", reaches=""),
    row("a failed lookup", LINK_LIBRARIES="$<$<BOOL:X-NOTFOUND>:core>", reaches=""),
    row("a negated condition", LINK_LIBRARIES="$<$<NOT:$<BOOL:ON>>:core>", reaches=""),
    row("after a false condition", LINK_LIBRARIES="$<0:$<LINK_ONLY:m>>;core"),
    # Sub-builds
    row("a sub-build's install", external("inner"), LINK_LIBRARIES=INNER, reaches="inner"),
    row("a sub-build's own folder", external("inner"), LINK_LIBRARIES="/build/inner-build/libk.a", reaches="inner"),
    row("a sub-build's byproduct", external("inner", BUILD_BYPRODUCTS=IN_DEPS), LINK_OPTIONS=IN_DEPS, reaches="inner"),
    row(
        "a sub-build's output folder",
        external("inner", INSTALL_COMMAND="", CMAKE_ARGS="-DCMAKE_ARCHIVE_OUTPUT_DIRECTORY=/build/deps/lib;-DX=1"),
        LINK_LIBRARIES=IN_DEPS,
        reaches="inner",
    ),
    row(
        "a sub-build's --prefix",
        external("inner", INSTALL_COMMAND="cmake;--install;.;--prefix;/build/deps"),
        LINK_LIBRARIES=IN_DEPS,
        reaches="inner",
    ),
    row("a place that no sub-build names", external("inner"), LINK_LIBRARIES=IN_DEPS, reaches=""),
    row("a third party's sub-build", external("inner", **{"third-party": "yes"}), LINK_LIBRARIES=INNER, reaches=""),
    row("a sub-build without CMake", external("inner", CONFIGURE_COMMAND=""), LINK_LIBRARIES=INNER, reaches=""),
    row(
        "the parts of an ascendc_library",
        *(library("core_interface"), external("core_aiv_device"), external("core_host"), external("other_host")),
        LINK_LIBRARIES="core",
        reaches="core core_aiv_device core_host",
    ),
    row("a sub-build that is only named like a part", external("core_host"), LINK_LIBRARIES="core"),
]


@pytest.mark.parametrize(("groups", "reached"), ROWS)
def test_what_a_target_reaches(groups, reached):
    assert graph_of(groups).reach("top") == reached


def guarded(name, *platforms, artifact="runtime", features=()):
    return group("library", name=name, platform=list(platforms), artifact=artifact, feature=list(features))


def built_for(*groups):
    sets = {}
    names = target_sets_of_libraries(list(groups), graph_of(groups), sets)
    return {
        name: [" ".join((one.platform, one.artifact, *sorted(one.features))) for one in sets[key].targets]
        for name, key in names.items()
    }


LINKED_TWICE = (library("core"), *(library(name, "SHARED", LINK_LIBRARIES="core") for name in ("one", "two")))


def test_a_linked_library_is_built_for_all_that_link_it():
    found = built_for(*LINKED_TWICE, guarded("one", "a5", "a2a3"), guarded("two", "a5", features=["sdma"]))
    assert found == {
        "one": ["a2a3 runtime", "a5 runtime"],
        "two": ["a5 runtime sdma"],
        "core": ["a2a3 runtime", "a5 runtime", "a5 runtime sdma"],
    }


def test_its_own_declaration_outranks_that():
    found = built_for(*LINKED_TWICE, guarded("one", "a5"), guarded("core", "a5sim", artifact="kernel"))
    assert found == {"one": ["a5 runtime"], "core": ["a5sim kernel"]}


@pytest.mark.parametrize(
    ("part", "artifact"),
    [("device", "kernel"), ("aiv_device", "kernel"), ("preprocess", "kernel"), ("host", "runtime")],
)
def test_the_device_code_of_a_runtime_is_a_kernel(part, artifact):
    found = built_for(library("ops", "SHARED"), library("ops_interface"), external(f"ops_{part}"), guarded("ops", "a5"))
    assert found == {"ops": ["a5 runtime"], f"ops_{part}": [f"a5 {artifact}"]}
