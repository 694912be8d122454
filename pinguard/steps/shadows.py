"""Findings about headers and tools that came from the wrong place."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from pinguard.base import files
from pinguard.base.findings import Finding
from pinguard.base.git import Git, GitError
from pinguard.base.identity import Observation, variable_stem
from pinguard.command.mentions import Mention
from pinguard.pins import kinds
from pinguard.pins.kinds.checkout import PTO_ISA
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain
from pinguard.steps.pin_headers import (
    IGNORED,
    LOOKALIKE,
    OTHER_INSTALL,
    OUTSIDE,
    UNHASHED,
    UNUSED,
    Misplaced,
    PinHeaders,
)
from pinguard.steps.plan import Plan


def headers_of(kind: Kind, seen: Observation, used: bool = True, pinned: bool = True, provider: str = "") -> PinHeaders:
    names = frozenset(seen.files)
    return PinHeaders(
        seen.name, pinned, used, provider, seen.root, seen.folders, names, kind.namespaces(seen), kind.markers
    )


def pin_headers(pins: Pins, plan: Plan, toolchain: Toolchain) -> list[PinHeaders]:
    """Where each pin's headers are."""
    found = []
    for name in pins.entries:
        kind, pin = pins.kind(name), pins.declared(name)
        if kind.has_headers:
            seen = plan.used.get(name) or toolchain.observe(pin)
            one = headers_of(kind, seen, used=name in plan.used, provider=plan.provided.get(name, ""))
            found.append(one._replace(allowed=pin.allow_headers))
    for name, kind in kinds.KNOWN.items():
        if kind.markers and name not in pins.entries:  # such a toolkit may still hold copies of a pin's headers
            found.append(headers_of(kind, Observation(name), used=False, pinned=False))
    return found


def _unpinned_checkout(path: str, plan: Plan) -> str:
    """The top folder of the pto-isa that has this header, if that is no pin of the target."""
    if variable_stem(PTO_ISA) in map(variable_stem, plan.used):
        return ""
    namespaces = kinds.of(PTO_ISA).namespaces(Observation(PTO_ISA))
    return next((path.rpartition(one)[0] for one in namespaces if one in path), "")


def _not_as_committed(root: str, paths: list[str]) -> list[str]:
    names = {os.path.relpath(path, root): path for path in paths}
    options = ("-z", "--no-renames", "--ignored", "--untracked-files=all")
    try:
        differing = Git(root).entries("--literal-pathspecs", "status", *options, "--", *names)
    except GitError:
        return paths
    return [f"{root}/{entry[3:]}" for entry in differing]


def _unpinned_fix(checkout: str) -> str:
    fix = f'pin it: add {PTO_ISA} = "<its commit>" to [pins] in pins.toml, and set PTO_ISA_ROOT to {checkout}'
    clone = f"replace {checkout} with a git clone, since only that can show its commit; then "
    return fix if os.path.lexists(f"{checkout}/.git") else clone + fix


def _reason_and_fix(name: str, why: str, unpinned: str, root: str | None, plan: Plan) -> tuple[str, str]:
    """The reason and the fix for a misplaced header. The reason continues the words "the compiler read FILE"."""
    if name in plan.provided:
        return (
            f", but this target is declared to use the {name} that comes with {kinds.of(plan.provided[name]).title}",
            f"take that folder off the include path, or pin {name} to a commit",
        )
    if unpinned:
        return f" in place of the copy in {root}, and {PTO_ISA} is not pinned", _unpinned_fix(unpinned)
    return {
        UNUSED: (
            f", but this target is declared not to use {name}",
            f"drop the include, or let the target use {name} in pins.toml",
        ),
        LOOKALIKE: (
            f", and {root} has another header of that name",
            f"put its include folder first; or, if that is meant, list the path in `allow-headers` of {name}",
        ),
        IGNORED: (
            f", which git ignores, so no commit of {name} says what it holds",
            f"generate it in your own build folder, or leave its folder out of `headers` of {name} in pins.toml",
        ),
        UNHASHED: (
            f", which lies in the checkout of {name} and is not as its commit has it",
            "undo the edit, or move the file into your project",
        ),
        OTHER_INSTALL: (f", of another {kinds.of(name).title} than {root}", f"take the include paths from {root}"),
        OUTSIDE: (
            f", which is outside the checked {root}",
            f"put the include folders of {root} first, and include only headers that it has",
        ),
    }[why]


def header_findings(misplaced: list[Misplaced], plan: Plan, file: str) -> Iterator[Finding]:
    """One finding for each pin and cause, and not for each header, since a kernel reads five hundred of them."""
    groups: dict[tuple[str, str, str], list[str]] = {}
    for name, path, why in misplaced:
        unpinned = _unpinned_checkout(path, plan) if why == LOOKALIKE else ""
        groups.setdefault((name, why, unpinned), []).append(path)
    for (name, why, unpinned), found in groups.items():
        if paths := _not_as_committed(plan.used[name].root, found) if why == UNHASHED else found:
            read = f"the compiler read {paths[0]}" + (f" (and {len(paths) - 1} more)" if len(paths) > 1 else "")
            root = plan.used[name].root if name in plan.used else None
            reason, fix = _reason_and_fix(name, why, unpinned, root, plan)
            yield Finding("shadowed", name, read + reason, fix, file, root, paths[0])


def tool_findings(started: Iterable[Mention], used: Mapping[str, Observation], file: str) -> Iterator[Finding]:
    """A finding for each program of a pin that the command starts from another install than the observed one."""
    for mention in started:
        kind, path = kinds.OWNERS[mention.name], mention.unmasked()
        seen = used.get(kind.name)
        if seen and seen.identity and path and mention.is_resolved and not kind.owns_program(seen, path):
            wanted = kind.program(seen, mention.name)
            reason = f"the command runs {path}, which is not of the observed {seen.root}"
            lacks = f"point {kind.variables(seen.name)[0]} at an install that has {mention.name}: this one has none"
            fix = f"run {wanted}" if files.is_program(wanted) else lacks
            yield Finding("shadowed", seen.name, reason, fix, file, wanted, path)
