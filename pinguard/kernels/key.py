"""A command as the cache knows it, and as the cache runs it.

Its key has all that is known before it runs, with each path spelled so that another checkout gets the same key. It is
run with its output in the cache, and with relative paths, so that the kernel suits that other checkout too.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pinguard import __version__
from pinguard.base import files
from pinguard.base.digest import digest, of_file
from pinguard.base.errors import PinguardError
from pinguard.command import flags, include_path
from pinguard.command.flags import FORCED_FILES, PREFIX_MAPS, SEARCH_FOLDERS, Option
from pinguard.command.line import CommandLine, is_assignment
from pinguard.kernels.places import Places
from pinguard.steps import inputs, job, runner
from pinguard.steps.surroundings import deciding_variables, surroundings

_NAMING_A_PATH = (*SEARCH_FOLDERS, *FORCED_FILES)
_ABOUT_THE_DEPENDENCY_FILE = ("-MF", "-MT", "-MQ")


class Key(NamedTuple):
    name: str  # of the output
    words: list[str]  # all that goes into the key, in words that a message can show
    contents: dict[str, str]  # the files that the command names, each with its digest

    @property
    def digest(self) -> str:
        return digest(ascii((self.name, self.words)))


def _split(option: Option) -> tuple[str, str]:
    """Splits an option that says where a file or folder is into its name and that path.

    For an operand the name is empty, and for any other option the path is.
    """
    if option.is_operand:
        return "", option.word
    if option.argument is not None:
        return option.word, option.argument if option.word in _NAMING_A_PATH else ""
    name = next((name for name in _NAMING_A_PATH if option.word.startswith(name)), option.word)
    return name, option.value(name)


def _relative_paths_in(option: Option, line: CommandLine) -> Iterator[str]:
    """The existing files and folders that an option may name by a relative path. The option need not be known."""
    for word in option.words:
        parts = {word[2:], *word.replace("=", ",").replace("@", "").split(",")} if word.startswith("-") else {word}
        for part in sorted(parts):
            if part[:1] not in ("", "-", "/") and os.path.exists(os.path.join(line.cwd, part)):
                yield line.path(part)


def _option_words(option: Option, line: CommandLine, places: Places) -> list[str]:
    name, path = _split(option)
    is_a_shared_library = not name and (path.endswith(".so") or ".so." in path)  # its path ends up in the output
    if path and not is_a_shared_library and (name in SEARCH_FOLDERS or os.path.exists(line.path(path))):
        return [name + places.portable(line.path(path))]
    if option.word.startswith(PREFIX_MAPS):
        return [places.portable_text(option.word)]
    # Any other path, as in a -D or an RPATH, may end up in the code. So it stays as it is.
    named = () if option.word.startswith(("-D", "-U")) else _relative_paths_in(option, line)
    return [" ".join(option.words), *map(places.portable, named)]


def _variable_words(line: CommandLine, base: Mapping[str, str], places: Places) -> Iterator[str]:
    environment = line.environment(base)
    yield from (f"{name}={environment[name]}" for name in job.VARIABLES if name in environment)
    for name in filter(environment.get, include_path.VARIABLES):
        yield f"{name}={':'.join(places.portable(line.path(folder)) for folder in environment[name].split(':'))}"
    if line.is_a_script:  # by a digest, since a variable may be a secret
        yield f"the environment {digest(places.portable_text(ascii(deciding_variables(line, base))))}"
        yield f"the working folder {places.portable(line.cwd)}"


def paths_in(line: CommandLine, more_inputs: Sequence[str], base: Mapping[str, str]) -> list[str]:
    """The working folder, and the absolute path of each file and folder that the key names by its location."""
    environment = line.environment(base)
    given = [_split(option)[1] for option in line.options if not option.output]
    given += (folder for name in include_path.VARIABLES for folder in environment.get(name, "").split(":"))
    given += (line.find_program(line.program, base), *more_inputs)
    return [line.cwd, *map(line.path, filter(None, given))]


def of(line: CommandLine, more_inputs: Sequence[str], options: Mapping[str, Any], places: Places) -> Key:
    """The key of a command. `options` are the keywords of subprocess.run."""
    base = runner.environment_of(options)
    words = [f"pinguard {__version__}"]
    words += (word if is_assignment(word) else places.portable(word) for word in line.launchers)
    words.append(places.portable(line.find_program(line.program, base) or line.program))
    for option in line.options:
        if not (option.output or option.word.startswith(_ABOUT_THE_DEPENDENCY_FILE)):
            words += _option_words(option, line, places)
    words += _variable_words(line, base, places)
    words += map(places.portable_text, surroundings(line, base, options))
    # The content of the source is in the key, as in ccache, so that a JIT's thousands of kernel.cpp share no manifest.
    named = (*(path for path in inputs.named_on(line) if not files.is_program(path)), *map(line.path, more_inputs))
    contents = {path: of_file(path) or "" for path in named if path != line.output_path}
    words += (f"{places.portable(path)} with the content {content}" for path, content in contents.items())
    return Key(os.path.basename(line.output or ""), words, contents)


def _relative(path: str, line: CommandLine, project: str) -> str:
    if not os.path.isabs(path):
        return path
    real = files.with_real_folder(path) if os.path.isfile(path) else os.path.realpath(path)
    is_plain = files.is_under(real, project) and real == os.path.normpath(path)  # with no link that could be retargeted
    return os.path.relpath(real, os.path.realpath(line.cwd)) if is_plain else path


def _with_a_relative_path(option: Option, line: CommandLine, project: str) -> Option:
    """Makes a path into the project relative, as ccache's base_dir does, so that __FILE__ suits every checkout."""
    name, path = _split(option)
    is_read = path in line.sources if option.is_operand else bool(path) and name != "-L"
    return option.with_value(name, _relative(path, line, project)) if is_read else option


def _without_the_folder_in_debug_information(line: CommandLine) -> list[Option]:
    """The options that replace the working folder with "." in debug information, if the command asks for any.

    A compiler spells that folder as $PWD does if $PWD leads there, so both spellings are mapped.
    """
    if all(option.word == "-g0" for option in line.starting_with("-g")):
        return []
    real = os.path.realpath(line.cwd)
    spellings = (one for one in dict.fromkeys((real, os.environ.get("PWD", real))) if os.path.realpath(one) == real)
    return [Option(f"-fdebug-prefix-map={one}=.") for one in spellings if "=" not in one]


def _writing(output: str, option: Option) -> Option:
    return option.with_value(option.word.removesuffix(option.output), output) if option.output else option


def to_run(line: CommandLine, output: str, project: str) -> list[str]:
    """The command as the cache runs it, changed to write `output`. `project` is a real path."""
    start = len(line.launchers) + 1
    options = flags.group(line.args[start:]) if line.args[:start] == line.words[:start] else []
    if line.is_known_tool:
        options = list(map(flags.with_separate_output, options))
    if not any(option.output for option in options):
        raise PinguardError("the command needs a -o of its own, outside any response file, to give the kernel its name")
    maps_by_itself = any(option.word.startswith(PREFIX_MAPS) for option in options)
    is_inside = files.is_under(os.path.realpath(line.cwd), project)
    if line.sources and line.is_known_tool and is_inside and not maps_by_itself:
        options = [_with_a_relative_path(option, line, project) for option in options]
        options += _without_the_folder_in_debug_information(line)
    return line.with_options(_writing(output, option) for option in options)
