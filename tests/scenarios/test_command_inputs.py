"""A pinguard_command that links what another part of the build has compiled."""

import pytest

import standin
from support import exhaustive, write

LINK = (
    "pinguard_command(OUTPUT k.so COMMAND g++ -shared {} -o k.so DEPENDS o)\nadd_custom_target(all_ ALL DEPENDS k.so)\n"
)
LIBRARY = "add_library(o OBJECT k.cpp)\npinguard_target(o ARTIFACT kernel)\n"
OWN_TARGET = """
pinguard_command(OUTPUT k.o COMMAND g++ -c ${CMAKE_SOURCE_DIR}/k.cpp -o k.o)
add_custom_target(o DEPENDS k.o)
"""


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(LINK.format("CMakeFiles/o.dir/k.cpp.o") + LIBRARY, id="an object library"),
        exhaustive(LINK.format("k.o") + OWN_TARGET, id="a custom target"),
    ],
)
def test_it_runs_again_when_an_object_is_compiled_again(site, every_cmake, body):
    site.cmake(body)
    write("k.cpp", 'extern "C" int value() { return 1; }\n')
    folder = site.built(tools=every_cmake)
    write("k.cpp", 'extern "C" int value() { return 2; }\n')
    folder.build()
    assert standin.call(folder.path / "k.so", "value") == [2]
    assert not folder.rebuilt()
