"""What the files of an output folder show of how they were made, since the command itself did that out of sight."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.judge import chips
from pinguard.kinds.cann import component_versions
from pinguard.loader import vendors
from pinguard.stamps import binary, elf, folder, reader
from pinguard.stamps.device import signatures
from pinguard.stamps.view import of_bytes
from pinguard.steps.evidence import device, inputs, signature
from pinguard.steps.evidence.audit import Audit
from pinguard.system import files
from pinguard.system.progress import Progress
from pinguard.values import versions
from pinguard.values.errors import Unreadable
from pinguard.values.findings import Finding


def _unsigned(path: str) -> Finding:
    reason = "a device image in it names no compiler, so which one made it is unknown"
    return Finding("unverified", "unverified", reason, "compile without -fno-ident, and do not strip .comment", path)


def _judge_device_code(audit: Audit, path: str) -> None:
    name, can_sign = files.shown(path), any(signature.signs_with(*one) for one in signature.compilers(audit))
    with reader.Opened(path) as opened:
        parsed, whole = elf.Elf(opened.view), b"".join(opened.view.chunks())
        images = [whole] if parsed.is_aicore else [one.data for one in device.images_in(path, opened.view, [])]
    if signed := signatures(whole):
        signature.judge(audit, signed, False, (), True, name)
    for image in images:
        family = elf.Elf(of_bytes(image)).chip
        audit.enforce(one._replace(file=name) for one in chips.of_code(audit.pins, family, audit.plan.stamp.platforms))
        if can_sign and not signatures(image):
            audit.enforce([_unsigned(name)])


def _judge_version_info(audit: Audit, top: str) -> None:
    named, name = vendors.built_with(top), files.shown(os.path.join(top, "version.info"))
    for _, seen in signature.compilers(audit):
        ours = (*seen.identity.names, *component_versions(seen.root)) if seen.identity else ()
        for other in named:
            if not any(versions.same(other, version) for version in ours):
                reason = f"it says that the package was built with {other}, but {seen.root} is {ours[0]}"
                fix = "make the command use that CANN, and name the folder that it keeps with --scratch"
                audit.enforce([Finding("shadowed", seen.name, reason, fix, name, ours[0], other)])
        if not named and folder.is_an_operator_package(top):
            audit.lacks_evidence("its version.info names no CANN", "have the package's installer write that file")


def judge(audit: Audit, top: str, written: list[str], kept: Iterable[str]) -> None:
    for path in filter(inputs.is_code, (f"{top}/{name}" for name in kept)):
        reason = f"{files.shown(path)} was there before the command ran, so what it was built from is unknown"
        audit.enforce([Finding("unstamped", "unstamped", reason, "remove it, or the whole folder", audit.name)])
    _judge_version_info(audit, top)
    with Progress() as progress:
        for done, path in enumerate(f"{top}/{name}" for name in written):
            progress.show(done, len(written))
            if reader.has_stamps(path):  # a step of its own made it, which may have been long ago
                audit.take(inputs.read([path]))
            elif inputs.is_code(path) and reader.role_of(path) != binary.ARCHIVE:
                try:
                    _judge_device_code(audit, path)
                except Unreadable:
                    continue  # it is no ELF file, and has no device code that could be read
