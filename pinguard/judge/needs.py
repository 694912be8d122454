"""Checking the libraries that a binary needs.

A library is judged if it has stamps, if it had stamps at the link, or if it hides a stamped library or one of a pin.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache

from pinguard.base import files
from pinguard.base.disk import Disk, Memory
from pinguard.base.findings import Finding
from pinguard.base.identity import Observation, variable_stem
from pinguard.binaries.library import Library, has_the_same_code, is_there, read
from pinguard.binaries.loader import MAPPED, RPATH, RUNPATH, VARIABLE, Needed, links_of
from pinguard.binaries.stamp import Binary
from pinguard.judge import installed
from pinguard.judge.own_sources import OwnSources
from pinguard.judge.stamped import Judge, Verdict, unreadable, unstamped
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.toolchain import other_install_around

RESTART = "restart the process: the dynamic loader keeps the copy that it mapped first"
_MAX_KEPT = 1024
_Found = list[tuple[Needed, Library]]


def not_the_file(name: str) -> Finding:
    reason = "the copy in memory is not the file that was checked: an older one is still mapped, or it was replaced"
    return Finding("stale", "stale", reason, RESTART, name)


def _about_a_needed_library(finding: Finding, one: Needed, library: Library) -> Finding:
    fix = f"{finding.fix}, or see to it that the loader finds a current {os.path.basename(one.name)} first"
    if one.route == MAPPED:
        fix = f"{fix}; then restart the process" if library.stat else RESTART
    reason = f"{finding.reason} ({files.shown(one.by.path)} needs it, and gets it through {one.route})"
    return finding._replace(file=files.shown(library.path), reason=reason, fix=fix)


def _shadowed(one: Needed, place: str, in_use: Observation, problem: str) -> Finding:
    """The finding for a library that comes from `place`, an install or a folder, and not from the install in use."""
    wanted = f"the libraries of {in_use.root}" if in_use.root else f"those of the pinned {in_use.name}"
    fix = f"take {place} out of {one.route}, or put {wanted} before it"
    if one.route == MAPPED:
        fix = f"restart the process with {wanted} first on {VARIABLE}"
    elif one.route in (RPATH, RUNPATH):
        fix = f"link it against {wanted}, or {fix}"
    reason = f"{files.shown(one.by.path)} gets {one.name} from {problem}"
    return Finding("shadowed", in_use.name, reason, fix, expected=in_use.root or None, found=place)


def _hides(one: Needed, library: Library, disk: Disk) -> str:
    """The path of a stamped library of the same name that `library` hides, or empty.

    It is looked for where a build puts what a binary needs: in the binary's RUNPATH, and beside the binary.
    """
    folders = (*(links_of(one.by).runpath or ()), os.path.dirname(one.by.path))
    others = filter(None, (read(os.path.join(folder, one.name), disk) for folder in folders))
    stamped = (other for other in others if other.binary.stamps and other.stat != library.stat)
    return next((os.path.normpath(other.path) for other in stamped if other.abi == library.abi), "")


def _namesakes(pin: Pin, in_use: Observation, one: Needed, library: Library, disk: Disk) -> list[str]:
    """The libraries of the same name in the pin's install. Empty if `library` is one of them."""
    named = pin.kind.namesakes(in_use, os.path.basename(one.name), library.path, one.route in (RPATH, RUNPATH))
    own = [path for path in named if is_there(path, disk)]
    return [] if library.stat in map(disk.stat, own) else own


def _is_its_old_install(one: Needed, other: Observation, verdict: Verdict) -> bool:
    """Whether a stale binary's own RPATH or RUNPATH has led to `other`, the install that it was built with.

    That needs no finding of its own, since the rebuild fixes it too.
    """
    built_with = {old.found for old in verdict.findings if (old.code, old.subject) == ("stale", other.name)}
    return one.route in (RPATH, RUNPATH) and other.identity is not None and other.identity.value in built_with


def _homes(pin: Pin, seen: Observation) -> tuple[str, ...]:
    """The folders that hold an install's libraries. For a package, `seen.root` would be all of site-packages."""
    return (f"{seen.root}/{variable_stem(pin.package).lower()}",) if pin.package else seen.folders


def _if_upgraded(pin: Pin, seen: Observation, replaced: Sequence[str], name: str) -> Iterator[Finding]:
    """A finding if a pinned package was installed again after this process had loaded its code.

    The binary `name` can use a package, such as numpy, without needing any of its libraries.
    """
    if pin.package and pin.is_stamped:
        root, folder = os.path.split(_homes(pin, seen)[0])
        homes = f"{root}/{folder}/", f"{root}/~{folder[1:]}/"  # pip renames a folder to the second form to remove it
        if any(path.startswith(homes) for path in replaced):
            reason = f"{pin.package} has been installed anew since this process imported it"
            yield Finding("stale", pin.name, reason, RESTART, name)


class Needs:
    """Judges needed libraries. Threads may share it. Each method's `disk` watches the files that it depends on."""

    def __init__(self, judge: Judge, own_sources: OwnSources) -> None:
        self._pins, self._seen, self._own_sources = judge.pins, judge.seen, own_sources
        self._judged = lru_cache(_MAX_KEPT)(judge.needed_library)
        self._digests: Memory = {}

    def of_stamps(self, binary: Binary, platforms: frozenset[str], disk: Disk) -> list[Finding]:
        return self._judged(binary.stamps, platforms) + self._own_sources.of_a_needed_library(binary, disk)

    def _is_outlived(self, copy: Library, successor: Library | None, disk: Disk) -> bool:
        """Whether a copy in memory that has no stamp and no file counts as stale.

        It does if it lay in a pin's install, or if the file that now takes its place has stamps or lies in one.
        """
        others = [one for one in (copy, read(copy.path, disk), successor) if one]
        homes = [home for seen in self._seen.values() for home in _homes(self._pins.declared(seen.name), seen)]
        is_a_pins = any(files.is_under(os.path.realpath(one.path), home) for one in others for home in homes)
        return is_a_pins or any(one.binary.stamps for one in others)

    def _of_unstamped(self, one: Needed, library: Library, were_stamped: set[str], disk: Disk) -> Iterator[Finding]:
        """A finding if a library with no stamp hides one that has a stamp, or had a stamp itself at the link.

        Most libraries have no stamp, so that alone is no fault.
        """
        soname = os.path.basename(one.name)
        if one.by.binary.stamps and (hidden := _hides(one, library, disk)):
            finding = unstamped(f"it hides {files.shown(hidden)} and has no stamp")
            yield finding._replace(fix="remove it")
        elif soname in were_stamped and not self._pins.is_third_party(os.path.abspath(library.path)):
            finding = unstamped(f"the {soname} of the link had a stamp and this one has none")
            fix = f'{finding.fix}, or add "**/{soname}" to `third-party` in pins.toml if it is a third party\'s'
            yield finding._replace(fix=fix)

    def _of_each(self, found: _Found, platforms: frozenset[str], disk: Disk) -> Iterator[Finding]:
        stamps = (stamp for one, library in found for stamp in (*one.by.binary.stamps, *library.binary.stamps))
        were_stamped = {soname for stamp in stamps for soname in stamp.needs}
        for one, library in found:
            findings: Iterable[Finding] = ()
            if not (library.stat or library.binary.stamps) and self._is_outlived(library, one.successor, disk):
                yield not_the_file(files.shown(library.path))
            elif library.problem:
                findings = [unreadable(library.problem, "")]
            elif library.binary.stamps:
                findings = self.of_stamps(library.binary, platforms, disk)
                if not findings and one.successor and not has_the_same_code(library, one.successor):
                    yield not_the_file(files.shown(library.path))
            elif library.stat:
                findings = self._of_unstamped(one, library, were_stamped, disk)
            yield from (_about_a_needed_library(finding, one, library) for finding in findings)

    def _of_another_install(self, one: Needed, other: Observation, verdict: Verdict) -> Iterator[Finding]:
        for target in verdict.targets:
            for flaw in installed.other_install(self._pins, target, verdict.built_with(target), other):
                problem = f"another install: {flaw.detail().partition('  ')[2]}"
                finding = _shadowed(one, other.root or other.location, self._seen[other.name], problem)
                code = flaw.code if flaw.code == "unverified" else finding.code
                yield finding._replace(code=code, found=other.location, platform=flaw.platform)

    def _in_place_of(self, pin: Pin, verdict: Verdict, found: _Found, disk: Disk) -> Iterator[Finding]:
        """The findings about libraries that the loader takes in place of those of the pin's install in use.

        Another install of a toolkit is judged as a whole, and any other library by its name and content.
        """
        in_use, others, digest = self._seen[pin.name], set(), Disk(self._digests).digest

        @cache
        def install_around(folder: str, route: str) -> Observation | None:
            return other_install_around(os.path.realpath(folder), pin, in_use, route, disk)

        for one, library in found:
            path, own = library.path, _namesakes(pin, in_use, one, library, disk)
            folder = os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path)
            other = install_around(folder, one.route) if own or pin.kind.markers else None
            if other is None and own and digest(path) not in map(digest, own):
                place = os.path.dirname(path) or "."
                yield _shadowed(one, place, in_use, f"{place}, and it is no copy of {own[0]}")
            elif other and other.location not in others and not _is_its_old_install(one, other, verdict):
                others.add(other.location)
                yield from self._of_another_install(one, other, verdict)

    def findings(
        self, name: str, verdict: Verdict, libraries: Iterable[Needed], disk: Disk, replaced: Sequence[str] = ()
    ) -> list[Finding]:
        """The findings about the `libraries` that the binary `name` needs.

        `verdict` is the verdict on that binary. `replaced` has the paths of the mapped code whose files are gone.
        """
        found = [(one, one.library) for one in libraries if one.library]
        findings = list(self._of_each(found, frozenset(target.platform for target in verdict.targets), disk))
        used = [pin for pin in self._pins.used_by(verdict.targets) if pin.name in self._seen]
        findings += (one._replace(file=name) for pin in used for one in self._in_place_of(pin, verdict, found, disk))
        return findings or [one for pin in used for one in _if_upgraded(pin, self._seen[pin.name], replaced, name)]
