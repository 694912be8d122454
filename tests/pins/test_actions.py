import pytest

import pinguard
from pinguard import build
from pinguard.base.globs import select
from pinguard.command.settings import in_effect
from pinguard.pins.actions import code_only

import standin
from support import A, cli, cli_json, codes, in_child_process, rejection, write

LESSON = {("rule", "lesson")}


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("", "has no action"),
        ('unsupported = true\nforbid-flag = "-g"', "has unsupported and forbid-flag"),
        ('require_flag = "-g"', "did you mean 'require-flag'?"),
        ('program = "ptoas"\nunsupported = true', "only a rule about flags"),
        ('program = "ptoass"\nforbid-flag = "-g"', "did you mean 'ptoas'?"),
        ('program = "bisheng"\nforbid-flag = "-g"', "known: ccec, ptoas"),
        ('forbid-rpath = { unless = "*" }', "'paths' is missing"),
        ("unsupported = false", "must be true"),
        ('deny = { pin = "can", version = "9" }', "unknown pin 'can'"),
        ('deny = { pin = "cann" }', "'version' is missing"),
        ('deny = { pin = "ptoas", build = "1*" }', "only cann has builds"),
        ('require-flag = "-I/opt/include"', "holds a path"),
        ('require-symbol = { pin = "cann", library = "../x", name = "f" }', "under the root"),
        (f'require-ancestor = {{ pin = "cann", commit = "{A}" }}', "not a git pin"),
        ('require-ancestor = { pin = "pto-isa", commit = "d4071fe1" }', "not a full commit id"),
        ('forbid-source = { paths = "*", regex = "(" }', "invalid regex"),
        ('in-sync = { pin = "cann", paths = "*", regex = "x" }', "exactly one (group)"),
        ('unsupported = true\n[[rule]]\nid = "lesson"\nreason = "r"\nunsupported = true', "duplicate id"),
    ],
)
def test_a_bad_rule_is_named(site, action, cause):
    site.rule(action)
    with pytest.raises(pinguard.PinsError) as caught:
        site.guard()
    assert cause in str(caught.value) and "'lesson'" in str(caught.value)


def test_an_unknown_feature_names_the_rule(site):
    site.rule("unsupported = true", when='feature = "sdma"')
    assert "rule 'lesson'.when.feature: unknown feature" in cli("check", status=2).stderr


@pytest.mark.parametrize(
    ("flag", "flags", "expected"),
    [
        ("-mllvm -a=true", "-O3 -mllvm -a=true -mllvm -b=false", True),
        ("-mllvm -a=true", "-mllvm=-a=true", True),
        ("-mllvm -a=true", "-mllvm -b -a=true", False),
        ("-mllvm -a=true", "-mllvm -a=true -mllvm -a=false", False),
        ("-mllvm -a=true", "-mllvm -a=true -mllvm -a=false -mllvm -a=true", True),
        ("-O", "-O3", False),
        ("-DN=1", "-D N=1", True),
        ("-ffast-math", "-ffast-math -fno-fast-math", False),
        ("-fsanitize=address", "-fsanitize=address -fsanitize=undefined", True),
        ("-fsanitize=address", "-fsanitize=undefined,address", True),
        ("-fsanitize=address", "-fsanitize=address -fno-sanitize=leak,address", False),
        ("-fsanitize=address", "-fsanitize=address -fno-sanitize=all", False),
        ("-DNDEBUG", "-DNDEBUG=1", True),
        ("-DNDEBUG=1", "-Wp,-DNDEBUG", True),
        ("-DSAFE", "-DSAFE -USAFE", False),
        ("-DSAFE", "-DSAFE -U SAFE -DSAFE -DSAFER=0", True),
        ("-O2", "-O2 -O0", False),
        ("-g", "-g -g0", False),
        ("-mllvm -opt=true", "-mllvm -opt=true -mllvm --opt=false", False),
        ("-mllvm -opt=true", "-mllvm --opt=true", True),
        ("-mllvm -opt=true", "-mllvm -opt", True),
        ("-DSAFE", "-Xhost-start -DSAFE -Xhost-end", False),
        ("-DSAFE", "-DSAFE -Xhost-start -USAFE -Xhost-end", True),
        ("-Xhost-start -fPIC -Xhost-end", "-Xhost-start -O2 -fPIC -Xhost-end", True),
        ("-Werror=return-type", "-Werror=return-type -Werror=format", True),
        ("-Werror=return-type", "-Werror=return-type -Wno-error=return-type", False),
        ("-Werror=return-type", "-Werror=return-type -Wno-return-type", False),
        ("-Werror", "-Werror -Wno-error=format", True),
        ("--pto-level=3", "--pto-level 3", True),
        ("--pto-level 3", "--pto-level=3 --pto-level 2", False),
        ("--enable-insert-sync", "--enable-insert-sync input", True),
        ("--param a=1", "--param a=1 --param b=2", True),
        ("-DX", "-Wp,-DX -UX", True),
        ("-DX", "-Wp,-UX -DX", False),
        ("-DX", "-Xpreprocessor -DX", True),
        ("-DX", "--define-macro=X", True),
        ("-O1", "-O", True),
        ("-g", "-g -ggdb0", False),
        ("-fstack-protector-strong", "-fstack-protector-strong -fno-stack-protector", False),
        ("-Werror=return-type", "-w -Werror=return-type", False),
        ("-O2 -g", "-O2 -c -g", False),
    ],
)
def test_a_flag_is_a_run_of_whole_words_and_the_last_word_wins(flag, flags, expected):
    assert in_effect(flag.split(), flags.split()) is expected


def test_a_rule_added_today_condemns_yesterdays_kernel(site):
    kernel, key = site.kernel(), build.key(site.guard(), ["-c"])
    site.rule('require-flag = "-DFIX"')
    assert codes(site.guard().verify(kernel)) == LESSON
    assert build.key(site.guard(), ["-c", "-DFIX"]) != key
    write("flags.rsp", "-DFIX")
    site.guard().require(site.kernel("k.o", "@flags.rsp"))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([{"program": "ccec", "flags": ["-c"]}], "rule"),
        ([{"program": "ccec", "flags": ["-DFIX"]}, {"flags": ["-c"]}, {}], None),
        ([{"flags": ["-c", "-x", "c++"]}, {}], None),
        # An earlier release names no program, and nor does a compiler behind a script.
        ([{"flags": ["-x", "cce"]}], "rule"),
        ([{"flags": ["--cce-aicore-arch=dav-c220-vec"]}], "rule"),
        ([{"flags": ["--npu-arch=dav-2201", "-DFIX"]}], None),
        ([{}], "unverified"),
        ([{"flags": ["-c"]}, {"chips": ["a2a3"]}], "unverified"),
        ([{"program": "ccec", "flags": ["-DFIX"], "chips": ["a2a3"]}, {"chips": ["a2a3"]}], "unverified"),
        ([{"program": "ccec", "flags": ["-DFIX"]}, {"chips": ["a2a3"]}], None),
        ([{"flags": ["-c"], "chips": ["a2a3"]}], None),
    ],
)
def test_a_rule_for_ccec_judges_the_device_compilers_steps_alone(steps, expected):
    write("pins.toml", 'schema = 1\n[[rule]]\nid = "r"\nreason = "r"\nprogram = "ccec"\nrequire-flag = "-DFIX"')
    common = {"format": 1, "platforms": ["a2a3"], "artifact": "kernel", "features": [], "pins": {}}
    require, stamps = pinguard.Guard("pins.toml").require_stamps, [{**common, **step} for step in steps]
    assert codes(rejection(require, stamps)) == {(expected, "r")} if expected else require(stamps).ok


@pytest.mark.parametrize("name", ["ccec", "bisheng"])
def test_the_device_compiler_is_known_under_either_name(site, name):
    build.wrap(site.guard(), [site.cann / "bin" / name, *site.ccec()[1:]], check=True)
    site.rule('program = "ccec"\nforbid-flag = "-c"')
    assert codes(site.guard().verify("k.o")) == LESSON


def test_a_denial_added_today_condemns_yesterdays_build_of_cann(site):
    kernel = site.kernel()
    standin.make_cann(site.top / "cann-9.0.0", "9.0.0", 901)
    site.rule('deny = { pin = "cann", version = "9.0.0", build = "*b900" }')
    assert codes(site.guard().verify(kernel)) == LESSON
    site.guard().require(site.kernel())


def test_a_denial_that_cannot_be_decided_is_unverified(site):
    site.rule('deny = { pin = "cann", build = "2026*" }')
    write(site.cann / "aarch64-linux/ascend_toolkit_install.info", "version=9.1.0")
    assert codes(build.check(site.guard())) == {("unverified", "lesson")}


def test_a_binary_with_no_compile_in_its_chain_cannot_answer_a_flag_rule(site):
    site.rule('forbid-flag = "-DBAD"')
    build.wrap(site.guard(), ["sh", "-c", "echo code > k.bin"], output="k.bin")
    assert codes(site.guard().verify("k.bin")) == {("unverified", "lesson")}


def test_a_new_rule_fails_a_build_that_was_up_to_date(site, both_generators):
    site.one_library()
    folder = site.built(tools=both_generators)
    site.rule('require-flag = "-DFIX"')
    assert codes(site.guard().verify(folder.runtime)) == LESSON
    assert "compiled without -DFIX: because" in folder.build(status="fail").text
    site.one_library("set_source_files_properties(k.cpp PROPERTIES COMPILE_DEFINITIONS FIX)")
    folder.build()
    site.guard().require(folder.runtime)


@in_child_process
def test_rpath_rules_are_deep_at_load(site):
    library = site.library("k.so", "-Wl,--disable-new-dtags,-rpath,/a:/opt/devlib/")
    site.rule('forbid-rpath = "*/devlib"')
    assert site.guard().verify(library, deep=False).ok
    assert codes(rejection(site.guard().load, library, deep=True)) == LESSON
    cli("verify", library, status=1)


def test_an_ancestor_that_cannot_be_told_is_unverified_never_no(site):
    standin.git(site.top, "clone", "-q", "--depth=1", "--branch=main", f"file://{site.isa}", "shallow")
    site.move_isa()
    site.rule(f'require-ancestor = {{ pin = "pto-isa", commit = "{site.old}" }}')
    assert "--unshallow" in cli("check", "--root", f"pto-isa={site.top}/shallow", status=3).stdout
    cli("check", "--strict")
    site.pin(site.tail.replace(site.old, A))
    assert "lacks the commit" in cli("check", status=3).stdout
    assert codes(build.check(site.guard())) == {("unverified", "lesson")}
    site.env.delenv("PTO_ISA_ROOT")
    assert [finding["subject"] for finding in cli_json("check")["skipped"]] == ["lesson"]
    assert "no checkout" in cli("check", "--strict", status=3).stdout


@pytest.mark.parametrize(
    ("name", "text", "hits"),
    [
        ("a.cpp", "/* BAD\n */ BAD // BAD \\\n BAD\nBAD", [2, 4]),
        ("a.cpp", 'f("BAD \\" BAD", \'"\', BAD);\nR"x(BAD\n)" BAD)x" BAD', [1, 3]),
        ("a.cpp", "n = 1'000; BAD; m = 2'000;\nputs(\"//\"); BAD", [1, 2]),
        ("a.cpp", '#include "x//BAD.h"\n  # include <BAD.h> // BAD', [1, 2]),
        ("a.py", '# BAD\n"""BAD\n"""; a // BAD', [3]),
    ],
)
def test_comments_and_literals_do_not_count_but_include_operands_do(name, text, hits):
    lines = code_only(name, text).split("\n")
    assert [number for number, line in enumerate(lines, 1) for _ in range(line.count("BAD"))] == hits


@pytest.mark.parametrize(
    ("glob", "matched"),
    [("*.c", "a.c"), ("**/*.c", "a.c s/b.c s/t/c.c"), ("s/*.c", "s/b.c"), ("s", "s/b.c s/t/c.c"), ("[!b].?", "a.c")],
)
def test_globs(glob, matched):
    assert select(["a.c", "s/b.c", "s/t/c.c", "st"], (glob,)) == matched.split()


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ('forbid-source = { paths = "src/**", regex = "x" }', "no file matches src/**"),
        ('in-sync = { pin = "ptoas", paths = "*.cpp", regex = "V=(.*)" }', "matches nothing"),
    ],
)
def test_a_rule_with_nothing_to_read_says_so(site, action, cause):
    site.rule(action)
    assert cause in cli("check").stderr and cause in cli("check", "--strict", status=3).stdout
