"""The programs that a test can start.

A test's PATH holds the virtual environment, links to the basic programs, and links to what the test has declared with
`support.need`. So a test that uses an undeclared tool fails on every machine, and not only on one that lacks the tool.

`python3 tests/programs.py FOLDER` links the README's tools into a new folder, which .ci/run takes as its whole PATH.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

_SHELL = """
    [ awk basename bash cat chmod chown cmp comm cp cut date dd diff dirname echo env expr false find flock getconf
    grep gzip head id install ldd ln ls md5sum mkdir mkfifo mktemp mv nice nohup nproc od printenv printf pwd readlink
    realpath rm rmdir sed seq setsid sh sha256sum sleep sort stat stdbuf tail tar taskset tee test timeout touch tr
    true truncate uname uniq wc which xargs yes
"""
# Without gold, which binutils has left out since 2.44.
_COMPILER = """
    ar as c++ c++filt cc cpp g++ gcc gcc-ar gcc-nm gcc-ranlib ld ld.bfd nm objcopy objdump ranlib readelf size strings
    strip
"""


def _compiler_for(machine):
    return [f"{machine}-{name}" for name in _COMPILER.split()]


# Debian's Python builds extensions with the long names, such as x86_64-linux-gnu-gcc.
BASIC = ("git", "make", *_SHELL.split(), *_COMPILER.split(), *_compiler_for(sysconfig.get_config_var("MULTIARCH")))
# The Makefile puts these into the virtual environment, unless the machine has them.
BUILD_TOOLS = ("cmake", "ctest", "cpack", "ninja")
# Programs that work together. To declare one is to declare all.
_FAMILIES = (
    ["clang", "clang++"],
    ["lld", "ld.lld"],
    ["mold", "ld.mold"],
    ["llvm-ar", "llvm-ranlib"],
    _compiler_for("aarch64-linux-gnu"),
    _compiler_for("x86_64-linux-gnu"),
)

MACHINE_PATH = os.get_exec_path()


def find(name):
    """The machine's program, or None. Passes over a ccache that poses as a compiler, as in /usr/lib/ccache."""
    for folder in MACHINE_PATH:
        path = shutil.which(name, path=folder)
        if path and (name == "ccache" or Path(path).resolve().name != "ccache"):
            return os.path.abspath(path)
    return None


def family(name):
    return next((names for names in _FAMILIES if name in names), [name])


def link(folder, names):
    """Links those of the programs that the machine has."""
    for name in names:
        path = find(name)
        if path and not (folder / name).exists():
            (folder / name).symlink_to(path)


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir()
    link(destination, BASIC)
    (destination / "python3").symlink_to(sys.executable)
