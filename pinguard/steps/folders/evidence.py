"""What the files of an output folder show of how they were made, since the command itself did that out of sight."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.judge import chips
from pinguard.kinds.cann import component_versions
from pinguard.loader import vendors
from pinguard.stamps import binary, folder, manifest, reader
from pinguard.stamps.device import images, signatures
from pinguard.steps.evidence import inputs, signature
from pinguard.steps.evidence.audit import Audit
from pinguard.system import files
from pinguard.system.progress import Progress
from pinguard.values import versions
from pinguard.values.errors import Unreadable
from pinguard.values.findings import Finding


def _unsigned(path: str) -> Finding:
    reason = "a device image in it names no compiler, so which one made it is unknown"
    return Finding("unverified", "unverified", reason, "compile without -fno-ident, and do not strip .comment", path)


def _judge_device_code(audit: Audit, path: str) -> set[str]:
    """Returns the chips of the file's images."""
    name, can_sign = files.shown(path), any(signature.signs_with(*one) for one in signature.compilers(audit))
    with reader.Opened(path) as opened:
        if signed := signatures(opened.view):
            signature.judge(audit, signed, False, (), True, name)
        found = [image for _, image in images(opened.view)]
        for image in found:
            wrong = chips.of_code(audit.pins, [image.chip], audit.plan.stamp.platforms)
            wrong = wrong or chips.of_a_kernel_in(manifest.soc_of(path), image.chip)
            audit.enforce(one._replace(file=name) for one in wrong)
            if can_sign and not signatures(image.view):
                audit.enforce([_unsigned(name)])
    return {image.chip for image in found}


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
    families: set[str] = set()
    with Progress() as progress:
        for done, path in enumerate(f"{top}/{name}" for name in written):
            progress.show(done, len(written))
            if reader.has_stamps(path):  # a step of its own made it, which may have been long ago
                audit.take(inputs.read([path]))
            elif inputs.is_code(path) and reader.role_of(path) != binary.ARCHIVE:
                try:
                    families |= _judge_device_code(audit, path)
                except Unreadable:
                    continue  # it is no ELF file, and has no device code that could be read
    audit.chips = tuple(sorted(families))
    if not audit.takes_code:  # or their stamps may speak for the other chips
        lacking = chips.with_no_code(audit.pins, families, audit.plan.stamp.platforms)
        audit.enforce(one._replace(file=audit.name) for one in lacking)
