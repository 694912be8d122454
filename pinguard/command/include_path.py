"""Where a command tells the compiler to look for headers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from pinguard.base.folders import SYSTEM_FOLDERS
from pinguard.command.flags import FORCED_FILES, Option
from pinguard.command.line import CommandLine

_FOLLOWED = ("-I", "-iquote", "-isystem", "-idirafter", "--include-directory=", "-include", "-imacros", "-isysroot")
# An option that begins like this changes the search for headers. `order` takes it into account only if it is in
# `_FOLLOWED`, and is not handed on to the preprocessor through -Wp, or the like.
_CHANGES_THE_SEARCH = ("-I", "-i", "-F", "-remap", "--include", "-cxx-isystem", "-stdlib++-isystem", "-internal-i")
_IN_THE_SYSROOT = re.compile(r"-(I|iquote|isystem|idirafter)(=|\$SYSROOT)")
_C, _CXX, _OBJC, _OBJCXX = "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "OBJC_INCLUDE_PATH", "OBJCPLUS_INCLUDE_PATH"
VARIABLES = ("CPATH", _C, _CXX, _OBJC, _OBJCXX)
# The variable from which each language takes its system folders. The language is given by -x, or else by the source's
# suffix. One that is not listed here counts as C++.
_BY_LANGUAGE = {"c": _C, "assembler-with-cpp": _C, "objective-c": _OBJC, "objective-c++": _OBJCXX}
_BY_SUFFIX = {".c": _C, ".h": _C, ".S": _C, ".sx": _C, ".m": _OBJC, ".mm": _OBJCXX}


def _given(line: CommandLine, *names: str) -> list[str]:
    return [line.path(option.value(name)) for option in line.options for name in names if option.word.startswith(name)]


def _from_variable(line: CommandLine, environment: Mapping[str, str], name: str) -> list[str]:
    """The folders in the variable `name`. An empty entry means the working folder, but an empty variable has none."""
    return [line.path(folder) for folder in environment[name].split(":")] if environment.get(name) else []


def _variables_of_its_languages(line: CommandLine) -> list[str]:
    """The variables that give system folders. There are several if the sources' language is mixed or unknown."""
    found, language, sources = [], "none", line.sources
    for option in line.options:
        if option.word.startswith("-x"):
            language = option.value("-x").removesuffix("-header")
        elif option.word in sources and language != "none":
            found.append(_BY_LANGUAGE.get(language, _CXX))
        elif option.word in sources:
            suffix = os.path.splitext(option.word)[1]
            if suffix in (".c", ".h") and any(sign in line.name for sign in ("++", "cxx", "cpc", "cpx", "CC")):
                found.append(_CXX)  # g++ takes these for C++
            elif suffix in (".c", ".h") and not line.is_host_compiler:
                found += [_C, _CXX]
            else:
                found.append(_BY_SUFFIX.get(suffix, _CXX))
    return list(dict.fromkeys(found or (_C, _CXX)))


class Order(NamedTuple):
    quote_folders: tuple[str, ...]  # for #include "name" alone
    folders: tuple[str, ...]  # for every #include
    maybe_later: tuple[str, ...]  # the folders of both lists that the compiler may search later than they stand here


def _system_folders(line: CommandLine, environment: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Returns the system folders in order, and those of them that may not apply.

    A folder may not apply if it comes from the variable of one language, and the sources' language is mixed or unknown.
    """
    variables = _variables_of_its_languages(line)
    inherited = [folder for name in variables for folder in _from_variable(line, environment, name)]
    return [*_given(line, "-isystem"), *inherited, *_given(line, "-idirafter")], inherited if variables[1:] else []


def _with_real_paths(folders: Iterable[str]) -> set[str]:
    return {path for folder in folders for path in (folder, os.path.realpath(folder))}


def order(line: CommandLine, environment: Mapping[str, str]) -> Order:
    """The folders that the compiler searches, in order. A folder whose place is unknown gets the earliest possible.

    A compiler ignores an -I of a system folder, and searches that folder later. An -I that leads there through a link
    keeps its own place as well, since the link can be retargeted.
    """
    system, doubtful = _system_folders(line, environment)
    surely_system = _with_real_paths(folder for folder in system if folder not in doubtful)
    plain = [*_given(line, "-I", "--include-directory="), *_from_variable(line, environment, "CPATH")]
    folders = dict.fromkeys((*(folder for folder in plain if folder not in surely_system), *system))

    quoted = _given(line, "-iquote")
    # A folder below these may be one of the compiler's built-in folders, which it searches last. Also, gcc ignores an
    # -iquote of a system folder, but clang does not.
    own = (*SYSTEM_FOLDERS, "/usr/local/include/")
    maybe_later = [folder for folder in (*quoted, *folders) if (folder + "/").startswith(own)]
    maybe_later += [*sorted(_with_real_paths(doubtful)), *(folder for folder in quoted if folder in surely_system)]
    if any(option.word in FORCED_FILES and not os.path.isabs(option.value()) for option in line.options):
        if line.cwd in (*quoted, *folders):
            maybe_later.append(line.cwd)
        quoted.insert(0, line.cwd)  # the file of an -include, and no other, is looked for there first
    return Order(tuple(dict.fromkeys(quoted)), tuple(folders), tuple(dict.fromkeys(maybe_later)))


def _is_followed(option: Option) -> bool:
    word = option.word
    if word.startswith("-Wp,") or word in ("-Xclang", "-Xpreprocessor"):
        handed_on = word.split(",")[1:] if option.argument is None else [option.argument]
        return not any(one.startswith(_CHANGES_THE_SEARCH) and not one.startswith("-include") for one in handed_on)
    is_in_the_sysroot = _IN_THE_SYSROOT.match("".join(option.words))
    if is_in_the_sysroot or word.startswith(("-I-", "-isystem-after")):
        return False
    return not word.startswith(_CHANGES_THE_SEARCH) or word.startswith((*_FOLLOWED, "-install_name", "-integrated"))


def is_followed(line: CommandLine) -> bool:
    """Whether `order` takes account of every option in the command that changes the search for headers."""
    return all(map(_is_followed, line.options))


def absolute(line: CommandLine, environment: Mapping[str, str], listed: list[str]) -> list[str]:
    """The absolute paths of the files that a compiler listed, in order, with the links that the command named.

    gcc lists a system header by its real path, which would hide that a link on the way has been retargeted.
    """
    spellings: dict[str, str] = {}
    for folder in _system_folders(line, environment)[0]:
        spellings.setdefault(os.path.realpath(folder) + "/", folder + "/")

    @cache
    def as_named(folder: str) -> str:
        path = line.path(folder).rstrip("/") + "/"
        real = next((real for real in spellings if path.startswith(real)), None)
        return path if real is None else spellings[real] + path.removeprefix(real)

    parts = (name.rpartition("/") for name in listed)
    return [as_named(folder + slash) + base for folder, slash, base in parts]
