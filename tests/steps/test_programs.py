"""Which programs a command starts, whatever stands in front of them."""

import os
import shlex

import pytest

import pinguard
from pinguard import build

import standin
from support import cli, codes, rejection, run, write

PREFIXES = [
    "timeout 60s",
    "taskset -c 0",
    "stdbuf -oL",
    "env -u X",
    "setsid --wait nice -n 5",
    "flock lock",
    "./any.sh 1",
]


@pytest.fixture
def site(site):
    write("any.sh", '#!/bin/sh\nshift; exec "$@"\n', executable=True)
    write("k.cpp", 'extern "C" int ccec() { return CCEC_VALUE; }')
    standin.make_ptoas(site.top / "other", "0.57")
    return site


def first_on_path(site, cann, ptoas):
    return f"{site.top}/{cann}/bin:{site.top}/{ptoas}/ptoas/bin:{os.environ['PATH']}"


@pytest.mark.parametrize("prefix", PREFIXES)
def test_behind_any_prefix(site, prefix):
    compiles, generates = (
        shlex.split(f"{prefix} {rest}") for rest in ("ccec -shared k.cpp -o k.so", "ptoas add.pto -o g.cpp")
    )
    wrong, right = (
        {**os.environ, "PATH": first_on_path(site, *names)} for names in (("cann-9.1.0", "other"), ("cann", "ptoas"))
    )
    run(*compiles, env=wrong)
    assert standin.call("./k.so", "ccec") == [910]
    for command, pin in ((compiles, "cann"), (generates, "ptoas")):
        [finding] = rejection(build.wrap, site.guard(), command, env=wrong).findings
        assert (finding.code, finding.subject) == ("shadowed", pin) and "the command runs" in finding.reason
        build.wrap(site.guard(strict=True), command, env=right, check=True)
    assert [stamp["flags"] for name in ("k.so", "g.cpp") for stamp in pinguard.read_stamps(name)] == [["-shared"], []]


@pytest.mark.parametrize(
    "command",
    [
        "env PATH={}:{rest} ptoas add.pto -o g.cpp",
        "cmake -E env PATH={}:{rest} timeout 9 ptoas add.pto -o g.cpp",
        "sh -c 'PATH={}:$PATH ptoas add.pto -o g.cpp'",
        "bash -ec 'export PATH=\"{}:$PATH\"; true && ptoas add.pto -o g.cpp'",
        "sh -c 'here=$(pwd); cd {} && ./ptoas $here/add.pto -o $here/g.cpp'",
    ],
)
def test_by_the_path_that_the_command_itself_sets(site, command):
    for outer, inner in (("ptoas", "other"), ("other", "ptoas")):
        words = shlex.split(command.format(site.top / inner / "ptoas/bin", rest=os.environ["PATH"]))
        env = {**os.environ, "PATH": first_on_path(site, "cann", outer)}
        result = cli(
            "wrap", "--platform", "a5", "--output", "g.cpp", "--", *words, env=env, status=int(inner == "other")
        )
        assert ("shadowed" in result.stderr) == (inner == "other")


def test_a_word_that_only_looks_like_a_program_is_none(site):
    site.pin(head="sources = false")  # or the copy gets one more stamp, for its listing of them
    env = {**os.environ, "PATH": first_on_path(site, "cann-9.1.0", "other")}
    build.wrap(
        site.guard(strict=True),
        ["c++", "-c", "-I", "ptoas", "-DCCEC_VALUE=1", "k.cpp", "-o", "ccec"],
        env=env,
        check=True,
    )
    build.wrap(site.guard(strict=True), ["cp", "./ccec", "gcc"], output="gcc", env=env, check=True)
    assert pinguard.read_stamps("gcc") == pinguard.read_stamps("ccec")


def test_a_compile_behind_a_shell_needs_a_compiler_that_reports(site):
    reports, silent = " ".join(site.ccec()), "g++ -c -DCCEC_VALUE=1 k.cpp -o k.o"
    build.wrap(site.guard(strict=True), ["sh", "-c", reports], output="k.o", check=True)
    assert codes(rejection(build.wrap, site.guard(), ["sh", "-c", silent], output="k.o")) == {("unverified",) * 2}


def test_key_tells_apart_options_that_choose_a_file_but_not_checkouts(make_site):
    site = make_site()
    keys = [
        build.key(site.guard(), flags)
        for name in ("gemm", "fa")
        for flags in ([f'-DKERNEL_CPP="/gen/{name}.cpp"'], ["-include", f"/gen/{name}.h"], ["-mllvm", f"-list=/{name}"])
    ]
    assert len(set(keys)) == 6

    def inside(site):
        return build.key(
            site.guard(), [f"-DK={site.project}/k.cpp", "-include", f"{site.isa}/a.h", "-o", site.top / "o"]
        )

    assert inside(site) == inside(make_site("other"))


@pytest.mark.parametrize(
    "script",
    [
        "${{PTOAS:-{}/ptoas}}",
        "(cd /); ../other/ptoas/bin/ptoas",
        "~/other/ptoas/bin/ptoas",
        "{}/ptoas-0.56",
        "ptoas --version; {}/ptoas",
    ],
)
def test_the_shells_own_spellings_of_another_ptoas(site, script):
    other = site.top / "other/ptoas/bin"
    os.link(other / "ptoas", other / "ptoas-0.56")
    env = {**os.environ, "HOME": str(site.top), "PATH": first_on_path(site, "cann", "ptoas")}
    for shell in (["sh", "-c"], ["flock", "lock", "-c"]):
        command = [*shell, script.format(other) + " add.pto -o g.cpp"]
        assert codes(rejection(build.wrap, site.guard(), command, output="g.cpp", env=env)) == {("shadowed", "ptoas")}


def test_after_source_a_bare_name_is_unknown_and_a_word_in_an_echo_is_no_program(site):
    write("env.sh", f"PATH={first_on_path(site, 'cann', 'ptoas')}")
    options = {"output": "g.cpp", "env": {**os.environ, "PATH": first_on_path(site, "cann-9.1.0", "other")}}
    command = ["sh", "-c", ". ./env.sh && ptoas add.pto -o g.cpp"]
    assert codes(rejection(build.wrap, site.guard(), command, **options)) == {("unverified",) * 2}
    command[2] = f". ./env.sh; echo running ptoas; {site.ptoas}/ptoas.sh add.pto -o g.cpp"
    build.wrap(site.guard(strict=True), command, check=True, **options)


@pytest.mark.parametrize(
    "inputs", ["-L. -lbare", "-Wl,--whole-archive,libbare.a,--no-whole-archive", "@bare.rsp", "b*.o"]
)
def test_a_link_in_a_shell_or_behind_a_script_takes_no_unstamped_code(site, inputs):
    run("c++", "-c", "-fPIC", write("bare.cpp", "int bare;"), "-o", "bare.o")
    run("ar", "rcs", "libbare.a", "bare.o")
    write("bare.rsp", "bare.o")
    driver = write("driver", '#!/bin/sh\nexec c++ "$@"\n', executable=True)
    site.kernel()
    for command in (
        ["sh", "-c", f"c++ -shared k.o {inputs} -o k.so"],
        [driver, "-shared", "k.o", "-Wl,-L.", "-lbare", "-o", "k.so"],
    ):
        assert codes(rejection(build.wrap, site.guard(), command, output="k.so")) == {("unstamped",) * 2}


@pytest.mark.parametrize(
    ("flags", "differ"),
    [
        ("--config /a/{}.cfg", True),
        ("-Wp,-MD,a.d,-DX={}", True),
        ("-Wl,-rpath,/a,--defsym=x={}", True),
        ("-Wl,-L/{}", False),
    ],
)
def test_key_looks_inside_options(site, flags, differ):
    assert len({build.key(site.guard(), flags.format(value).split()) for value in "12"}) == 1 + differ
