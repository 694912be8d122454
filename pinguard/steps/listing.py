"""What a compiler's list of headers leaves out, and how that list is written for a compile that is skipped."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SYSTEM_FOLDERS, is_cmakes_own
from pinguard.base.resolver import Resolver
from pinguard.binaries import device, reader
from pinguard.binaries.view import of_bytes
from pinguard.command import depfile, flags, include_path, library_path
from pinguard.command.line import CommandLine
from pinguard.freshness.directives import directives_of
from pinguard.freshness.reasons import Reason, Why, because
from pinguard.freshness.record import EMBEDDED, INCLUDED, Install, Record, Search

# With these, a compiler reads files that it does not list.
_READS_MORE = ("-fplugin", "-fpass-plugin", "-fprofile-use", "-fauto-profile", "-fbranch-probabilities", "-fmodule")
HELPER = b"ptoas_auto_sync_tail"  # ptoas puts it into all its output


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
    environment = line.environment(base)
    missing = tuple(library_path.search(line, environment).missing)
    return Search(**include_path.order(line, environment)._asdict(), missing_libraries=missing)


def include_folders(line: CommandLine, base: Mapping[str, str]) -> tuple[str, ...]:
    order = include_path.order(line, line.environment(base))
    return (*order.quote_folders, *order.folders)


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


def _strings_in(text: str) -> list[str]:
    """The quoted strings in `text` that could be the name of a file."""
    return list(dict.fromkeys(name for name in re.split(r'\\?"', text) if 0 < len(name) < 1024 and "\n" not in name))


def named_in(line: CommandLine, sources: Iterable[str]) -> Iterator[str]:
    """Files that a compile may have embedded: the paths in its arguments, and the strings in its sources."""
    words, cwd = line.words, line.cwd
    folders = [cwd, *(os.path.join(cwd, word.removeprefix("-I")) for word in words if word.startswith("-I"))]
    resolver = Resolver()

    def paths(text: str, *own_folder: str) -> Iterator[str]:
        return map(files.folded, resolver.paths(_strings_in(text), (*folders, *own_folder)))

    yield from paths('"'.join(words).replace("=", '"'))
    for path in sources:
        if path.startswith(SYSTEM_FOLDERS):
            continue
        try:
            text = os.fsdecode(files.read_bytes(path))
        except Unreadable:
            continue
        if "incbin" in text.lower() or ".include" in text or path.endswith(flags.SOURCES):
            yield from paths(text, os.path.join(cwd, os.path.dirname(path)))


def _is_in(output: str, path: str) -> bool:
    try:
        with reader.Opened(path) as opened:
            return bool(opened.view.size and device.first_containing(opened.view, [output]))
    except Unreadable:
        return False


def read_by_the_assembler(line: CommandLine, code: Sequence[str], output: str) -> list[str]:
    """The files of an `.incbin` or an `.include` in the `code` that was compiled.

    A file counts if a directive names it. It also counts if the output holds its bytes, since a macro may give its
    name.
    """
    texts = (files.read_listing(path, missing_ok=True) for path in code)
    spelled = {name for text in texts for name in re.findall(r'\.inc(?:bin|lude)[ \t]*\\?"([^"\\\n]+)', text)}
    endings = tuple(os.path.join("/", re.sub(r"^(\.\.?/)*", "", name)) for name in spelled)
    named = (path for path in dict.fromkeys(named_in(line, code)) if path not in (output, *code))
    return [path for path in named if path.endswith(endings) or _is_in(output, path)]


def with_generated_text(paths: Iterable[str], toolchain: Mapping[str, Install]) -> list[str]:
    """The files that hold text which ptoas wrote. The system's and the pins' files are not searched."""
    others = (*SYSTEM_FOLDERS, *(top + "/" for one in toolchain.values() for top in one.folders if top))
    return [path for path in paths if not path.startswith(others) and device.first_containing(of_bytes(HELPER), [path])]


def write_depfile(line: CommandLine, record: Record) -> None:
    depfile.write_in_place_of_the_compiler(line, [record.spellings.get(path, path) for path in record.paths(INCLUDED)])
    add_to_depfile(line, record.paths(EMBEDDED))


def add_to_depfile(line: CommandLine, embedded: Sequence[str]) -> dict[str, str]:
    """Adds the files that `.incbin` read to the dependency file. Returns the relative names used there, by path.

    Ninja knows a file in its own folder by its relative name. Each file also gets an empty rule, so that make does not
    stop when it is gone.
    """
    spellings = {path: os.path.relpath(path) for path in embedded if files.is_under(path, os.getcwd())}
    path = depfile.own(line)
    if embedded and path and os.path.isfile(path):
        depfile.extend(path, [spellings.get(one, one) for one in embedded], may_vanish=True)
    return spellings
