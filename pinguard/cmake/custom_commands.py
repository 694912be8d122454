"""A build's plain custom commands: what they write, and having the build tool run them again.

Both build tools remember a hash of each command, and run one whose hash has changed. So that hash is spoiled here.
That also reaches a rule that names no inputs.
"""

from __future__ import annotations

import os
import re
from collections.abc import Container

from pinguard.base import files
from pinguard.cmake.build_folder import paths_in_ninja_rule

_RULE_HASHES = "CMakeFiles/CMakeRuleHashes.txt"
_NINJA_LOG = ".ninja_log"
# Custom targets, which run in every build, and the steps of an ExternalProject, which sub_builds.py sees to.
_NOT_PLAIN = re.compile(
    r"(^|/)CMakeFiles/|-(mkdir|download|configure|build|install|done|test|(skip-)?update|(update|patch)(_\w+)?)$"
)


def _in_ninja(build_dir: str) -> list[str]:
    folders = (build_dir, os.path.join(build_dir, "CMakeFiles"))
    paths = (f"{folder}/{name}" for folder in folders for name in files.list_folder(folder) if name.endswith(".ninja"))
    names = []
    for path in paths:
        for written in re.findall(r"(?m)^build (.*?): CUSTOM_COMMAND", files.read_listing(path)):
            names += paths_in_ninja_rule(written)
    return names


def _rule_hashes(build_dir: str) -> list[str]:
    return files.read_listing(os.path.join(build_dir, _RULE_HASHES), missing_ok=True).splitlines()


def outputs(build_dir: str, guarded: Container[str]) -> dict[str, str]:
    """Each path, and how the build tool spells it. `guarded` has the outputs of the pinguard_commands."""
    in_make = (line.partition(" ")[2] for line in _rule_hashes(build_dir) if not line.startswith("#"))
    names = (name for name in (*_in_ninja(build_dir), *in_make) if not _NOT_PLAIN.search(name))
    found = {files.with_real_folder(os.path.join(build_dir, name)): name for name in names}
    return {path: name for path, name in found.items() if path not in guarded}


def run_again(build_dir: str, guarded: Container[str]) -> None:
    """Call before CMake generates the build rules."""
    found, log = outputs(build_dir, guarded), os.path.join(build_dir, _NINJA_LOG)
    if not found:
        return
    if os.path.exists(log):
        with open(log, "ab") as stream:  # the last line for an output is the one that counts
            stream.write(os.fsencode("".join(f"0\t0\t0\t{name}\t0\n" for name in found.values())))
        return
    # For make, CMake deletes the output. One that lies among the sources may be checked in, so it is only made old.
    inside = {name for path, name in found.items() if files.is_under(path, build_dir)}
    for path, name in found.items():
        if name not in inside and os.path.isfile(path):
            files.backdate(path)
    if lines := _rule_hashes(build_dir):
        spoiled = ("0" * 32 + line[32:] if line[33:] in inside else line for line in lines)
        files.write_atomic(os.path.join(build_dir, _RULE_HASHES), os.fsencode("\n".join(spoiled) + "\n"))
