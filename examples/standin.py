"""A stand-in toolchain, laid out like the real one and built on the host's compiler.

Each part bakes a number into what it builds, so running a binary shows what it was really built from.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

LONG_AGO = 1_000_000_000
CXX = shutil.which("c++") or shutil.which("g++") or shutil.which("clang++") or "c++"

# Like the real one, it signs the .comment of what it compiles. That takes the GNU assembler.
_IS_GCC = "Free Software" in subprocess.getoutput(f"{CXX} --version")
_SIGNS = '-Xassembler "$(dirname "$(readlink -f "$0")")/signature.s"' if _IS_GCC else ""
_CCEC = """#!/bin/sh
if [ "$1" = --version ]; then echo "{signature}"; exit; fi
# Drops the options that only ccec knows.
for word; do
    shift
    if [ -n "$skip" ]; then skip=; continue; fi
    case $word in
        --cce-*|--npu-*) device=1 ;;
        --aicore-only|-Xhost-*) ;;
        -mllvm) skip=1 ;;
        cce) device=1; set -- "$@" c++ ;;
        *) set -- "$@" "$word" ;;
    esac
done
# Like clang, it reports the headers of each pass if it is asked to. The code is the host's alone.
report() {{
    for word; do
        shift
        if [ -n "$skip" ]; then skip=; continue; fi
        case $word in -o|-M[FTQ]) skip=1 ;; -o*|-M*|-Wp,-M*) ;; *) set -- "$@" "$word" ;; esac
    done
    {cxx} -E -H -DCCEC_VALUE={value} "$@" 2>&1 >/dev/null </dev/null | sed -n 's/[\\"]/\\\\&/g; s/^\\.\\.* //p'
}}
if [ -n "$CC_PRINT_HEADERS" ] && [ -n "$CC_PRINT_HEADERS_FILE" ]; then
    {{ [ -z "$device" ] || report -D__CCE_AICORE__ "$@"; report "$@"; }} >> "$CC_PRINT_HEADERS_FILE"
fi
exec {cxx} -fPIC -DCCEC_VALUE={value} {signs} "$@"
"""
_BISHENG = """#!/bin/sh
# As ccec, but a device-only object gets the ELF header of an AICore file.
"$(dirname "$0")/ccec" "$@" || exit
for word; do
    [ "$last" = -o ] && output=$word
    case $word in --*aicore-only) device=1 ;; esac
    last=$word
done
[ -z "$device" ] || [ -z "$output" ] || printf '\\051\\020' | dd of="$output" bs=1 seek=18 conv=notrunc 2>/dev/null
"""
_PTOAS = """#!/bin/sh
if [ "$1" = --version ]; then echo "ptoas {version}"; exit; fi
{{ echo "#define PTOAS_VALUE {value}"; cat "$1"; }} > "$3"
"""


def write(path: Path, text: str, executable: bool = False) -> Path:
    """Files get an old date, as they would from an archive, a container image or `rsync -a`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(0o755 if executable else 0o644)
    os.utime(path, (LONG_AGO, LONG_AGO))
    return path


def relink(link: Path, target: Path | str) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def git(folder: Path, *args: str) -> str:
    identity = ["-c", "user.name=stand-in", "-c", "user.email=stand-in@example.invalid", "-c", "commit.gpgsign=false"]
    result = subprocess.run(["git", "-C", str(folder), *identity, *args], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"git {' '.join(args)}: {result.stderr}")
    return result.stdout.strip()


def commit(folder: Path, message: str = "change") -> str:
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet")
        git(folder, "symbolic-ref", "HEAD", "refs/heads/main")
    git(folder, "add", "--all")
    git(folder, "add", "--all", "--renormalize")  # reads every file: git would miss an edit that keeps size and date
    git(folder, "commit", "--quiet", "--allow-empty", "--no-verify", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def make_pto_isa(folder: Path, values: tuple[int, ...] = (40, 48)) -> list[str]:
    """A repository with one commit for each value of PTO_VALUE, checked out at the first."""
    write(folder / "README.md", "A stand-in for pto-isa.\n")
    write(folder / "include/pto/pto-inst.hpp", "#pragma once\n#include <pto/common/value.hpp>\n")
    commits = []
    for value in values:
        write(folder / "include/pto/common/value.hpp", f"#pragma once\n#define PTO_VALUE {value}\n")
        commits.append(commit(folder, f"PTO_VALUE is {value}"))
    check_out(folder, commits[0])
    return commits


def check_out(folder: Path, revision: str) -> None:
    git(folder, "checkout", "--quiet", "--force", "--detach", revision)
    for path in (folder / "include").rglob("*"):
        os.utime(path, (LONG_AGO, LONG_AGO))


def shared_library(path: Path, source: str, *flags: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [CXX, "-shared", "-fPIC", "-x", "c", "-", "-x", "none", "-o", str(path), *flags]
    subprocess.run(command, input=source, text=True, check=True)
    os.utime(path, (LONG_AGO, LONG_AGO))
    return path


def make_cann(home: Path, version: str, value: int, timestamp: str = "20260730_231653901", signature: str = "") -> Path:
    """A toolkit in the layout of CANN 8.5 and later. Like those, it has pto headers of its own."""
    write(
        home / "aarch64-linux/ascend_toolkit_install.info",
        f"package_name=Ascend-cann-toolkit\nversion={version}\ninnerversion=V100R001C11B{value}\n",
    )
    write(home / "share/info/runtime/version.info", f"Version={version}\nversion_dir=cann\ntimestamp={timestamp}\n")
    write(home / "include/acl/acl.h", f'#define ACL_VALUE {value}\nextern "C" int aclLibraryValue();\n')
    write(home / "include/pto/pto-inst.hpp", "#pragma once\n#include <pto/common/value.hpp>\n")
    write(home / "include/pto/common/value.hpp", "#pragma once\n#define PTO_VALUE 7\n")
    signature = signature or f"2026-01-01T00:00:00.{value}+08:00 clang version 15.0.5 (stand-in)"
    write(home / "bin/signature.s", f'.ident "{signature}"\n')
    write(home / "bin/ccec", _CCEC.format(cxx=CXX, value=value, signature=signature, signs=_SIGNS), executable=True)
    write(home / "bin/bisheng", _BISHENG, executable=True)
    write(home / "bin/ld.lld", f'#!/bin/sh\nexec {CXX} -shared "$@"\n', executable=True)
    shared_library(home / "lib64/libascendcl.so", f"int aclLibraryValue(void) {{ return {value}; }}")
    return home


def make_ptoas(root: Path, version: str, value: int | None = None) -> Path:
    """The layout of ptoas 0.51 and later: a script that never changes, and a folder behind it."""
    write(
        root / "ptoas/bin/ptoas", _PTOAS.format(version=version, value=value or version.split(".")[1]), executable=True
    )
    if not (root / "ptoas.sh").exists():
        write(root / "ptoas.sh", '#!/bin/sh\nexec "$(dirname "$0")/ptoas/bin/ptoas" "$@"\n', executable=True)
    return root


def call(library: Path, *functions: str) -> list[int]:
    """Runs a library's functions, with no guard, in a process that has never mapped it."""
    code = "import ctypes, sys; lib = ctypes.CDLL(sys.argv[1]); print(*(lib[name]() for name in sys.argv[2:]))"
    output = subprocess.check_output([sys.executable, "-IS", "-c", code, str(library), *functions], text=True)
    return [int(word) for word in output.split()]
