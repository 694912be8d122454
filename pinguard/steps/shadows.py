"""Findings about headers, libraries and tools that came from the wrong place."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from pinguard.command.line import DEVICE_COMPILERS, PTOAS_NAMES
from pinguard.pins.model import Pins
from pinguard.steps import provenance
from pinguard.system import files
from pinguard.system.folders import nearest
from pinguard.toolchain.observe import Toolchain
from pinguard.values.findings import Finding
from pinguard.values.pin import CANN, PTOAS, VERSIONED, Observation

if TYPE_CHECKING:
    from pinguard.steps.provenance import Map, Stray

_PTOAS_PLACES = ("ptoas", "ptoas.sh", "bin/ptoas", "ptoas/ptoas", "ptoas/bin/ptoas")


def chart(pins: Pins, used: Mapping[str, Observation], toolchain: Toolchain, project: Iterable[str] = ()) -> Map:
    """Where each pin's headers are, for a target that uses the pins `used`."""
    seen = {
        name: used.get(name) or toolchain.observe(pins.declared(name))
        for name in pins.entries
        if name == CANN or name not in VERSIONED
    }
    cann = seen.pop(CANN, None)
    own = (pins.folder, nearest(pins.folder, ".git"), *project)
    return (
        tuple((name, name in used, one.root, one.folders, frozenset(one.files)) for name, one in seen.items()),
        (CANN in used, cann.folders) if cann else None,
        tuple(dict.fromkeys(os.path.realpath(folder) for folder in own if folder)),
    )


def stray_findings(strays: list[Stray], used: Mapping[str, Observation], file: str) -> list[Finding]:
    """One finding for each pin and cause: a kernel reads five hundred headers."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, path, why in strays:
        groups.setdefault((name, why), []).append(path)
    findings = []
    for (name, why), paths in groups.items():
        read = f"the compiler read {paths[0]}" + (f" (and {len(paths) - 1} more)" if len(paths) > 1 else "")
        root = used[name].root if name in used else None
        if why == provenance.UNUSED:
            reason = f"{read}, but this target is declared not to use {name}"
            fix = f"drop the include, or let the target use {name} in pins.toml"
        elif why == provenance.OTHER_CANN:
            reason, fix = f"{read}, of another CANN than {root}", f"take the include paths from {root}"
        else:
            reason = f"{read}, which is outside the checked {root}"
            fix = f"put the include folders of {root} first, and include only headers that the pinned commit has"
        findings.append(Finding("shadowed", name, reason, fix, file, root, paths[0]))
    return findings


def _program_path(word: str, cwd: str, search: str) -> str | None:
    folders = [""] if "/" in word else search.split(os.pathsep)
    paths = (os.path.join(cwd, folder, word) for folder in folders)
    return next((path for path in paths if os.path.isfile(path)), None)


def _belongs(path: str, seen: Observation) -> bool:
    real = os.path.realpath(path)
    if seen.name == PTOAS:  # another ptoas may lie below the observed one's root
        spellings = [seen.source, *(os.path.join(folder, name) for folder in seen.folders for name in _PTOAS_PLACES)]
        return real in map(os.path.realpath, spellings)
    beside = os.path.realpath(os.path.dirname(path))
    return any(files.is_under(place, folder) for place in (real, beside) for folder in seen.folders)


def tool_findings(
    words: Iterable[str], cwd: str, search: str, used: Mapping[str, Observation], file: str
) -> list[Finding]:
    """A ccec or ptoas among `words` must be the observed install's. `search` is the command's PATH."""
    findings = []
    for word in words:
        base = os.path.basename(word)
        seen = used.get(PTOAS if base in PTOAS_NAMES else CANN if base in DEVICE_COMPILERS else "")
        path = _program_path(word, cwd, search) if seen and seen.identity else None
        if seen and path and not _belongs(path, seen):
            wanted = seen.source if seen.name == PTOAS else os.path.join(seen.root, "bin", base)
            reason = f"the command runs {path}, which is not of the observed {seen.root}"
            findings.append(Finding("shadowed", seen.name, reason, f"run {wanted}", file, wanted, path))
    return findings


def library_findings(paths: Iterable[str], places: Map, used: Mapping[str, Observation], file: str) -> list[Finding]:
    tracer = provenance.Tracer(places)
    for path in paths:
        if tracer.foreign_cann(path):
            root = used[CANN].root
            reason = f"the command uses {path}, of another CANN than {root}"
            return [Finding("shadowed", CANN, reason, f"take CANN's libraries from {root}", file, root, path)]
    return []
