"""What a compiler's list of headers leaves out, and how that list is written for a compile that is skipped."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.folders import SYSTEM_FOLDERS, is_cmakes_own
from pinguard.command import depfile, flags, include_path
from pinguard.command.line import CommandLine
from pinguard.freshness.directives import directives_of
from pinguard.freshness.reasons import Reason, Why, because
from pinguard.freshness.record import EMBEDDED, INCLUDED, Install, Record, Search
from pinguard.steps.compiler_cache import CompilerCache

# With these, a compiler reads files that it does not list.
_READS_MORE = ("-fplugin", "-fpass-plugin", "-fprofile-use", "-fauto-profile", "-fbranch-probabilities", "-fmodule")


def why_unlisted(line: CommandLine) -> Reason | None:
    """Why the compile may read more than it lists, going by its options."""
    if not include_path.is_followed(line):
        return because(Why.UNKNOWN_SEARCH)
    options = [option for option in line.starting_with(*_READS_MORE) if option not in line.idle_module_options]
    return because(Why.READING_OPTION, options[0].word) if options else None


def own_code(paths: Iterable[str], toolchain: Mapping[str, Install]) -> list[str]:
    """The paths without the headers of the system and of the toolkits, which change only with their installs."""

    def tops(is_checkout: bool) -> tuple[str, ...]:
        installs = (one for one in toolchain.values() if one.is_checkout == is_checkout)
        return tuple(top + "/" for one in installs for top in (one.location, *one.folders) if top)

    checkouts, others = tops(is_checkout=True), (*SYSTEM_FOLDERS, *tops(is_checkout=False))
    return [path for path in paths if path.startswith(checkouts) or not path.startswith(others)]


def why_in_the_text(code: Iterable[str], disk: Disk, with_clock: bool) -> Reason | None:
    """Why the compile may depend on more than it lists, going by what these files say."""
    for path in code:
        found, name = directives_of(path, disk), os.path.basename(path)
        if found.has_assembler_read:
            return because(Why.ASSEMBLER_READS, name)
        if found.tests_by_macro:
            return because(Why.TESTS_A_MACRO, name)
        if found.reads_the_clock and with_clock:
            return because(Why.CLOCK, name)
    return None


def lists_all(line: CommandLine) -> bool:
    return bool(line.sources) and not (line.has_a_device_pass or why_unlisted(line))


def where_it_searches(line: CommandLine, base: Mapping[str, str]) -> Search:
    return Search(**include_path.order(line, line.environment(base))._asdict())


def include_folders(line: CommandLine, base: Mapping[str, str]) -> tuple[str, ...]:
    where = where_it_searches(line, base)
    return (*where.quote_folders, *where.folders)


def response_files(line: CommandLine) -> list[str]:
    """The response files that count as inputs. CMake's own do not, since Ninja deletes them after the step."""
    return [path for path in line.response_files if not is_cmakes_own(path)]


def named_files(line: CommandLine, base: Mapping[str, str]) -> list[str]:
    """The program, response files, and files such as those of -specs= and -Wp,@, none of which the compiler lists."""
    options = (option for option in line.options if option.word not in ("-o", "-MF", "-MT", "-MQ"))
    values = (word.rpartition(",@" if ",@" in word else "=")[2] for word in flags.words_of(options))
    words = (*line.launchers, line.find_program(line.program, base), *values)
    named = [line.path(word) for word in words if word and word[0] != "-"]
    reports = line.linker_reports
    return [*(path for path in named if os.path.isfile(path) and path not in reports), *response_files(line)]


def distrust_a_hit(cache: CompilerCache, code: Iterable[str], has_rivals: bool, disk: Disk) -> None:
    """Raises `RunAgain` if the result may have come from a cache that cannot know it to be right."""
    found = [directives_of(path, disk) for path in code]
    if any(one.has_assembler_read for one in found):
        cache.go_past()
    elif has_rivals or any(one.tested or one.tests_by_macro for one in found):
        cache.leave_direct_mode()  # an earlier compile of the same files can have found other headers


def write_depfile(line: CommandLine, record: Record) -> None:
    listed = (*record.paths(INCLUDED), *record.paths(EMBEDDED))
    depfile.write_in_place_of_the_compiler(line, [record.spellings.get(path, path) for path in listed])


def add_to_depfile(line: CommandLine, embedded: list[str]) -> dict[str, str]:
    """Tells the build tool of the files that `.incbin` read, and returns how they are spelled where not in full.

    Ninja knows one in its own folder by its relative name.
    """
    spellings = {path: os.path.relpath(path) for path in embedded if files.is_under(path, os.getcwd())}
    path = depfile.own(line)
    if embedded and path and os.path.isfile(path):
        depfile.extend(path, [spellings.get(one, one) for one in embedded], may_vanish=line.has("-MP"))
    return spellings
