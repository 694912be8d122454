import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pinguard
from pinguard.command import depfile, response
from pinguard.command.line import CommandLine

from support import write


def line(text):
    return CommandLine(shlex.split(text), ".")


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("ccache /x/ccec -c -O3 -x cce k.cpp -o k.o", "-c -O3 -x cce"),
        ("env A=/b python3 -u cc.py -O1 k.cpp -ok.o", "-O1"),
        ("cmake -E __run_co_compile --tidy=t --source=k.cpp -- c++ -g -c k.cpp", "-g -c"),
        ("cc -Iinc -I inc -isystem /x -include h.h -L/l --sysroot=/s -MD -MT t -MF d -B/b a.o k.c", ""),
        ('cc -DROOT=\\"/p\\" -ffile-prefix-map=a=b -Wl,-rpath,$ORIGIN -mllvm -f=/x -Xclang -include-pch k.c', ""),
        ("cc -DRATIO=1/2 -D N=3 -mllvm -a=true -std=c++17 k.c", "-DRATIO=1/2 -D N=3 -mllvm -a=true -std=c++17"),
    ],
)
def test_flags_are_the_arguments_less_program_files_and_paths(command, flags):
    assert line(command).flags == tuple(flags.split())


@pytest.mark.parametrize("command", ["cc -O2 -c a.S", "c++ -x c++-header -c pch.cxx", "ld -O2 a.o"])
def test_only_a_compile_of_c_or_cxx_has_flags(command):
    assert line(command).flags is None


def test_response_files_nest_but_cannot_loop():
    write("a.rsp", '\ufeff-O2 "@b c.rsp"\r\n')
    write("b c.rsp", "'-DX=a b' k\\ 1.cpp -o k.o")
    parsed = line("cc @a.rsp")
    assert (parsed.flags, parsed.sources, parsed.output) == (("-O2", "-DX=a b"), ["k 1.cpp"], "k.o")
    write("a.rsp", "@a.rsp")
    with pytest.raises(pinguard.PinguardError, match="includes itself"):
        line("cc @a.rsp")


@given(st.lists(st.text(st.characters(min_codepoint=1, max_codepoint=0x2FF))))
def test_response_words_survive_quoting(words):
    assert response.split(" ".join('"' + w.replace("\\", "\\\\").replace('"', '\\"') + '"' for w in words)) == words


@given(st.lists(st.text("ab $#/é", min_size=1), min_size=1, unique=True))
def test_dependency_files_survive_escaping(names):
    assert depfile.parse(depfile.render("out put.o", names).decode()) == names


def test_phony_rules_add_nothing():
    assert depfile.parse("k.o: k.c \\\r\n a.h\r\n\r\na.h:\r\n") == ["k.c", "a.h"]
