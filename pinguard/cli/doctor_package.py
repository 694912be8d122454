"""`doctor --package`: an installed package's binaries and pins against this machine, for someone who cannot build."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding, first_few
from pinguard.base.progress import Progress
from pinguard.base.targets import Chip, is_simulator
from pinguard.binaries import library, loader
from pinguard.binaries.scan import Evidence, Item, gather_evidence, scan
from pinguard.binaries.stamp import Binary
from pinguard.binaries.view import View
from pinguard.cli.doctor_machine import can_be, off_the_path, platform_of, this_interpreter
from pinguard.judge import vendors
from pinguard.judge.checker import Batch, for_loading
from pinguard.judge.chips import wrong_target
from pinguard.judge.scope import Scope
from pinguard.judge.stamped import outline_of, unreadable, unstamped
from pinguard.pins.kinds.package import installed_in
from pinguard.pins.toolchain import Toolchain

_NOT_JUDGED = "for another machine"


class _Group(NamedTuple):
    """Binaries that are alike."""

    built_for: str
    built_with: str
    status: str


def _version(name: str, path: str) -> str | None:
    return next((one.version for one in installed_in(name.partition(".")[0], os.path.dirname(path))), None)


def _group(found: Binary, status: str) -> _Group:
    platforms = sorted({platform for stamp in found.stamps for platform in stamp.platforms})
    artifacts = sorted({stamp.artifact for stamp in found.stamps})
    pins = sorted({f"{name} {identity.describe()}" for stamp in found.stamps for name, identity in stamp.pins})
    return _Group(f"{'+'.join(platforms)} {'+'.join(artifacts)}", ", ".join(pins) or "nothing pinned", status)


class _Judging:
    """Each binary is judged for those of its platforms that this machine can be."""

    def __init__(self, scope: Scope, artifact: str | None, chips: Sequence[Chip]) -> None:
        self._scope, self._artifact, self._chips = scope, artifact, chips
        self._batches: dict[str, Batch] = {}
        self._passed_over: dict[str, set[str]] = {}  # the platforms of another machine, by artifact
        self._served: set[str] = set()  # the artifacts that there is a build of for this one
        self._own: list[Finding] = []

    def _is_here(self, platform: str) -> bool:
        asked = self._scope.platforms
        return platform in asked if asked else can_be(platform, self._chips, self._scope.pins)

    def _batch(self, platform: str) -> Batch:
        if platform not in self._batches:
            models = [chip.name for chip in self._chips if chip.is_a_model]
            soc = models[0] if len(models) == 1 and self._scope.pins.chips_of(platform) else ""
            checker = for_loading(self._scope._replace(platforms=(platform,), soc=soc))
            self._batches[platform] = Batch(checker, self._artifact)
        return self._batches[platform]

    def _stamped(self, name: str, found: Binary, view: View | None) -> _Group:
        outline = outline_of(found.stamps, None)
        here = list(filter(self._is_here, outline.own))
        self._passed_over.setdefault(outline.artifact, set()).update(set(outline.own) - set(here))
        if any(self._scope.platforms or not is_simulator(platform) for platform in here):
            self._served.add(outline.artifact)
        findings: list[Finding] = []
        for batch in map(self._batch, here):
            findings += batch.add_whole(name, found, view)[1]
            if ".cpython-" in name or ".abi3." in name:  # any other library may be for the device's own processor
                findings += batch.add_about_to_run(name, found)
        failing = (one.code for one in self._scope.report(findings).findings if not one.waived)
        return _group(found, next(failing, "ok") if here else _NOT_JUDGED)

    def add(self, item: Item) -> _Group:
        try:
            with item.open() as (found, view):
                if found.stamps:
                    return self._stamped(item.name, found, view)
                fix = "only its maintainers can add one; until then, compare its chip and compiler with this machine's"
                self._own.append(unstamped()._replace(file=item.name, fix=fix))
                shown = gather_evidence(item.name, found, view) if view else Evidence()
                compilers = " and ".join(shown.compilers) or "unknown"
                return _Group(shown._replace(compilers=()).describe(), compilers, "unstamped")
        except Unreadable as error:
            self._own.append(unreadable(error, item.name))
            return _Group("unknown", "unknown", "unreadable")

    def _of_the_machine_alone(self) -> list[Finding]:
        """For a package with no stamped binary: what is wrong whichever platform it is used for."""
        batches = [self._batch(platform) for platform in filter(self._is_here, self._scope.pins.platforms)]
        for batch in batches:
            batch.add_machine()
        found = [[one._replace(platform=None) for one in batch.findings] for batch in batches]
        is_known = bool(self._scope.platforms or self._chips)
        return [one for its in found for one in its if is_known or all(one in other for other in found)]

    def findings(self) -> list[Finding]:
        found = [*self._own, *(finding for batch in self._batches.values() for finding in batch.findings)]
        wanted = self._scope.platforms or [platform_of(chip, self._scope.pins) or chip.name for chip in self._chips]
        for artifact, others in self._passed_over.items():
            if not others or artifact in self._served:
                continue
            built_for = sorted(others)
            reason = f"its {artifact} was built for {', '.join(built_for)}, and this machine is {' and '.join(wanted)}"
            missing = wrong_target(reason, wanted, built_for)
            found.append(missing._replace(fix=f"install the package's build for {' or '.join(wanted)}"))
        return found if self._batches else found + self._of_the_machine_alone()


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


def _not_found(paths: list[str], scope: Scope) -> tuple[list[dict[str, Any]], list[Finding]]:
    """The libraries that the loader would not find for these files. Only one of Ascend's own is sure to be a fault."""
    ours, host, toolchain = library.read(sys.executable), this_interpreter(), Toolchain(scope.roots, waits=False)
    askers: dict[str, dict[str, None]] = {}
    for root in map(library.read, paths):
        for one in loader.needed(root, host) if root and ours and root.abi == ours.abi else ():
            if one.library is None:
                askers.setdefault(one.name, {})[os.path.basename(one.by)] = None
    rows, findings = [], []
    for name, needed_by in sorted(askers.items()):
        install, fix = off_the_path(name, toolchain) or (None, "")
        rows.append({"name": name, "needed_by": list(needed_by), "install": install})
        if install:
            reason = f"the loader would not find it, and {first_few(list(needed_by), 1)} would fail to load"
            findings.append(Finding("missing", name, reason, fix))
    return rows, findings


def examine(
    name: str, places: list[str], exclude: Sequence[str], scope: Scope, artifact: str | None, chips: Sequence[Chip]
) -> tuple[dict[str, Any], list[Finding]]:
    judging = _Judging(scope, artifact, chips)
    with Progress() as progress:
        items = (item for place in places if not place.endswith(".py") for item in scan(place, exclude, progress.show))
        groups = {item.name: judging.add(item) for item in items}
    not_found, findings = _not_found([path for path, group in groups.items() if group.status != _NOT_JUDGED], scope)
    findings += map(_for_a_user, judging.findings())
    if not (scope.pins.file or findings):
        reason = f"{name} ships no pins.toml, so what it requires is unknown"
        fix = "name the package in it that has one, or give the file with --pins"
        findings.append(Finding("unverified", "unverified", reason, fix))
    binaries = [{"count": count, **group._asdict()} for group, count in Counter(groups.values()).most_common()]
    facts = {"name": name, "version": _version(name, places[0]), "folder": places[0], "binaries": binaries}
    return {**facts, "not_found": not_found}, findings
