"""A build's plain custom commands: what they write, and moving that aside so that the build tool runs them again."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.folders import WAITING
from pinguard.cmake.build_folder import paths_in_ninja_rule

# For each output, those that must be made again with it: itself, the others of its command, and those that it is made
# from. There are none for the output of a custom target, which runs in every build.
Rules = Mapping[str, tuple[str, ...]]

# Custom targets, and the steps of an ExternalProject, which sub_builds.py sees to.
_NOT_PLAIN = re.compile(
    r"(^|/)CMakeFiles/|-(mkdir|download|configure|build|install|done|test|(skip-)?update|(update|patch)(_\w+)?)$"
)


def _text(*parts: str) -> str:
    return files.read_listing(os.path.join(*parts), missing_ok=True)


def _in_ninja(build_dir: str) -> Iterator[tuple[list[str], list[str]]]:
    """The outputs and the inputs of each command."""
    for folder in (build_dir, os.path.join(build_dir, "CMakeFiles")):
        for text in (_text(folder, name) for name in files.list_folder(folder) if name.endswith(".ninja")):
            for written, read in re.findall(r"(?m)^build (.*?): CUSTOM_COMMAND(.*)", text):
                yield paths_in_ninja_rule(written), paths_in_ninja_rule(read.partition("||")[0])


def _in_make(build_dir: str) -> Iterator[tuple[list[str], list[str]]]:
    """CMake keeps a hash for each command's first output. Any other has a rule that only touches it."""
    hashes = _text(build_dir, "CMakeFiles/CMakeRuleHashes.txt").splitlines()
    names = [line[33:] for line in hashes if not (line.startswith("#") or _NOT_PLAIN.search(line))]
    commands: dict[str, tuple[list[str], list[str]]] = {name: ([name], []) for name in names}
    for folder in _text(build_dir, "CMakeFiles/TargetDirectories.txt").splitlines() if commands else ():
        text = _text(folder, "build.make").replace("\\ ", " ")
        for output, read, touches in re.findall(r"(?m)^(\S.*?): (.*)(\n\t.* touch_nocreate )?", text):
            if touches and read in commands:
                commands[read][0].append(output)
            elif output in commands:
                commands[output][1].append(read)
    return iter(commands.values())


def rules(build_dir: str, guarded: Container[str]) -> Rules:
    """`guarded` has the outputs of the pinguard_commands."""

    def paths(names: Iterable[str]) -> list[str]:
        found = (files.with_real_folder(os.path.join(build_dir, name)) for name in names if not _NOT_PLAIN.search(name))
        return [path for path in found if path not in guarded]

    found = {}
    for written, read in (*_in_ninja(build_dir), *_in_make(build_dir)):
        is_plain = not any(map(_NOT_PLAIN.search, written))
        found.update(dict.fromkeys(paths(written), tuple(paths((*written, *read))) if is_plain else ()))
    return {path: tuple(one for one in others if one in found) for path, others in found.items()}


def outputs_behind(path: str, known: Rules, is_exempt: Callable[[str], bool]) -> set[str]:
    """The outputs from which a generated file comes. Any command may have written one that none declares."""
    pending, found = [path] if path in known else list(known), set[str]()
    while pending:
        together = known[pending.pop()]
        if not (found.issuperset(together) or any(map(is_exempt, together))):
            pending += set(together) - found
            found.update(together)
    return {one for one in found if files.is_under(path, one) or not os.path.isdir(one)}


def _waiting(path: str) -> str:
    return files.hidden_beside(path, WAITING)


def _copy_of(path: str) -> str:
    return files.hidden_beside(path, ".edited-" + (Disk().digest(path) or os.urandom(4).hex())[:8])


def keep_a_copy(path: str) -> None:
    import shutil  # late, because every build imports this module

    copy = _copy_of(path)
    if os.path.isdir(path):
        shutil.copytree(path, copy, symlinks=True)
    else:
        shutil.copy2(path, copy)
    print(f"pinguard: {path} may have been edited, and is about to be made again; {copy} has a copy", file=sys.stderr)


def move_aside(path: str) -> None:
    files.remove_tree(_waiting(path))
    os.rename(path, _waiting(path))


def settle(aside: Iterable[str], is_wanted: Container[str], why: str) -> frozenset[str]:
    """Goes through the outputs that were moved aside, and returns those that are still to be made again.

    The old file is removed once the new one exists. It is put back if its command no longer has to run.
    """
    missing = set()
    for path in sorted(aside):
        if os.path.lexists(path) or not os.path.lexists(_waiting(path)):
            files.remove_tree(_waiting(path))
            files.remove(_copy_of(path))  # a copy with the new content has kept nothing
        elif path in is_wanted:
            missing.add(path)
            advice = "if its command works only once, add it to `third-party` in pins.toml"
            print(f"pinguard: {path} is to be made again, since {why}; {advice}", file=sys.stderr)
        else:
            os.rename(_waiting(path), path)
    return frozenset(missing)
