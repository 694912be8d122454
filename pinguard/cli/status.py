"""`status` asks of every stamped binary in a checkout what `verify` would ask, and keeps no state.

Its own work is to find those binaries quickly. Most of a checkout is text, and most of the rest is somebody else's or
is no product of a build: environments, other clones, kernel caches, and the objects that CMake links into a target.
"""

from __future__ import annotations

import os
import re
import shlex
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, Unreadable, warn
from pinguard.base.findings import BUILD_COMMAND, Finding, Report
from pinguard.base.folders import ENVIRONMENTS, HEADERS, KERNEL_MARK, MANIFEST, SIDECAR, is_cmakes_own
from pinguard.base.globs import match_a_part
from pinguard.base.identity import Observation
from pinguard.base.targets import KERNEL, RUNTIME, Target
from pinguard.binaries.manifest import read_path
from pinguard.binaries.scan import holds_no_products, looks_binary
from pinguard.cli import common, printing
from pinguard.command.flags import SOURCES
from pinguard.judge.checker import Batch, Checker, for_loading, for_targets, with_nothing_to_build
from pinguard.judge.installed import judge_pin
from pinguard.judge.scope import Scope
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.load import NAME
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain

NAMED = 12  # how many files a group of findings names
_CACHE = "CMakeCache.txt"
_NOT_OPENED = (*SOURCES, *HEADERS, ".py", ".pyc", ".md", ".txt", ".json", ".cmake", ".d", ".whl")
_DEBUG_FILES = (".debug", ".dbg")  # one from `eu-strip -f` has the headers of a whole library, and so looks cut short
_MARKS = (*ENVIRONMENTS, KERNEL_MARK)  # a folder that holds one of these is not searched


class Checked(NamedTuple):
    file: str
    home: str  # its CMake build folder, or else the folder that it lies in
    built_for: str
    targets: tuple[Target, ...]
    report: Report


def _builds_beside(project: str) -> Iterator[str]:
    """The project's build folders that lie beside it, as after `cmake -B ../build`."""
    above = os.path.dirname(project)
    for folder in (os.path.join(above, name) for name in files.list_folder(above)):
        cache = files.read_listing(os.path.join(folder, _CACHE), missing_ok=True)
        source = re.search(r"^CMAKE_HOME_DIRECTORY:INTERNAL=(.+)", cache, re.MULTILINE)
        if source and files.is_under(os.path.realpath(source[1]), project):
            yield folder


def _enters(path: str, disk: Disk) -> bool:
    above, name = os.path.split(path)
    if name == "site-packages" or is_cmakes_own(name + "/") or MANIFEST in disk.entries(above):
        return False
    names = disk.entries(path)
    if NAME in names and ".git" in names:
        warn(f"{files.shown(path)} was not searched, since it has a {NAME} of its own: run `pinguard status` there")
        return False
    leads_away = os.path.islink(path) and _CACHE not in names and "build" not in name  # as to a data set
    return not (leads_away or any(mark in names for mark in _MARKS) or holds_no_products(path, names))


def _may_have_stamps(path: str, has_a_sidecar: bool) -> bool:
    if has_a_sidecar:
        return not path.endswith(".whl")
    return not path.endswith(_NOT_OPENED) and os.path.isfile(path) and (path.endswith(".a") or looks_binary(path))


def _products_below(top: str, disk: Disk) -> Iterator[tuple[str, str]]:
    build_folder = ""  # the outermost build folder around the current one; building it builds its sub-builds too
    for prefix, names in disk.walk(top, lambda name: _enters(f"{top}/{name}", disk), follows_links=True):
        folder, present = f"{top}/{prefix}", set(names)
        if not (build_folder and files.is_under(folder, build_folder)):
            build_folder = folder[:-1] if _CACHE in present else ""
        wanted = (folder + name for name in names if _may_have_stamps(folder + name, name + SIDECAR in present))
        yield from ((path, build_folder) for path in ([folder[:-1]] if MANIFEST in present else wanted))


def products(pins: Pins, folders: Iterable[str] = (), exclude: Sequence[str] = ()) -> dict[str, str]:
    """The files and folders that may have stamps, each with the CMake build folder that it lies in, if any.

    They are those of the project, its build folders and `folders`. A file with links to it counts once.
    """
    project, disk = os.path.realpath(pins.folder), Disk()
    found: dict[str, tuple[str, str]] = {}
    for top in dict.fromkeys((project, *_builds_beside(project), *map(os.path.realpath, folders))):
        for path, build_folder in sorted(_products_below(top, disk), key=lambda one: os.path.islink(one[0])):
            if not (match_a_part(path.removeprefix(top), exclude) or pins.is_third_party(path)):
                found.setdefault(os.path.realpath(path), (path, build_folder))
    for folder, error in disk.unreadable.items():
        warn(f"{files.shown(folder)} was not searched: {files.cause(error)}")
    return dict(found.values())


def check(checker: Checker, products: dict[str, str]) -> Iterator[Checked]:
    """Judges each product that has stamps, for its own target, and compares it with the others of its `home`."""
    homes = defaultdict[str, Batch](lambda: Batch(checker))
    for path, build_folder in products.items():
        name, home = files.shown(path), files.shown(build_folder or os.path.dirname(path))
        try:
            binary = read_path(name)
            if not binary.stamps:
                continue
            verdict, findings = Batch(checker).add_whole(name, binary)
            if not findings:  # beside a stale binary, each current one would be `mixed`
                _, findings = homes[home].add(name, binary)
            label, targets = verdict.label, verdict.targets
        except Unreadable as error:
            if name.endswith(_DEBUG_FILES):
                continue
            label, targets, findings = "unreadable", (), Batch(checker).add_unreadable(name, error)
        if build_folder and not checker.scope.pins.rebuild:
            command = f"(cmake --build {shlex.quote(home)})"
            findings = [one._replace(fix=one.fix.replace(BUILD_COMMAND, command)) for one in findings]
        yield Checked(name, home, label, targets, checker.scope.report(findings))


def _is_asked_for(target: Target, args: Namespace) -> bool:
    is_the_platform = not args.platform or target.platform in args.platform
    return is_the_platform and args.artifact in (None, target.artifact) and target.features.issuperset(args.feature)


def _targets(scope: Scope, args: Namespace, checked: list[Checked]) -> dict[Target, bool]:
    """The targets to judge the machine for, and whether each has to be built."""
    stale = {target for one in checked if not one.report.ok for target in one.targets}
    built = {target: target in stale for one in checked for target in one.targets if _is_asked_for(target, args)}
    not_built = [name for name in scope.platforms if all(target.platform != name for target in built)]
    artifacts = [args.artifact] if args.artifact else (RUNTIME, KERNEL)
    return built | {Target(name, artifact, scope.features): True for name in not_built for artifact in artifacts}


def _of_the_machine(scope: Scope, toolchain: Toolchain, targets: dict[Target, bool]) -> list[Finding]:
    """The findings about the machine for the targets.

    With no target, an install is at fault if it suits no platform.
    """
    pins = scope.pins
    if targets:
        to_build = for_targets(pins, toolchain, (target for target in targets if targets[target]))
        return to_build + with_nothing_to_build(pins, toolchain, targets)
    checker = Checker(scope, {name: toolchain.observe(pins.declared(name)) for name in pins.entries})
    return checker.machine_alone(RUNTIME, True) + checker.machine_alone(KERNEL, True)


def _pin_row(pin: Pin, seen: Observation, report: Report) -> printing.Row:
    """The pin's row in the table. Its status is "-" if the pin is not met but nothing needs it now."""
    faults = (one for one in report.findings if (one.subject, one.expected, one.file) == (pin.name, pin.required, None))
    status = next((one._replace(platform=None).heading() for one in faults), "-") if judge_pin(pin, seen) else "ok"
    return pin.name, pin.describe(), seen.identity.describe() if seen.identity else "none", status


def _binary_rows(checked: list[Checked]) -> list[printing.Row]:
    groups = Counter((one.home, one.built_for, "ok" if one.report.ok else "rejected") for one in checked)
    return [(str(count), *group) for group, count in groups.items()]


def _last_words(args: Namespace, pins: Pins, checked: list[Checked], report: Report) -> list[str]:
    if checked:
        return [] if report.findings else ["Nothing is stale."]
    selected = " for that target" if args.platform or args.artifact or args.feature else ""
    return [f"There is no stamped binary{selected} in {pins.folder}."]


def run(args: Namespace) -> int:
    if missing := [folder for folder in args.folders if not os.path.isdir(folder)]:
        raise PinguardError(f"there is no folder {missing[0]}; for one file, use `pinguard verify`")
    scope = common.scope(args)
    pins, toolchain = scope.pins, Toolchain(scope.roots, waits=False)
    checker = for_loading(scope._replace(platforms=(), features=frozenset()), toolchain=toolchain)
    everything = check(checker, products(pins, args.folders, args.exclude))
    checked = [one for one in everything if not one.targets or any(_is_asked_for(it, args) for it in one.targets)]
    targets = _targets(scope, args, checked)
    of_the_binaries = (finding for one in checked for finding in one.report.findings)
    report = scope.report([*_of_the_machine(scope, toolchain, targets), *of_the_binaries])
    pin_rows = [_pin_row(pin, toolchain.observe(pin), report) for pin in pins.used_by(targets or pins.targets())]
    return printing.report(
        report,
        args.json,
        tables=[
            [("PIN", "PINNED", "INSTALLED", "STATUS"), *pin_rows],
            [("BINARIES", "IN", "BUILT FOR", "STATUS"), *_binary_rows(checked)],
        ],
        below=_last_words(args, pins, checked, report),
        most=NAMED,
        files=[{"file": one.file, "ok": one.report.ok, "built_for": one.built_for} for one in checked],
    )
