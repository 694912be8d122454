"""Reads from the rules of make or Ninja what a build's plain custom commands write, and which files they name.

A *plain* command is one that the project added with add_custom_command, and not with pinguard_command.
"""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from pinguard.base import files
from pinguard.cmake.build_folder import paths_in_ninja_rule

# For each output, the outputs to make again with it: itself, the others of its command, and those that it is made
# from. A custom target runs in every build, so its output has only those that it is made from.
Rules = Mapping[str, tuple[str, ...]]

# Matches the outputs of custom targets, and of an ExternalProject's steps, which sub_builds.py handles.
_NOT_PLAIN = re.compile(
    r"(^|/)CMakeFiles/|-(mkdir|download|configure|build|install|done|test|(skip-)?update|(update|patch)(_\w+)?)$"
)
_SCRIPTS = (".py", ".sh", ".pl", ".cmake")


def _text(*parts: str) -> str:
    return files.read_listing(os.path.join(*parts), missing_ok=True)


class _Command(NamedTuple):
    outputs: list[str]
    depends: list[str]
    lines: list[str]  # for the shell


def _in_ninja(build_dir: str) -> Iterator[_Command]:
    for folder in (build_dir, os.path.join(build_dir, "CMakeFiles")):
        for text in (_text(folder, name) for name in files.list_folder(folder) if name.endswith(".ninja")):
            for written, read, line in re.findall(r"(?m)^build (.*?): CUSTOM_COMMAND(.*)(?:\n  COMMAND = (.*))?", text):
                yield _Command(paths_in_ninja_rule(written), paths_in_ninja_rule(read.partition("||")[0]), [line])


def _in_make(build_dir: str) -> Iterator[_Command]:
    """The custom commands in the Makefiles.

    CMake keeps a hash for each command's first output. Any further output has a rule that only touches it.
    """
    hashes = _text(build_dir, "CMakeFiles/CMakeRuleHashes.txt").splitlines()
    names = [line[33:] for line in hashes if not (line.startswith("#") or _NOT_PLAIN.search(line))]
    commands = {name: _Command([name], [], []) for name in names}
    for folder in _text(build_dir, "CMakeFiles/TargetDirectories.txt").splitlines() if commands else ():
        text = _text(folder, "build.make").replace("\\ ", " ")
        for output, read, recipe in re.findall(r"(?m)^(\S.*?): ?(.*)((?:\n\t.*)*)", text):
            if " touch_nocreate " in recipe and read in commands:
                commands[read].outputs.append(output)
            elif output in commands:
                commands[output].depends.extend([read] if read else [])
                commands[output].lines.extend(line for line in recipe.splitlines() if "cmake_echo_color" not in line)
    return iter(commands.values())


def _mentioned(line: str, folder: str) -> Iterator[str]:
    """The existing files that a shell command line names, except those that it redirects into.

    The command starts in `folder`.
    """
    words = [quoted or word for quoted, word in re.findall(r'"([^"]*)"|(\S+)', line)]
    for before, word in zip(("", *words), words):
        if before == "cd":
            folder = os.path.join(folder, word)
        elif not before.endswith(">"):
            paths = (os.path.join(folder, part) for part in {word, *re.split(r"[\s=;,]", word)})
            yield from map(files.with_real_folder, filter(os.path.isfile, paths))


def _sources_among(mentioned: set[str]) -> set[str]:
    """The mentioned files that a command is taken to read: scripts, and files that git tracks.

    Any other file that it mentions may be one that it writes.
    """
    if not mentioned:
        return set()
    from pinguard.freshness.snapshot import tracked_by_git  # late, because every build imports this module

    return tracked_by_git(mentioned) | {path for path in mentioned if path.endswith(_SCRIPTS)}


def rules_and_inputs(build_dir: str, guarded: Container[str]) -> tuple[Rules, Mapping[str, tuple[str, ...]]]:
    """Returns the `Rules` of the build folder and, for each output, the other files that its rule names.

    `guarded` has the outputs of the pinguard_commands, which are left out.
    """

    def paths(names: Iterable[str]) -> list[str]:
        found = (files.with_real_folder(os.path.join(build_dir, name)) for name in names if not _NOT_PLAIN.search(name))
        return [path for path in found if path not in guarded]

    found, mentioned = {}, {}
    for written, read, lines in (*_in_ninja(build_dir), *_in_make(build_dir)):
        is_plain = not any(map(_NOT_PLAIN.search, written))
        is_a_target = any("CMakeFiles/" in name for name in written)
        together = (*written, *read) if is_plain else read if is_a_target else ()
        found.update(dict.fromkeys(paths(written), tuple(paths(together))))
        if is_plain:
            in_the_lines = {path for line in lines for path in _mentioned(line, build_dir)}
            mentioned.update(dict.fromkeys(paths(written), in_the_lines))
    sources = _sources_among(set().union(*mentioned.values()))
    inputs = {path: tuple(sorted({*found[path], *(more & sources)} - found.keys())) for path, more in mentioned.items()}
    return {path: tuple(one for one in others if one in found) for path, others in found.items()}, inputs
