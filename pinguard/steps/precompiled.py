"""The precompiled headers that a compile takes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from pinguard.command import flags
from pinguard.command.line import CommandLine
from pinguard.records.disk import Disk
from pinguard.records.record import DONE, INCLUDED, NAMED, File
from pinguard.records.store import Store
from pinguard.steps.listing import include_folders

_PRECOMPILED = (".gch", ".pch")


class Precompiled(NamedTuple):
    inputs: list[File]  # the precompiled headers that a compile takes, and what went into them
    why_unknown: str = ""


def _precompiled_files(line: CommandLine, base: Mapping[str, str]) -> list[str]:
    """Those that the compiler may take: for an -include, and with gcc for an #include of the source itself."""
    forcing = (option for option in line.options if option.word in ("-include", "-include-pch", "-Xclang"))
    forced = [word for word in flags.words_of(forcing) if not word.startswith("-")]
    names = [name if name.endswith(_PRECOMPILED) else name + ending for name in forced for ending in _PRECOMPILED]
    folders = [line.cwd, *include_folders(line, base)]
    for source in map(line.path, line.sources):
        folders.append(os.path.dirname(source))
        names += [header.name + ".gch" for header in Disk().directives(source).included]
    candidates = (name if name[0] == "/" else f"{folder}/{name}" for name in names for folder in folders)
    found = dict.fromkeys(line.path(path) for path in dict.fromkeys(candidates) if os.access(path, os.F_OK))
    return [path for path in found if path != line.output_path]


def precompiled_headers(line: CommandLine, base: Mapping[str, str], store: Store | None) -> Precompiled:
    """gcc lists neither a precompiled header nor what went into it, so that comes from the header's own record."""
    found = Precompiled([])
    for path in _precompiled_files(line, base):
        record = store.load(path) if store else None
        if record and record.state == DONE:
            found.inputs.append(record.output._replace(role=NAMED))
            found.inputs.extend(file for file in record.inputs if file.role == INCLUDED)
            found = found._replace(why_unknown=found.why_unknown or record.why_no_skip)
        else:
            found = found._replace(why_unknown=f"what went into {os.path.basename(path)} is unknown")
    return found
