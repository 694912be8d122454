"""`pinguard run`: a C++ program with no Python in it."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from support import cli, run, write

PROGRAM = r"""#include <acl/acl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
extern char **environ;
int main(int count, char **words) {
    printf("%d %d\n", ACL_VALUE, aclLibraryValue());
    for (int n = 0; n < count; n++) printf("[%s]", words[n]);
    if (getenv("TELL")) {
        for (char **one = environ; *one; one++) printf("%s\n", *one);
        struct sigaction now;
        for (int n = 1; n < 32; n++) { sigaction(n, 0, &now); putchar(now.sa_handler ? 'i' : 'd'); }
        for (int n = 0; n < 64; n++) if (lseek(n, 0, SEEK_CUR) >= 0) printf(" %d", n);
    }
    printf("\n");
    fflush(stdout);
    for (int c; (c = getchar()) != EOF;) fputc(c, stderr);
    return count > 1 ? atoi(words[1]) : 0;
}
"""
RUN = [sys.executable, "-m", "pinguard", "run", "--platform", "a2a3", "--"]


@pytest.fixture
def program(site):
    write("main.cpp", PROGRAM)
    site.cmake(f"""
        add_executable(test_comm main.cpp)
        target_include_directories(test_comm PRIVATE ${{PINGUARD_CANN_ROOT}}/include)
        target_link_libraries(test_comm ${{PINGUARD_CANN_ROOT}}/lib64/libascendcl.so)
        pinguard_target(test_comm)
        enable_testing()
        add_test(NAME comm COMMAND {sys.executable} -m pinguard run --pins {site.pins} -- $<TARGET_FILE:test_comm>)
    """)
    return site.built().path / "test_comm"


def test_the_program_cannot_tell_that_it_was_launched(site, program):
    def outcome(*launcher):
        env = {"TELL": "1", "ASCEND_HOME_PATH": str(site.cann), "PATH": str(program.parent)}
        with open(__file__) as extra:
            words = [*launcher, "test_comm", "7", "--json", "--", "", "a b", b"\xff"]
            done = subprocess.run(words, env=env, input=b"in", capture_output=True, pass_fds=[extra.fileno()])
        return done.returncode, done.stdout, done.stderr

    assert outcome(*RUN) == outcome() and outcome()[::2] == (7, b"in")


def test_signals_reach_the_program_itself(program):
    with subprocess.Popen([*RUN, program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"900 900\n"
        assert os.readlink(f"/proc/{process.pid}/exe") == str(program)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == -signal.SIGTERM


def test_after_cann_moved_it_refuses_under_ctest_and_in_every_rank(site, program):
    ranks = write(
        "mpirun", '#!/bin/sh\nfor rank in 0 1 2; do RANK=$rank "$@" </dev/null & done; wait\n', executable=True
    )
    run("ctest", cwd=program.parent, input="")
    assert run(ranks, *RUN, program).stdout.count("900 900") == 3
    site.link_cann("9.1.0")
    assert run(program, input="").stdout.startswith("900 900")
    assert "drift" in run("ctest", "--output-on-failure", cwd=program.parent, status="fail").text
    result = run(ranks, *RUN, program)
    assert result.stdout == "" and result.stderr.count("drift") == 3
    assert json.loads(cli("run", "--json", "--", program, status=1).stdout)["findings"][0]["code"] == "drift"
    site.env.setenv("PINGUARD_WAIVE", "cann")
    assert "warning" in run(*RUN, program, input="").stderr


def test_another_canns_library_on_the_path(site, program):
    site.env.setenv("LD_LIBRARY_PATH", f"{site.top}/cann-9.1.0/lib64")
    assert run(program, input="").stdout.startswith("900 910")
    assert "shadowed" in run(*RUN, program, status=1).stderr


def test_what_cannot_be_checked_or_started_gets_one_message(site, program):
    assert "put it first" in run(*RUN, "env", program, status=3).stderr
    assert "does not exist" in run(*RUN, "./gone", status=2).stderr
    assert (
        "write ./test_comm"
        in run(*RUN[:4], "--pins", site.pins, "--", "test_comm", cwd=program.parent, status=2).stderr
    )
    assert "after --" in cli("run", status=2).stderr
    program.chmod(0o644)
    assert "permission denied" in run(*RUN, program, status=2).stderr


def test_with_no_pins_file_the_stamps_are_compared_with_this_machine(site, program):
    site.env.chdir(site.top)
    assert "no pins.toml" in cli("verify", "--no-installed", program, status=2).stderr
    for verb in (["verify", "--platform", "a2a3"], ["run", "--"]):
        site.link_cann("9.0.0")
        assert "no pins or rules applied" in cli(*verb, program, stdin=subprocess.DEVNULL).stderr
        site.link_cann("9.1.0")
        said = cli(*verb, program, status=1).text
        assert "drift" in said and "use cann 9.0.0, or get a build for 9.1.0" in said and "900 9" not in said
    site.env.setenv("ASCEND_HOME_PATH", str(site.top / "nowhere"))
    assert "unverified" in cli("verify", program, status=3).stdout


def test_the_pins_are_not_left_out_for_being_in_the_wrong_folder(site, program):
    own = shutil.copy(program, site.project)
    site.move_isa()
    site.env.chdir(site.top)
    for verb in (["verify"], ["run", "--"]):
        assert "add --pins project/pins.toml" in cli(*verb, own, status=2).stderr
    assert "stale" in cli("verify", "--pins", "project/pins.toml", own, status=1).stdout
    assert "no pins.toml" in cli("verify", "--strict", program, status=2).stderr


def test_with_no_pins_file_a_stamp_may_have_any_names_and_only_installed_packages_count(site):
    write("packages/tensors.dist-info/METADATA", "Name: tensors\nVersion: 2.0.dev1+cpu\n")
    site.env.setenv("PYTHONPATH", str(site.project / "packages"))
    site.pin('[pins.tensors]\npackage = "tensors"\nversion = "2.0.dev1"\n', 'platforms = ["mysim"]\nfeatures = ["x"]')
    target = ("--platform", "mysim", "--feature", "x")
    cli("wrap", *target, "--", "g++", "-c", write("k.cpp", ""), "-o", "k.o")
    site.pins.unlink()
    site.env.delenv("ASCEND_HOME_PATH")
    cli("verify", *target, "k.o")
    write("packages/tensors.dist-info/METADATA", "Name: tensors\nVersion: 2.1\n")
    assert "drift" in cli("verify", "k.o", status=1).stdout
    site.env.delenv("PYTHONPATH")
    cli("verify", "k.o")
    cli("verify", "k.cpp", status=3)
