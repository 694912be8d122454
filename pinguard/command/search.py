"""Where a command tells the compiler to look for headers."""

from __future__ import annotations

import os
from collections.abc import Mapping

from pinguard.command.flags import FORCED_FILES, Option
from pinguard.command.line import CommandLine
from pinguard.system.folders import SYSTEM_FOLDERS

_FOLLOWED = ("-I", "-iquote", "-isystem", "-idirafter", "--include-directory=", "-include", "-imacros", "-isysroot")
# An option that begins like this and is not followed, or that is handed on to the preprocessor, changes the search.
_CHANGES_THE_SEARCH = ("-I", "-i", "-F", "-remap", "--include", "-cxx-isystem", "-stdlib++-isystem", "-internal-i")
_SYSTEM_VARIABLES = ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "OBJC_INCLUDE_PATH", "OBJCPLUS_INCLUDE_PATH")
VARIABLES = ("CPATH", *_SYSTEM_VARIABLES)


def _given(line: CommandLine, *names: str) -> list[str]:
    return [line.path(option.value(name)) for option in line.options for name in names if option.word.startswith(name)]


def _from_variables(line: CommandLine, environment: Mapping[str, str], *names: str) -> list[str]:
    return [line.path(folder) for name in names if environment.get(name) for folder in environment[name].split(":")]


def quote_folders(line: CommandLine) -> tuple[str, ...]:
    """The file of an -include is looked for in the working folder first."""
    forced = (option.value() for option in line.options if option.word in FORCED_FILES)
    working = [line.cwd] if any(not os.path.isabs(name) for name in forced) else []
    return tuple(dict.fromkeys((*working, *_given(line, "-iquote"))))


def folders(line: CommandLine, environment: Mapping[str, str]) -> tuple[str, ...]:
    """In the compiler's order. A folder that is also a system folder keeps its later place among those."""
    system = [*_given(line, "-isystem"), *_from_variables(line, environment, *_SYSTEM_VARIABLES)]
    plain = [*_given(line, "-I", "--include-directory="), *_from_variables(line, environment, "CPATH")]
    ordered = dict.fromkeys((*(one for one in plain if one not in system), *system, *_given(line, "-idirafter")))
    return tuple(
        sorted(ordered, key=lambda folder: (folder + "/").startswith((*SYSTEM_FOLDERS, "/usr/local/include/")))
    )


def _is_followed(option: Option) -> bool:
    word = option.word
    if word.startswith("-Wp,") or word in ("-Xclang", "-Xpreprocessor"):
        handed_on = word.split(",")[1:] if option.argument is None else [option.argument]
        return not any(one.startswith(_CHANGES_THE_SEARCH) and not one.startswith("-include") for one in handed_on)
    if word.startswith(("-I-", "-I=", "-isystem=", "-isystem-after")):
        return False
    return not word.startswith(_CHANGES_THE_SEARCH) or word.startswith((*_FOLLOWED, "-install_name", "-integrated"))


def is_followed(line: CommandLine) -> bool:
    """Whether `folders` has all that the command says about the search."""
    return all(map(_is_followed, line.options))


def absolute(line: CommandLine, listed: list[str]) -> list[str]:
    """The paths of the files that a compiler listed, in order, through the links that the command named.

    gcc lists a system header by its real path, which would hide that a link on the way has been retargeted.
    """
    real_folders = {os.path.realpath(one) + "/": one + "/" for one in _given(line, "-isystem", "-idirafter")}
    tidied: dict[str, str] = {}

    def tidy(folder: str) -> str:
        plain = os.path.normpath(folder)
        if ".." in folder and os.path.realpath(plain) != os.path.realpath(folder):
            return folder + "/"  # after a link, ".." is not the folder that the link lies in
        plain = plain.rstrip("/") + "/"
        real = next((real for real in real_folders if plain.startswith(real)), None)
        return plain if real is None else real_folders[real] + plain.removeprefix(real)

    paths = []
    for name in listed:
        folder, _, base = name.rpartition("/")
        if not name.startswith("/"):
            folder = f"{line.cwd}/{folder}"
        if folder not in tidied:
            tidied[folder] = tidy(folder or "/")
        paths.append(tidied[folder] + base)
    return paths
