"""Completion, in real interactive shells on a terminal."""

import os
import pty
import select
import subprocess

import pytest

from support import need, write

SHELLS = {
    "bash": (["bash", "--norc", "--noprofile", "-i"], ""),
    "zsh": (["zsh", "-f", "-i"], "autoload -U compinit; compinit -u -D; "),
}
LINES = {
    "pinguard stat\t": "pinguard status",
    "pinguard help inval\t": "pinguard help invalidate",
    "pinguard bump --dr\t": "pinguard bump --dry-run",
    "pinguard bump pto-\t": "pinguard bump pto-isa",
    "pinguard verify --feature sd\t": "pinguard verify --feature sdma",
    "pinguard verify CMakeL\t": "pinguard verify CMakeLists.txt",
    "pinguard export --format to\t": "pinguard export --format toml",
}


def read_until(terminal, end):
    seen = b""
    while end not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 1 << 16)
    return seen.decode()


@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes_verbs_options_files_and_the_names_in_pins_toml(site, name):
    need(name)
    site.pin(head='features = ["sdma"]')
    command, setup = SHELLS[name]
    terminal, its_end = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "HOME": str(site.top), "INPUTRC": str(write(site.top / "inputrc", ""))}
    shell = subprocess.Popen(["setsid", "--ctty", *command], stdin=its_end, stdout=its_end, stderr=its_end, env=env)
    try:
        os.write(terminal, f'{setup}set -o emacs; eval "$(pinguard completion {name})"; echo done$?\n'.encode())
        read_until(terminal, b"done0")
        for typed, completed in LINES.items():
            # Ctrl-A goes to the start of the completed line, so that it is written to a file and not run.
            os.write(terminal, f"{typed}\x01echo \x05 >line; echo done$?\n".encode())
            read_until(terminal, b"done0")
            assert (site.project / "line").read_text() == completed + "\n"
    finally:
        shell.kill()
        shell.wait()
        os.close(terminal)
        os.close(its_end)
