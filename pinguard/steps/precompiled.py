"""The precompiled headers that a compile takes.

gcc takes one without a look at the headers that went into it, and lists neither it nor them. So each precompiled header
has a record, whichever way it was made. A compile is refused unless that record is fresh, and the headers in it count
as the compile's own.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from pinguard.base import files, state
from pinguard.base.disk import Disk
from pinguard.base.errors import Rejected, refusal
from pinguard.base.findings import Finding
from pinguard.base.folders import KERNEL_MARK, SIDECAR, SYSTEM_FOLDERS
from pinguard.base.resolver import Resolver
from pinguard.command import flags
from pinguard.command.line import CommandLine
from pinguard.freshness.check import FRESH, Conditions, check
from pinguard.freshness.directives import directives_of
from pinguard.freshness.reasons import Reason, Why, because
from pinguard.freshness.record import DONE, INCLUDED, NAMED, File, Install, Record, again
from pinguard.freshness.store import Store
from pinguard.steps import runner
from pinguard.steps.listing import include_folders

_FORCED = re.compile(r"(?:^|\0)--?include(-pch)?[=\0]?([^-\0][^\0]*)")  # in words that are joined by \0
_TAKEN_BY_GCC = re.compile(rb'^#pragma GCC pch_preprocess "(.*)"$', re.MULTILINE)
_NO_RECORD = Finding(
    "unverified",
    "unverified",
    "pinguard has no record of this precompiled header, so what went into it is unknown",
    "remove it, and make it in this place with `pinguard wrap`, a shim or target_precompile_headers",
)


class Precompiled(NamedTuple):
    inputs: list[File]  # the precompiled headers, and what went into them
    unstamped: list[Finding]  # the findings about precompiled headers that have no record
    why_unknown: Reason | None = None  # why more may have gone into them


def _names(line: CommandLine, disk: Disk) -> Iterator[str]:
    """The names under which the compiler looks for a precompiled header.

    It looks for one for each -include. gcc also does so for an #include in the source itself.
    """
    words = [word for word in flags.words_of(line.options) if word not in ("-Xclang", "-Xpreprocessor")]
    joined = "\0".join(word.replace(",", "\0") if word.startswith("-Wp,") else word for word in words)
    for is_named_itself, name in _FORCED.findall(joined):
        yield from [name] if is_named_itself else [name + ".gch", name + ".pch"]
    if "clang" not in line.name:
        for source in line.sources:
            yield from (header.name + ".gch" for header in directives_of(line.path(source), disk).included)


def _candidates(line: CommandLine, base: Mapping[str, str], disk: Disk) -> list[str]:
    """The precompiled headers that the compiler may take. A folder of that name holds several, for different flags."""
    folders = [line.cwd, *include_folders(line, base), *(os.path.dirname(line.path(one)) for one in line.sources)]
    found: list[str] = []
    for path in Resolver(is_file=os.path.exists).paths(dict.fromkeys(_names(line, disk)), tuple(folders)):
        inside = [f"{path}/{name}" for name in files.list_folder(path) if name[0] != "." and not name.endswith(SIDECAR)]
        found += filter(os.path.isfile, (path, *inside))
    return [path for path in dict.fromkeys(map(line.path, found)) if path != line.output_path]


def _taken_by_gcc(line: CommandLine, base: Mapping[str, str]) -> list[str] | None:
    """The precompiled headers that gcc's preprocessor says it takes. None for another compiler, or no answer."""
    text = None if "clang" in line.name else runner.preprocess(line, base, "-E", "-fpch-preprocess")
    if text is None or b'"<command-line>"' not in text:  # clang writes "<command line>"
        return None
    return [] if line.precompiles else [line.path(os.fsdecode(name)) for name in _TAKEN_BY_GCC.findall(text)]


def _record_of(path: str, store: Store | None) -> Record | None:
    """The record of a precompiled header, if there is one for the bytes that it has now."""
    real, beside, disk = os.path.realpath(path), Store(), Disk()
    found = [store and store.load(real), beside.load(real)]
    if os.path.exists(os.path.join(os.path.dirname(real), KERNEL_MARK)):  # `cached` has renamed its folder
        found.append(state.load(beside.path(real), Record))
    for record in found:
        if record and record.state == DONE:
            output = again(record.output._replace(path=path), disk)
            if output.digest == record.output.digest:
                return record._replace(output=output)
    return None


def _refuse_if_stale(record: Record, toolchain: Mapping[str, Install]) -> None:
    """Refuses a precompiled header that is out of date. Its stamp is not compared, since the compile gets its own."""
    code = record._replace(sources=None, side_files=(), why_no_skip=None, why_no_restamp=None)
    pins = {name: install for name, install in toolchain.items() if name in record.toolchain}
    decision = check(code, Conditions(pins, record.settings, record.command), Disk())
    if decision.action != FRESH:
        moved = (name for name, then in record.toolchain.items() if then and pins.get(name, then) != then)
        reason = f"this precompiled header is out of date: {decision.reason}"
        fix = "make it again through pinguard before the compiles that use it, or remove it"
        raise refusal("stale", next(moved, "sources"), reason, fix, files.shown(record.output.path))


def read(paths: list[str], store: Store | None, toolchain: Mapping[str, Install]) -> Precompiled:
    inputs, unstamped, why_unknown = [], [], None
    for path in paths:
        if record := _record_of(path, store):
            _refuse_if_stale(record, toolchain)
            inputs += [record.output._replace(role=NAMED), *(one for one in record.inputs if one.role == INCLUDED)]
            why_unknown = why_unknown or record.why_no_skip
        else:
            why_unknown = because(Why.UNKNOWN_PRECOMPILED, os.path.basename(path))
            if not path.startswith(SYSTEM_FOLDERS):
                unstamped.append(_NO_RECORD._replace(file=files.shown(path)))
    return Precompiled(inputs, unstamped, why_unknown)


def require_fresh(
    line: CommandLine, base: Mapping[str, str], store: Store | None, toolchain: Mapping[str, Install]
) -> Precompiled:
    """Returns the precompiled headers that the compile takes, and refuses it if one is out of date.

    `store` is that of the build around the compile.
    """
    if not (line.sources and line.takes_compiler_options):
        return Precompiled([], [])
    disk = Disk()
    candidates = _candidates(line, base, disk)
    is_hidden = any(directives_of(line.path(source), disk).includes_by_macro for source in line.sources)
    if len(candidates) <= 1 and not is_hidden:  # the usual case, which needs no further run of the compiler
        with suppress(Rejected):
            found = read(candidates, store, toolchain)
            if not found.unstamped:
                return found
    taken = _taken_by_gcc(line, base)
    return read(candidates if taken is None else taken, store, toolchain)
