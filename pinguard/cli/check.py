"""`check` applies the rules that judge the repository, on disk or as the commit being made would have it."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache

from pinguard.base import files, globs
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, Unreadable, warn
from pinguard.base.findings import Finding, Report, printable
from pinguard.base.folders import nearest, synced_folder
from pinguard.base.git import Git, GitError
from pinguard.base.targets import When, onboard, series_matching
from pinguard.base.text import decode
from pinguard.base.tree import GITLINK, Tree
from pinguard.cli import common, printing
from pinguard.freshness.sources import Coverage, join
from pinguard.pins import load
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Pins
from pinguard.pins.rule import Rule
from pinguard.pins.toolchain import Toolchain

MAX_SOURCE = 64 << 20


class _Staged(Tree):
    """Reads from the index. A file that matches the index is read from disk, which is much quicker."""

    has_untracked_files = False

    def __init__(self, top: str, index: str | None) -> None:
        super().__init__()
        self.index = index
        self._top = top
        self._git = Git(top, index)
        staged = self._git.staged()
        self._blobs = {name: object_id for name, mode, object_id in staged if mode != GITLINK}
        self._gitlinks = {name: object_id for name, mode, object_id in staged if mode == GITLINK}
        # When pre-commit is run by hand, it names no index, and the files on disk are the ones to judge.
        unstaged = ("diff-files", "-z", "--name-only", "--ignore-submodules")
        self._unstaged = set(self._git.entries(*unstaged)) if index else set()

    def read(self, path: str, limit: int = files.MAX_TEXT) -> bytes:
        if not files.is_under(path, self._top):
            return super().read(path, limit)
        name = path[len(self._top) :].lstrip("/")
        try:
            if name in self._unstaged and name in self._blobs:
                return self._git.output("cat-file", "blob", self._blobs[name])
            if name not in self._blobs:
                for submodule, commit in self._gitlinks.items():
                    folder = os.path.join(self._top, submodule)
                    if files.is_under(name, submodule) and os.path.exists(os.path.join(folder, ".git")):
                        return Git(folder).output("cat-file", "blob", f"{commit}:{name[len(submodule) + 1 :]}")
        except GitError as error:
            raise Unreadable(str(error)) from None
        data = super().read(path, limit)
        if self.index and name not in self._blobs and os.path.realpath(path) == path:
            raise Unreadable(f"it would not be in the commit; run `git add {name}`")
        return data


def _staged_tree() -> Tree:
    """The tree to check: what is staged inside a commit hook, and otherwise what is on disk."""
    index = os.environ.get("GIT_INDEX_FILE")
    top = nearest(os.getcwd(), ".git")
    if top is None or not (index or os.environ.get("PRE_COMMIT")):
        return Tree()
    index = index and os.path.join(top, index)  # git starts a hook at the top, but the hook may change its folder
    if index and nearest(os.path.dirname(top), ".git"):  # the commit may be that of the repository around this one
        own = os.path.realpath(Git(top).text("rev-parse", "--absolute-git-dir"))
        if "/.git/" in index and not files.is_under(os.path.realpath(index), own):
            return Tree()
    return _Staged(top, index or None)


class Skipped(Finding):
    """A rule or a pattern had nothing to run on. That fails `check` only with --strict."""


def values_of(pins: Pins, rule: Rule) -> list[Pin]:
    """The values that a copy of the rule's pin may have: the plain one, unless `when` picks others."""
    if not rule.action.pin:
        return []
    base = pins.base(rule.action.pin)
    return [base] if base and base.accepts and rule.when == When() and not rule.needs else pins.values_for(rule)


def paths_of(pins: Pins, patterns: Iterable[str], listing: Callable[[str], list[str]]) -> list[str]:
    """The files that the globs match. `listing` gives the files below a folder."""
    found: list[str] = []
    for glob in patterns:
        folder = pins.folder
        while glob.startswith("../"):
            folder, glob = os.path.dirname(folder), glob[3:]
        found += [os.path.join(folder, name) for name in globs.select(listing(folder), (glob,))]
    return [path for path in dict.fromkeys(found) if path != pins.file]


def _is_on_disk(folder: str, glob: str) -> bool:
    """Whether a file on disk matches the glob.

    Git lists neither ignored files nor files behind a link, but `sources` covers both.
    """
    coverage, disk = Coverage(folder, (glob,)), Disk()
    [top] = coverage.tops
    if disk.is_file(coverage.path(top)):
        return bool(coverage.select([top]))
    walk = disk.walk(coverage.path(top), lambda name: coverage.may_reach(join(top, name)), follows_links=True)
    return any(coverage.select([join(top, prefix + name) for name in names]) for prefix, names in walk)


def unread_pins(unread: Mapping[str, str]) -> list[Finding]:
    fix = "initialise the submodule"
    return [Skipped("unverified", name, f"is left out, with its rules: {why}", fix) for name, why in unread.items()]


def _texts(rule: Rule, tree: Tree, paths: Iterable[str], findings: list[Finding]) -> Iterator[tuple[str, str]]:
    for path in paths:
        try:
            if "\0" not in (text := decode(tree.read(path, MAX_SOURCE))):
                yield path, text
        except Unreadable as error:
            if os.path.isfile(path):  # not a submodule, nor a tracked file that was deleted
                reason = f"cannot read it: {error}"
                findings.append(Finding("unverified", rule.id, reason, "leave it out of `paths`", files.shown(path)))


def _of_files(pins: Pins, rule: Rule, tree: Tree, paths: list[str], only: Collection[str]) -> list[Finding]:
    """Applies a rule about files. With `only`, it looks at these files and folders alone."""
    findings: list[Finding] = []
    if rule.origin:  # a rule from elsewhere may match no file here, and must not follow a link out of the project
        paths = [path for path in paths if files.is_under(os.path.realpath(path), os.path.realpath(pins.folder))]
    elif not paths:
        why = f"not run: no file matches {', '.join(rule.action.paths)}"
        return [Skipped("unverified", rule.id, why, "correct `paths`, which are relative to pins.toml")]
    elif not rule.action.applies_to(text for _, text in _texts(rule, tree, paths, [])):
        why = "not run: its regex matches nothing in those files"
        findings.append(Skipped("unverified", rule.id, why, "correct `regex`"))
    values = values_of(pins, rule)
    asked = (path for path in paths if not only or any(files.is_under(path, one) for one in only))
    for path, text in _texts(rule, tree, asked, findings):
        breaches = rule.action.on_file(path, text, values)
        findings += rule.findings(breach._replace(file=files.shown(path)) for breach in breaches)
    return findings


def of_history(rule: Rule, pin: Pin, toolchain: Toolchain, repository: str | None = None) -> list[Finding]:
    """Applies a rule about what a commit must contain: in `repository`, else in the pin's checkout or its mirror."""
    commit, mirror = pin.accepts[0], synced_folder(pin.name, "mirror.git")
    if repository := repository or toolchain.repository(pin):
        return rule.look(repository, commit)
    if os.path.isdir(mirror) and Git(mirror).resolve(commit):
        return rule.look(mirror, commit)
    fix = "pinguard sync" if pin.remotes else f"add `remotes` to {pin.name} in pins.toml, and run `pinguard sync`"
    if pin.submodule:
        fix = f"git submodule update --init {files.shown(pin.path)}"
    why = f"not run: there is no checkout of {pin.name} to tell whether {pin.describe()} has the fix ({rule.reason})"
    return [Skipped("unverified", rule.id, why, fix)]


def of_histories(pins: Pins, toolchain: Toolchain) -> Iterator[Finding]:
    for rule in pins.rules:
        for pin in pins.values_for(rule) if rule.action.needs_history else ():
            yield from of_history(rule, pin, toolchain)


def _check(pins: Pins, tree: Tree, paths: Collection[str]) -> Iterator[Finding]:
    """Checks that each glob of `sources` matches a file, and applies the rules about files.

    The rules look only at `paths`, unless that is empty or a pin or a rule may come from one of them.
    """
    listing = cache(tree.list)
    lists = (pins.sources, *(own for _, own in pins.source_overrides))
    for glob in dict.fromkeys(glob for one in lists for glob in one or ()):
        if not glob.startswith("!") and not (paths_of(pins, [glob], listing) or _is_on_disk(pins.folder, glob)):
            fix = "correct it: `sources` are relative to pins.toml"
            yield Skipped("unverified", "sources", f"no file matches {glob}", fix)
    only = () if any(_bears_on_every_file(path, pins) for path in paths) else paths
    for rule in (rule for rule in pins.rules if rule.action.handles("on_file")):
        if not rule.needs or any(pins.may_meet(rule, target) for target in pins.targets(rule)):
            yield from _of_files(pins, rule, tree, paths_of(pins, rule.action.paths, listing), only)


def _warn_of_unknown_chips(pins: Pins) -> None:
    """Warns of platforms whose chips are unknown. That does not fail the check, since a platform may have no NPU."""
    for platform in onboard(pins.platforms):
        if not pins.chips_of(platform):
            warn(f"the platform {platform} has no chips, so its device code is not checked; name them in [chips]")
        for glob in pins.chips.get(platform, ()):
            if not series_matching([glob]):
                warn(f"chips.{platform}: pinguard knows no SoC like {glob}, so it cannot tell that chip's device code")


def _bears_on_every_file(path: str, pins: Pins) -> bool:
    """Whether a pin or a rule may come from the file. `rules-from` may lead through any .toml file."""
    holders = [entry.pin.file for entries in pins.entries.values() for entry in entries]
    may_lend = path.endswith(".toml") and any(rule.origin for rule in pins.rules)
    return path in (pins.file, *holders) or may_lend


def _check_the_pins_file(args: Namespace, file: str, tree: Tree, paths: list[str]) -> Report:
    unread: dict[str, str] = {}
    scope = common.scope(args, load.load(file, tree, unread))
    _warn_of_unknown_chips(scope.pins)
    histories = of_histories(scope.pins, Toolchain(scope.roots))
    return scope.report([*histories, *_check(scope.pins, tree, paths), *unread_pins(unread)])


def run(args: Namespace) -> int:
    if missing := [name for name in args.files if not os.path.lexists(name)]:
        raise PinguardError(f"{missing[0]} does not exist")
    paths = [os.path.abspath(name) for name in args.files]
    named = [args.pins] if args.pins else [path for path in paths if os.path.basename(path) == load.NAME]
    try:
        tree = _staged_tree()
        reports = [_check_the_pins_file(args, file, tree, paths) for file in named or [load.find()]]
    except GitError as error:
        raise error.refusal("unverified") from None
    everything = Report(finding for report in reports for finding in report.findings).findings
    skipped = [one for one in everything if isinstance(one, Skipped) and not args.strict]
    for finding in skipped:
        warn(printable(f"{finding.detail()}; fix: {finding.fix}"))
    report = Report(finding for finding in everything if finding not in skipped)
    return printing.report(report, args.json, skipped=[finding._asdict() for finding in skipped])
