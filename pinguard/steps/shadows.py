"""Findings about headers, libraries and tools that came from the wrong place."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from pinguard import kinds
from pinguard.pins.model import Pins
from pinguard.steps import provenance
from pinguard.system.folders import nearest
from pinguard.toolchain.observe import Toolchain
from pinguard.values.findings import Finding
from pinguard.values.identity import Observation

if TYPE_CHECKING:
    from pinguard.kinds.kind import Kind
    from pinguard.steps.provenance import Stray, Territory


def territory(kind: Kind, seen: Observation, used: bool = True, pinned: bool = True) -> Territory:
    return {
        "pin": seen.name, "pinned": pinned, "used": used, "root": seen.root, "folders": seen.folders,
        "files": frozenset(seen.files), "namespaces": kind.namespaces(seen.name) or (), "markers": kind.markers,
    }  # fmt: skip


def territories(pins: Pins, used: Mapping[str, Observation], toolchain: Toolchain) -> list[Territory]:
    """Where each pin's headers are, for a target that uses the pins `used`."""
    return [
        territory(pins.kind(name), used.get(name) or toolchain.observe(pins.declared(name)), name in used)
        for name in pins.entries
        if pins.kind(name).namespaces(name) is not None
    ] + [
        territory(kind, Observation(name), used=False, pinned=False)  # it may still hold copies of a pin's headers
        for name, kind in kinds.KNOWN.items()
        if kind.markers and name not in pins.entries
    ]


def project_folders(pins: Pins, more: Iterable[str]) -> tuple[str, ...]:
    own = (pins.folder, nearest(pins.folder, ".git"), *more)
    return tuple(dict.fromkeys(os.path.realpath(folder) for folder in own if folder))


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
        elif why == provenance.OTHER_INSTALL:
            reason, fix = (
                f"{read}, of another {kinds.of(name).title} than {root}",
                f"take the include paths from {root}",
            )
        else:
            reason = f"{read}, which is outside the checked {root}"
            fix = f"put the include folders of {root} first, and include only headers that the pinned commit has"
        findings.append(Finding("shadowed", name, reason, fix, file, root, paths[0]))
    return findings


def _program_path(word: str, cwd: str, search: str) -> str | None:
    folders = [""] if "/" in word else search.split(os.pathsep)
    paths = (os.path.join(cwd, folder, word) for folder in folders)
    return next((path for path in paths if os.path.isfile(path)), None)


def tool_findings(
    words: Iterable[str], cwd: str, search: str, used: Mapping[str, Observation], file: str
) -> list[Finding]:
    """A pin's program among `words` must be the observed install's. `search` is the command's PATH."""
    findings = []
    for word in words:
        kind = kinds.OWNERS.get(os.path.basename(word))
        seen = used.get(kind.name) if kind else None
        path = _program_path(word, cwd, search) if seen and seen.identity else None
        if kind and seen and path and not kind.owns_program(seen, path):
            wanted = kind.program(seen, os.path.basename(word))
            reason = f"the command runs {path}, which is not of the observed {seen.root}"
            findings.append(Finding("shadowed", seen.name, reason, f"run {wanted}", file, wanted, path))
    return findings


def library_findings(
    paths: Iterable[str], tracer: provenance.Tracer, used: Mapping[str, Observation], file: str
) -> list[Finding]:
    for path in paths:
        if name := tracer.other_install(path):
            root, title = used[name].root, kinds.of(name).title
            reason = f"the command uses {path}, of another {title} than {root}"
            return [Finding("shadowed", name, reason, f"take {title}'s libraries from {root}", file, root, path)]
    return []
