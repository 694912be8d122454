"""A command as the cache knows it, and as the cache runs it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pinguard import __version__
from pinguard.command import flags, search
from pinguard.command.line import CommandLine, is_assignment
from pinguard.kernels.places import Places
from pinguard.steps import command_digest, surroundings
from pinguard.steps.evidence import inputs
from pinguard.system import files
from pinguard.system.digest import digest, of_file
from pinguard.values.errors import PinguardError

_SEARCHED = ("-I", "-isystem", "-iquote", "-idirafter", "--include-directory=", "-L")
_NAMING_A_PATH = (*_SEARCHED, "-include", "-imacros")
_PREFIX_MAPS = ("-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map=")
_ABOUT_THE_DEPENDENCY_FILE = ("-MF", "-MT", "-MQ")


class Key(NamedTuple):
    name: str  # of the output
    words: list[str]  # all that went into it, spelled for a message
    contents: dict[str, str]  # the files that the command names, each with its digest

    @property
    def digest(self) -> str:
        return digest(ascii((self.name, self.words)))


def _split(option: tuple[str, ...]) -> tuple[str, str]:
    """An operand, or an option that says where a file or folder is, and that path. The path is empty for any other."""
    if not option[0].startswith("-"):
        return "", option[0]
    if len(option) == 2:
        return option[0], option[1] if option[0] in _NAMING_A_PATH else ""
    prefix = next((prefix for prefix in _NAMING_A_PATH if option[0].startswith(prefix)), option[0])
    return prefix, option[0].removeprefix(prefix)


def _relative_paths_in(option: tuple[str, ...], line: CommandLine) -> Iterator[str]:
    """An option that we do not know may name something in the working folder."""
    for word in option:
        parts = {word[2:], *word.replace("=", ",").replace("@", "").split(",")} if word.startswith("-") else {word}
        for part in sorted(parts):
            if part[:1] not in ("", "-", "/") and os.path.exists(os.path.join(line.cwd, part)):
                yield line.path(part)


def _option_words(option: tuple[str, ...], line: CommandLine, places: Places) -> list[str]:
    prefix, path = _split(option)
    is_a_shared_library = not prefix and (path.endswith(".so") or ".so." in path)  # the output keeps its spelling
    if path and not is_a_shared_library and (prefix in _SEARCHED or os.path.exists(line.path(path))):
        return [prefix + places.portable(line.path(path))]
    if option[0].startswith(_PREFIX_MAPS):
        return [places.portable_text(option[0])]
    # Any other path, as in a -D or an RPATH, may end up in the code. So it stays as it is.
    named = () if option[0].startswith(("-D", "-U")) else _relative_paths_in(option, line)
    return [" ".join(option), *map(places.portable, named)]


def _variable_words(line: CommandLine, base: Mapping[str, str], places: Places) -> Iterator[str]:
    environment = line.environment(base)
    yield from (f"{name}={environment[name]}" for name in command_digest.VARIABLES if name in environment)
    for name in filter(environment.get, search.VARIABLES):
        yield f"{name}={':'.join(places.portable(line.path(folder)) for folder in environment[name].split(':'))}"
    if surroundings.is_a_script(line):  # by a digest, since a variable may be a secret
        yield f"the environment {digest(places.portable_text(ascii(surroundings.variables(line, base))))}"
        yield f"the working folder {places.portable(line.cwd)}"


def of(line: CommandLine, more_inputs: Sequence[str], options: Mapping[str, Any], places: Places) -> Key:
    """`options` are the keywords of subprocess.run."""
    base = os.environ if options.get("env") is None else options["env"]
    words = [f"pinguard {__version__}"]
    words += (word if is_assignment(word) else places.portable(word) for word in line.launchers)
    words.append(places.portable(line.find_program(line.program, base) or line.program))
    for option in line.options:
        if not (flags.output_of(option) or option[0].startswith(_ABOUT_THE_DEPENDENCY_FILE)):
            words += _option_words(option, line, places)
    words += _variable_words(line, base, places)
    words += map(places.portable_text, surroundings.describe(line, base, options))
    # The content of the source is in the key, as in ccache, so that a JIT's thousands of kernel.cpp share no manifest.
    named = (*(path for path in inputs.named_on(line) if not files.is_program(path)), *map(line.path, more_inputs))
    contents = {path: of_file(path) or "" for path in named if path != line.output_path}
    words += (f"{places.portable(path)} with the content {content}" for path, content in contents.items())
    return Key(os.path.basename(line.output or ""), words, contents)


def _relative(word: str, prefix: str, line: CommandLine, project: str) -> str:
    path = word.removeprefix(prefix)
    if not os.path.isabs(path):
        return word
    real = files.with_real_folder(path) if os.path.isfile(path) else os.path.realpath(path)
    is_plain = files.is_under(real, project) and real == os.path.normpath(path)  # with no link that could be retargeted
    return prefix + os.path.relpath(real, os.path.realpath(line.cwd)) if is_plain else word


def _with_relative_paths(options: Iterable[tuple[str, ...]], line: CommandLine, project: str) -> list[tuple[str, ...]]:
    """As ccache's base_dir does, so that __FILE__ is the same in every checkout."""
    result = []
    for option in options:
        prefix, path = _split(option)
        is_read = path and prefix != "-L" if prefix else path in line.sources
        last = _relative(option[-1], "" if len(option) == 2 else prefix, line, project) if is_read else option[-1]
        result.append((*option[:-1], last))
    return result


def _without_the_folder_in_debug_information(line: CommandLine) -> list[tuple[str, ...]]:
    """A compiler spells it as $PWD does, if that is the same folder."""
    if not any(option[0].startswith("-g") and option[0] != "-g0" for option in line.options):
        return []
    real = os.path.realpath(line.cwd)
    spellings = (one for one in dict.fromkeys((real, os.environ.get("PWD", real))) if os.path.realpath(one) == real)
    return [(f"-fdebug-prefix-map={one}=.",) for one in spellings if "=" not in one]


def to_run(line: CommandLine, output: str, project: str) -> list[str]:
    """The command that writes `output`. `project` is a real path."""
    start = len(line.launchers) + 1
    options = flags.group(line.args[start:]) if line.args[:start] == line.words[:start] else []
    options = flags.with_separate_output(options) if line.is_known_tool else options
    if not any(map(flags.output_of, options)):
        raise PinguardError("the command needs a -o of its own, outside any response file, to give the kernel its name")
    maps_by_itself = any(option[0].startswith(_PREFIX_MAPS) for option in options)
    is_inside = files.is_under(os.path.realpath(line.cwd), project)
    if line.sources and line.is_known_tool and is_inside and not maps_by_itself:
        options = _with_relative_paths(options, line, project) + _without_the_folder_in_debug_information(line)
    words = line.args[:start]
    for option in options:
        name = flags.output_of(option)
        words += (*option[:-1], option[-1].removesuffix(name) + output) if name else option
    return words
