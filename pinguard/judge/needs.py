"""Checking the libraries that a binary needs: those that have or had stamps, and those that hide another."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from pinguard.base import files
from pinguard.base.answers import Memo, remember
from pinguard.base.disk import Disk, Memory
from pinguard.base.findings import Finding
from pinguard.base.identity import Observation, variable_stem
from pinguard.binaries import loader
from pinguard.binaries.library import Library, has_the_same_code, is_there
from pinguard.binaries.library import read as library_at
from pinguard.binaries.loader import Needed
from pinguard.binaries.stamp import Binary
from pinguard.judge import needed_library
from pinguard.judge.own_sources import OwnSources
from pinguard.judge.stamped import Judge, Verdict, unreadable, unstamped
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import other_install_around

RESTART = "restart the process: the dynamic loader keeps the copy that it mapped first"
_MAX_KEPT = 1024
_Found = list[tuple[Needed, Library]]


def not_the_file(name: str) -> Finding:
    reason = "the copy in memory is not the file that was checked: an older one is still mapped, or it was replaced"
    return Finding("stale", "stale", reason, RESTART, name)


def _how(one: Needed) -> str:
    return f"{files.shown(one.by)} needs it, and gets it through {one.route}"


def _about_a_needed_library(finding: Finding, one: Needed, library: Library) -> Finding:
    fix = f"{finding.fix}, or see to it that the loader finds a current {os.path.basename(one.name)} first"
    if one.route == loader.MAPPED:
        fix = f"{fix}; then restart the process" if library.stat else RESTART
    return finding._replace(file=files.shown(library.path), reason=f"{finding.reason} ({_how(one)})", fix=fix)


def _shadowed(one: Needed, place: str, in_use: Observation, problem: str) -> Finding:
    """`place` is the install or the folder that the library came from."""
    wanted = f"the libraries of {in_use.root}" if in_use.root else f"those of the pinned {in_use.name}"
    fix = f"take {place} out of {one.route}, or put {wanted} before it"
    if one.route == loader.MAPPED:
        fix = f"restart the process with {wanted} first on {loader.VARIABLE}"
    elif one.route in (loader.RPATH, loader.RUNPATH):
        fix = f"link it against {wanted}, or {fix}"
    reason = f"{files.shown(one.by)} gets {one.name} from {problem}"
    return Finding("shadowed", in_use.name, reason, fix, expected=in_use.root or None, found=place)


def _stamped_namesake(one: Needed, library: Library, disk: Disk) -> Library | None:
    """Where a build puts the libraries that a binary is linked against: in its RUNPATH, or beside it."""
    needer, origin = library_at(one.by, disk), os.path.dirname(one.by) or "."
    folders = (*(loader.expand(entry, origin) for entry in (needer and needer.links.runpath) or ()), origin)
    others = filter(None, (library_at(os.path.join(folder, one.name), disk) for folder in folders))
    return next((other for other in others if other.binary.stamps and other.stat != library.stat), None)


def _in_place_of_stamped(found: _Found, disk: Disk) -> Iterator[Finding]:
    """Most libraries have no stamp. It is a fault if one, such as an old install, hides a library that has."""
    plain = {library.path for _, library in found if not library.binary.stamps}
    for one, library in found:
        if library.stat and not library.problem and library.path in plain and one.by not in plain:
            other = _stamped_namesake(one, library, disk)
            if other and other.abi == library.abi:
                hidden = files.shown(os.path.normpath(other.path))
                finding = unstamped(f"it hides {hidden} and has no stamp")
                yield _about_a_needed_library(finding._replace(fix="remove it"), one, library)


def _no_longer_stamped(name: str, found: _Found, pins: Pins, disk: Disk) -> Iterator[Finding]:
    """The libraries with no stamp that had one when `name`, or a library that it needs, was linked."""
    needers = filter(None, (library_at(name, disk), *(library for _, library in found)))
    were_stamped = {need for needer in needers for stamp in needer.binary.stamps for need in stamp.needs}
    for one, library in found:
        soname, is_plain = os.path.basename(one.name), library.stat and not (library.problem or library.binary.stamps)
        if is_plain and soname in were_stamped and not pins.is_third_party(os.path.abspath(library.path)):
            finding = unstamped(f"the {soname} of the link had a stamp and this one has none")
            fix = f'{finding.fix}, or add "**/{soname}" to `third-party` in pins.toml if it is a third party\'s'
            yield _about_a_needed_library(finding._replace(fix=fix), one, library)


def _is_its_old_install(one: Needed, other: Observation, verdict: Verdict) -> bool:
    """A stale binary's RUNPATH leads to the install that it was built with. The rebuild mends that too."""
    built_with = {old.found for old in verdict.findings if (old.code, old.subject) == ("stale", other.name)}
    is_built_in = one.route in (loader.RPATH, loader.RUNPATH)
    return is_built_in and other.identity is not None and other.identity.value in built_with


def _homes(pin: Pin, seen: Observation) -> tuple[str, ...]:
    """The folders that hold an install's libraries. A package's root is all of site-packages."""
    return (f"{seen.root}/{variable_stem(pin.package).lower()}",) if pin.package else seen.folders


class Needs:
    """Safe to share between threads. What a method's answer rests on joins its `disk`."""

    def __init__(self, judge: Judge, own_sources: OwnSources) -> None:
        self._judge, self._own_sources = judge, own_sources
        self._stamps: dict[tuple[Binary, frozenset[str]], list[Finding]] = {}
        self._installs = Memo()
        self._digests: Memory = {}

    def of_stamps(self, binary: Binary, platforms: frozenset[str], disk: Disk) -> list[Finding]:
        findings = self._stamps.get((binary, platforms))
        if findings is None:
            findings = needed_library.stamped(self._judge, binary.stamps, platforms)
            remember(self._stamps, (binary, platforms), findings, _MAX_KEPT)
        return findings + self._own_sources.of_a_needed_library(binary, disk)

    def _is_outlived(self, library: Library, successor: Library | None) -> bool:
        """A copy in memory that shows no stamp and has lost its file, where a stamped one or a pin's own belongs."""
        if library.stat or library.binary.stamps:
            return False
        paths = [os.path.realpath(one.path) for one in (library, successor) if one]
        homes = [
            home for seen in self._judge.seen.values() for home in _homes(self._judge.pins.declared(seen.name), seen)
        ]
        is_a_pins = any(files.is_under(path, home) for path in paths for home in homes)
        return library.is_hidden or is_a_pins or bool(successor and successor.binary.stamps)

    def _own(self, one: Needed, library: Library, platforms: frozenset[str], disk: Disk) -> Iterator[Finding]:
        if self._is_outlived(library, one.successor):
            yield not_the_file(files.shown(library.path))
        elif library.problem:
            yield _about_a_needed_library(unreadable(library.problem, ""), one, library)
        elif found := library.binary.stamps and self.of_stamps(library.binary, platforms, disk):
            yield from (_about_a_needed_library(finding, one, library) for finding in found)
        elif library.code and one.successor and not has_the_same_code(library, one.successor):
            yield not_the_file(files.shown(library.path))

    def _namesakes(self, pin: Pin, one: Needed, library: Library, disk: Disk) -> list[str]:
        """The pin's own libraries of that name, unless this is one of them."""
        by_rpath = one.route in (loader.RPATH, loader.RUNPATH)
        named = pin.kind.namesakes(self._judge.seen[pin.name], os.path.basename(one.name), library.path, by_rpath)
        own = [path for path in named if is_there(path, disk)]
        return [] if library.stat in map(disk.stat, own) else own

    def _other_install(self, pin: Pin, folder: str, route: str, disk: Disk) -> Observation | None:
        real = os.path.realpath(folder)
        look = partial(other_install_around, real, pin, self._judge.seen[pin.name], route)
        return self._installs.answer((pin.name, real, route), look, disk)

    def _in_place_of(self, pin: Pin, verdict: Verdict, found: _Found, disk: Disk) -> Iterator[Finding]:
        """Another install of a toolkit is judged as a whole, and any other library by its name and content."""
        in_use, others = self._judge.seen[pin.name], set()
        install_around, digest = cache(partial(self._other_install, pin, disk=disk)), Disk(self._digests).digest
        for one, library in found:
            path, own = library.path, self._namesakes(pin, one, library, disk)
            folder = os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path)
            other = install_around(folder, one.route) if own or pin.kind.markers else None
            if other is None and own and digest(path) not in map(digest, own):
                place = os.path.dirname(path) or "."
                yield _shadowed(one, place, in_use, f"{place}, and it is no copy of {own[0]}")
            elif other and other.location not in others and not _is_its_old_install(one, other, verdict):
                others.add(other.location)
                for flaw in needed_library.other_install(self._judge.pins, verdict, other):
                    problem = f"another install: {flaw.detail().partition('  ')[2]}"
                    finding = _shadowed(one, other.root or other.location, in_use, problem)
                    code = flaw.code if flaw.code == "unverified" else finding.code
                    yield finding._replace(code=code, found=other.location, platform=flaw.platform)

    def of_upgraded_packages(self, name: str, verdict: Verdict, replaced: Sequence[str]) -> Iterator[Finding]:
        """A binary can use a package without needing its libraries, as with numpy. `replaced` is mapped and gone."""
        used = {pin.name: pin for target in verdict.targets for pin in self._judge.pins.resolve(target).values()}
        for pin in used.values():
            if pin.package and pin.is_stamped and pin.name in self._judge.seen:
                root, folder = os.path.split(_homes(pin, self._judge.seen[pin.name])[0])
                homes = f"{root}/{folder}/", f"{root}/~{folder[1:]}/"  # pip renames a folder so before it removes it
                if any(path.startswith(homes) for path in replaced):
                    reason = f"{pin.package} has been installed anew since this process imported it"
                    yield Finding("stale", pin.name, reason, RESTART, name)

    def findings(self, name: str, verdict: Verdict, libraries: Iterable[Needed], disk: Disk) -> list[Finding]:
        """`verdict` is that of the binary `name`, which needs the `libraries`."""
        platforms = frozenset(target.platform for target in verdict.targets)
        found = [(one, one.library) for one in libraries if one.library]
        findings = [finding for one, library in found for finding in self._own(one, library, platforms, disk)]
        findings += list(_in_place_of_stamped(found, disk)) or _no_longer_stamped(name, found, self._judge.pins, disk)
        used = {pin.name: pin for target in verdict.targets for pin in self._judge.pins.resolve(target).values()}
        for pin in used.values():
            if pin.name in self._judge.seen:
                findings += (one._replace(file=name) for one in self._in_place_of(pin, verdict, found, disk))
        return findings
