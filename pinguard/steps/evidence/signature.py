"""Which device compiler made an output: the signature in its .comment, against what the observed one prints."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from pinguard.command import COMPILER
from pinguard.kinds.kind import Kind
from pinguard.stamps.device import first_containing, signatures
from pinguard.stamps.view import of_bytes
from pinguard.steps.evidence.audit import Audit
from pinguard.system import files, program
from pinguard.system.disk import Disk
from pinguard.values.errors import Unreadable
from pinguard.values.findings import Finding
from pinguard.values.identity import Observation


def compilers(audit: Audit) -> Iterator[tuple[Kind, Observation]]:
    found = ((audit.pins.kind(name), seen) for name, seen in audit.plan.used.items())
    return ((kind, seen) for kind, seen in found if kind.role == COMPILER and seen.identity)


def signs_with(kind: Kind, seen: Observation, ask_again: bool = False) -> set[bytes]:
    found: set[bytes] = set()
    for path in filter(files.is_program, (kind.program(seen, name) for name in kind.programs)):
        try:
            found |= signatures(of_bytes(program.ask(path, os.path.basename(path), None, (), Disk(), ask_again).output))
        except Unreadable:
            continue
    return found


def judge(
    audit: Audit, signed: set[bytes], is_aicore: bool, vouched: Sequence[str], is_whole: bool, name: str = ""
) -> None:
    """A signature that came with an input was judged with that input, or is a third party's.

    `name` is that of the file, if it is only one of the output's.
    """
    for kind, seen in compilers(audit):
        ours = signs_with(kind, seen) if signed else set()
        foreign = sorted(one for one in signed - ours if not first_containing(of_bytes(one), vouched))
        if foreign:
            ours = signs_with(kind, seen, ask_again=True)
        if foreign and not ours:
            problem = f"no compiler of {seen.root} gives its signature, so whether one of them made this is unknown"
            audit.lacks_evidence(problem, f"repair {kind.program(seen, kind.programs[0])}, whose --version must answer")
        elif not ours.issuperset(foreign) and (is_whole or ours.isdisjoint(signed)):
            found, wanted = os.fsdecode(next(one for one in foreign if one not in ours)), os.fsdecode(min(ours))
            reason = f"it was compiled by {found!r}, but the compiler of {seen.root} is {wanted!r}"
            fix = f"make the command run {kind.program(seen, kind.programs[0])}"
            audit.enforce([Finding("shadowed", seen.name, reason, fix, name or audit.name, wanted, found)])
        elif is_aicore and not signed and not audit.takes_code:
            audit.lacks_evidence(
                "its .comment names no compiler, so which one made it is unknown", "compile without -fno-ident"
            )
