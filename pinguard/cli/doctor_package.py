"""`doctor --package`: an installed package's binaries and pins against this machine, for someone who cannot build."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from importlib.metadata import distributions
from typing import Any, NamedTuple

from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding, first_few
from pinguard.base.targets import Chip, onboard
from pinguard.binaries import library
from pinguard.binaries.scan import Item
from pinguard.binaries.stamp import Stamp
from pinguard.cli.doctor_machine import can_be, needed_here, off_the_path, platform_of
from pinguard.cli.verify import each_binary
from pinguard.judge import vendors
from pinguard.judge.checker import Batch, for_loading
from pinguard.judge.chips import wrong_target
from pinguard.judge.scope import Scope
from pinguard.judge.stamped import outline_of, unreadable, unstamped
from pinguard.pins.toolchain import Toolchain

_NOT_JUDGED = "for another machine"
_BatchFor = Callable[[str], "Batch | None"]


class _Judged(NamedTuple):
    built_for: str
    built_with: str
    status: str
    findings: list[Finding]
    artifact: str = ""
    here: Sequence[str] = ()  # the binary's platforms that this machine can be
    elsewhere: Sequence[str] = ()


def _version(name: str, place: str) -> str | None:
    """The version of the distribution of that name beside the package, or else of one that owns its files."""
    parts = name.replace("-", "_").split(".")
    folder = [os.path.normpath(place + "/.." * len(parts))]
    listed = re.compile(rf"^{re.escape('/'.join(parts))}([/.]|$)", re.MULTILINE)
    owners = list(distributions(name=parts[0], path=folder)) or (
        one
        for one in distributions(path=folder)
        if listed.search(one.read_text("RECORD") or one.read_text("top_level.txt") or "")
    )
    return next((one.version for one in owners), None)


def _batch_for(scope: Scope, artifact: str | None, chips: Sequence[Chip], platform: str) -> Batch | None:
    """A batch for judging binaries on `platform`.

    None if --platform names only others, or if there is no --platform and this machine cannot be that platform.
    """
    if not (platform in scope.platforms if scope.platforms else can_be(platform, chips, scope.pins)):
        return None
    models = [chip.name for chip in chips if chip.is_a_model]
    soc = models[0] if len(models) == 1 and scope.pins.chips_of(platform) else ""
    return Batch(for_loading(scope._replace(platforms=(platform,), soc=soc)), artifact)


def _judge(item: Item, scope: Scope, batch_for: _BatchFor) -> _Judged:
    """Judges a binary for those of its platforms that this machine can be."""
    try:
        binary, shown = item.read()
    except Unreadable as error:
        return _Judged("unknown", "unknown", "unreadable", [unreadable(error, item.name)])
    if not binary.stamps:
        fix = "only its maintainers can add one; until then, compare its chip and compiler with this machine's"
        built_for, compilers = shown._replace(compilers=()).describe(), " and ".join(shown.compilers)
        return _Judged(built_for, compilers or "unknown", "unstamped", [unstamped()._replace(file=item.name, fix=fix)])
    outline, findings = outline_of(binary.stamps, None), []
    for batch in filter(None, map(batch_for, outline.own)):
        findings += batch.add_whole(item.name, binary)[1]
        if ".cpython-" in item.name or ".abi3." in item.name:  # a file that is no extension may be for the device's CPU
            findings += batch.add_about_to_run(item.name, binary)
    here, elsewhere = list(filter(batch_for, outline.own)), [name for name in outline.own if not batch_for(name)]
    failing = (finding.code for finding in scope.report(findings).findings if not finding.waived)
    status = next(failing, "ok") if here else _NOT_JUDGED
    return _Judged(*_built(binary.stamps), status, findings, outline.artifact, here, elsewhere)


def _built(stamps: Sequence[Stamp]) -> tuple[str, str]:
    """What a binary was built for, and with."""
    platforms = sorted({platform for stamp in stamps for platform in stamp.platforms})
    artifacts = sorted({stamp.artifact for stamp in stamps})
    pins = sorted({f"{name} {identity.describe()}" for stamp in stamps for name, identity in stamp.pins})
    return f"{'+'.join(platforms)} {'+'.join(artifacts)}", ", ".join(pins) or "nothing pinned"


def _builds_that_lack(judged: Collection[_Judged], scope: Scope, chips: Sequence[Chip]) -> Iterator[Finding]:
    """A finding for each artifact that the package has for other machines alone. A simulator counts if asked for."""
    wanted = scope.platforms or [platform_of(chip, scope.pins) or chip.name for chip in chips]
    served = {one.artifact for one in judged if (one.here if scope.platforms else onboard(one.here))}
    for artifact in sorted({one.artifact for one in judged if one.elsewhere} - served):
        built_for = sorted({name for one in judged if one.artifact == artifact for name in one.elsewhere})
        reason = f"its {artifact} was built for {', '.join(built_for)}, and this machine is {' and '.join(wanted)}"
        fix = f"install the package's build for {' or '.join(wanted)}"
        yield wrong_target(reason, wanted, built_for)._replace(fix=fix)


def _of_the_machine_alone(scope: Scope, chips: Sequence[Chip], batch_for: _BatchFor) -> list[Finding]:
    """For a package with no binary to judge: what is wrong whichever platform it is used for."""
    found = []
    for batch in filter(None, map(batch_for, scope.pins.platforms)):
        batch.add_machine()
        found.append([one._replace(platform=None) for one in batch.findings])
    is_known = bool(scope.platforms or chips)
    return [one for its in found for one in its if is_known or all(one in other for other in found)]


def _for_a_user(finding: Finding) -> Finding:
    """Adds a fix for someone who cannot rebuild: to go back to what the binary was built with."""
    if finding.code != "drift" or not finding.found or not finding.fix.startswith("rebuild"):
        return finding
    return finding._replace(fix=f"use {finding.subject} {finding.found}, or {finding.fix}")


def vendor_folders(places: list[str]) -> list[str]:
    below = (
        os.path.join(place, prefix)
        for place in places
        for prefix, names in Disk().walk(place)
        if "version.info" in names
    )
    return [folder.rstrip("/") for folder in below if vendors.built_with(folder)]


def _not_found(paths: list[str], toolchain: Toolchain) -> tuple[list[dict[str, Any]], list[Finding]]:
    """The rows and the findings for the libraries that these files need and that the loader would not find.

    Only a library that an Ascend install has is sure to be a fault, and gets a finding.
    """
    askers: dict[str, dict[str, None]] = {}
    for one in needed_here(map(library.read, paths)):
        if one.library is None:
            askers.setdefault(one.name, {})[os.path.basename(one.by.path)] = None
    rows, findings = [], []
    for name, needed_by in sorted(askers.items()):
        install, fix = off_the_path(name, toolchain) or (None, "")
        rows.append({"name": name, "needed_by": list(needed_by), "install": install})
        if install:
            reason = f"the loader would not find it, and {first_few(list(needed_by), 1)} would fail to load"
            findings.append(Finding("missing", name, reason, fix))
    return rows, findings


def examine(
    args: Namespace, places: list[str], scope: Scope, toolchain: Toolchain, chips: Sequence[Chip]
) -> tuple[dict[str, Any], list[Finding]]:
    batch_for = cache(partial(_batch_for, scope, args.artifact, chips))
    items = each_binary([place for place in places if not place.endswith(".py")], args.exclude, [])
    judged = {item.name: _judge(item, scope, batch_for) for item in items}
    not_found, findings = _not_found([name for name, one in judged.items() if one.status != _NOT_JUDGED], toolchain)
    findings += (_for_a_user(finding) for one in judged.values() for finding in one.findings)
    findings += _builds_that_lack(judged.values(), scope, chips)
    if not any(one.here for one in judged.values()):
        findings += _of_the_machine_alone(scope, chips, batch_for)
    if not (scope.pins.file or findings):
        reason = f"{args.package} ships no pins.toml, so what it requires is unknown"
        fix = "name the package in it that has one, or give the file with --pins"
        findings.append(Finding("unverified", "unverified", reason, fix))
    groups = Counter((one.built_for, one.built_with, one.status) for one in judged.values())
    binaries = [
        {"count": count, "built_for": built_for, "built_with": built_with, "status": status}
        for (built_for, built_with, status), count in groups.most_common()
    ]
    facts = {"name": args.package, "version": _version(args.package, places[0]), "folder": places[0]}
    return {**facts, "binaries": binaries, "not_found": not_found}, findings
