"""What a compiler's list of headers is worth: what it leaves out, and how it is written for a compile that is skipped.

`Compile` and `Wrap` share this.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

from pinguard.command import depfile, flags, search
from pinguard.command.line import CommandLine
from pinguard.records.record import EMBEDDED, INCLUDED, Install, Record, Search
from pinguard.steps.caches.compiler_cache import CompilerCache
from pinguard.steps.recorder import Recorder
from pinguard.system import files
from pinguard.system.folders import is_cmakes_own

DEVICE_PASS = "it has device code inside host code"
# With these, a compiler reads files that it does not list.
_READS_MORE = ("-fplugin", "-fpass-plugin", "-fprofile-use", "-fauto-profile", "-fbranch-probabilities", "-fmodule")


def why_unlisted(line: CommandLine) -> str:
    """Why the compile may read more than it lists, going by its options. Empty if it does not."""
    if not search.is_followed(line):
        return "it looks for headers in a way that pinguard does not follow"
    options = [option for option in line.starting_with(*_READS_MORE) if option not in line.idle_module_options]
    return f"{options[0].word} reads files that the compiler does not list" if options else ""


def lists_all(line: CommandLine) -> bool:
    return bool(line.sources) and not (line.has_a_device_pass or why_unlisted(line))


def where_it_searches(line: CommandLine, base: Mapping[str, str]) -> Search:
    return Search(**search.order(line, line.environment(base))._asdict())


def include_folders(line: CommandLine, base: Mapping[str, str]) -> tuple[str, ...]:
    where = where_it_searches(line, base)
    return (*where.quote_folders, *where.folders)


def headers(
    line: CommandLine, listed: list[str] | None, recorder: Recorder, base: Mapping[str, str]
) -> list[str] | None:
    """The absolute paths of what a compile read, from the compiler's list. None if it wrote none.

    The record keeps the compiler's spelling, by which a build tool knows the files.
    """
    if not listed:
        return None
    found = search.absolute(line, line.environment(base), listed)
    recorder.spellings = {path: name for path, name in zip(found, listed) if not name.startswith("/")}
    return list(dict.fromkeys(found))


def response_files(line: CommandLine) -> list[str]:
    """Not CMake's own, which Ninja deletes after the step. The words of all are in the command's digest."""
    return [path for path in line.response_files if not is_cmakes_own(path)]


def named_files(line: CommandLine, base: Mapping[str, str]) -> list[str]:
    """The program, response files, and files such as those of -specs= and -Wp,@, none of which the compiler lists."""
    options = (option for option in line.options if option.word not in ("-o", "-MF", "-MT", "-MQ"))
    values = (word.rpartition(",@" if ",@" in word else "=")[2] for word in flags.words_of(options))
    words = (*line.launchers, line.find_program(line.program, base), *values)
    named = [line.path(word) for word in words if word and word[0] != "-"]
    return [*filter(os.path.isfile, named), *response_files(line)]


def must_ask_again(cache: CompilerCache, recorder: Recorder, toolchain: Mapping[str, Install]) -> bool:
    """Whether the result may have come from a cache that cannot know it to be right. Then the next run will know."""
    if not cache.may_have_answered:
        return False
    if recorder.reads_through_the_assembler(toolchain):
        return cache.go_past()
    return recorder.may_have_other_headers(toolchain) and cache.leave_direct_mode()


def write_depfile(line: CommandLine, record: Record) -> None:
    listed = (*record.paths(INCLUDED), *record.paths(EMBEDDED))
    depfile.write_in_place_of_the_compiler(line, [record.spellings.get(path, path) for path in listed])


def add_to_depfile(line: CommandLine, embedded: list[str], recorder: Recorder) -> None:
    """Tells the build tool of the files that `.incbin` read. Ninja knows one in its own folder by its relative name."""
    recorder.spellings.update((path, os.path.relpath(path)) for path in embedded if files.is_under(path, os.getcwd()))
    path = depfile.own(line)
    if embedded and path and os.path.isfile(path):
        depfile.extend(path, [recorder.spellings.get(one, one) for one in embedded])
