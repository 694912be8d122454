"""`bump` moves one pin.

`plan` finds the value that is meant and the commit that a ref names, makes the edits in memory, and loads the pins from
those. It can then tell what the rules say of the move and what goes stale. The files change only if no rule objects.
"""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from pinguard.base import files, versions
from pinguard.base.errors import PinguardError, PinsError, Unreadable, warn
from pinguard.base.fields import Field, suggestion
from pinguard.base.findings import Finding, in_words
from pinguard.base.git import Git, GitError
from pinguard.base.identity import Identity, is_commit, short, variable_stem
from pinguard.base.lock import locked
from pinguard.base.targets import KERNEL, Target, chip_of
from pinguard.base.tree import submodule_around
from pinguard.cli import check, common, edit, printing, status
from pinguard.judge.checker import for_loading
from pinguard.judge.scope import Scope
from pinguard.pins import document, load, mirror
from pinguard.pins.actions import InSync, agrees
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Pins
from pinguard.pins.rule import Rule
from pinguard.pins.toolchain import Toolchain

_SHOWN = 10  # how many commits, and how many headers, the preview lists


class Move(NamedTuple):
    facts: dict[str, Any]  # as the JSON has them
    findings: list[Finding]
    edits: edit.Edits


def _chosen(scope: Scope, name: str, artifact: str | None) -> Pin:
    """The one value of the pin that the options select."""
    pins = scope.pins
    if name not in pins.entries:
        raise PinguardError(f"{files.shown(pins.file)} has no pin {name!r}; {suggestion(name, list(pins.entries))}")
    base = pins.base(name)
    if scope.platforms or scope.features or artifact:
        return _override(scope, name, artifact or KERNEL)
    if base and (base.accepts or base.provider):
        return base
    values = [entry.pin for entry in pins.entries[name] if entry.pin.accepts]
    if len(values) != 1:
        raise PinguardError(f"{name} has its values in overrides alone; pick one with --platform")
    return values[0]


def _override(scope: Scope, name: str, artifact: str) -> Pin:
    pins, platforms = scope.pins, scope.platforms or scope.pins.platforms
    pin, *others = {pins.pin_for(name, Target(platform, artifact, scope.features)) for platform in platforms}
    if others or pin is None or not pin.file:
        raise PinguardError(f"{name} has no single value for {', '.join(platforms)}; bump one platform at a time")
    for_other_chips = (target for target in pins.targets() if chip_of(target.platform) not in map(chip_of, platforms))
    if pin == pins.base(name) and pin in pins.used_by(for_other_chips):
        raise PinguardError(
            f"no override gives {', '.join(platforms)} its own {name}; add an [[override]] with"
            f' when = {{ platform = "{platforms[0]}" }}, or drop --platform to move it for all'
        )
    return pin


def _refuse_if_immovable(pin: Pin, pins: Pins, value: str) -> None:
    if pin.is_absent:
        raise PinguardError(f"{pin.name} must be absent, and has no version to move; edit {files.shown(pin.file)}")
    if pin.submodule:
        folder = files.shown(pin.file)
        raise PinguardError(
            f"{pin.name} is the submodule {folder}, which git moves:"
            f" git -C {folder} checkout {value} && git add {folder}"
        )
    submodule = submodule_around(pin.file, pins.folder)
    if submodule and not files.is_under(pins.file, submodule):
        raise PinguardError(
            f"{pin.name} comes from {files.shown(pin.file)}, inside the submodule {files.shown(submodule)};"
            " move it in that repository, then update the submodule"
        )


def _from_remotes(pin: Pin, ref: str) -> Git:
    with mirror.opened(pin, "".join(pin.accepts) or ref) as store:
        store.obtain(ref if is_commit(ref) else None)
        for old in pin.accepts:
            with suppress(GitError):  # only the preview needs it
                store.obtain(old)
        return store


def _commit_of(pin: Pin, ref: str, toolchain: Toolchain) -> tuple[str, Git | None]:
    """The full commit that `ref` names, and a repository that has it.

    A branch or tag is sought in the remotes first.
    """
    is_id = len(ref) >= 7 and not ref.lower().strip("0123456789abcdef")
    ref = ref.lower() if is_commit(ref.lower()) else ref
    checkout = toolchain.repository(pin)
    local = Git(checkout) if checkout else None
    here = local and (local.resolve(ref) or local.resolve(f"origin/{ref}"))
    if pin.remotes and not (local and here and is_id and not local.is_shallow()):
        store = _from_remotes(pin, ref)
        if commit := store.resolve(ref):
            return commit, store
    if here:
        return here, local
    if local or pin.remotes:
        fix = "check its spelling" + ("" if pin.remotes or not local else f", or run `{local.command('fetch')}`")
        raise PinguardError(f"{pin.name} has no branch, tag or unambiguous commit {ref!r}; {fix}")
    if is_commit(ref):
        return ref, None
    raise PinguardError(
        f"there is no checkout or remote of {pin.name} to look up {ref!r} in; give the full commit id,"
        f" set {variable_stem(pin.name)}_ROOT, or add `remotes` in pins.toml"
    )


def _listed(title: str, items: list[str]) -> list[str]:
    rest = [f"  and {len(items) - _SHOWN} more"] if len(items) > _SHOWN else []
    return [f"{title}: {len(items)}", *(f"  {item}" for item in items[:_SHOWN]), *rest]


def _between(git: Git | None, pin: Pin, new: str) -> tuple[list[str], bool | None]:
    """Lines on the commits and headers that change, and whether the move goes backwards."""
    if git is None or not pin.accepts or not git.resolve(pin.accepts[0]):
        return ["what changes is unknown: no repository here has both commits"], None
    old = pin.accepts[0]
    gained, lost = (git.entries("log", "-z", "--format=%h %s", span) for span in (f"{old}..{new}", f"{new}..{old}"))
    headers = git.entries(
        "--literal-pathspecs", "diff", "-z", "--name-only", "--no-renames", old, new, "--", *pin.headers
    )
    lines = ["the clone is shallow, so these counts may be wrong"] if git.is_shallow() else []
    if gained:
        lines += _listed("commits gained", gained)
    if lost:
        lines += _listed(f"the move goes {'sideways' if gained else 'backwards'}; commits dropped", lost)
    return [*lines, *_listed("headers changed", headers)], bool(lost) and not gained


def _denials(rule: Rule, value: str) -> list[Finding]:
    # A pin need not name a build. The denial of one build is then uncertain, so it is judged only when building.
    value = value if "," in value or "*" in value else value.lstrip("= ")
    breaches = () if versions.is_range(value) else rule.action.on_identity(Identity(value))
    return rule.findings(breach for breach in breaches if breach.certain)


def _objections(
    after: Pins, name: str, is_moved: Callable[[Target], bool], git: Git | None, toolchain: Toolchain
) -> list[Finding]:
    """The findings of the rules about the moved pin, and of those that its new value may bring into force."""
    findings = []
    for rule in (rule for rule in after.rules if name in (rule.action.pin, *dict(rule.needs))):
        for pin in after.values_for(rule, is_moved):
            denials = [_denials(rule, value) for value in pin.accepts]
            if all(denials):  # otherwise some value of the pin is still usable
                findings += [finding for found in denials for finding in found]
            if rule.action.needs_history:
                findings += check.of_history(rule, pin, toolchain, git.folder if git and pin.name == name else None)
    return findings


def _move_copies(after: Pins, name: str, values: tuple[str, ...], edits: edit.Edits) -> Iterator[Finding]:
    """Edits the copies that `in-sync` rules name. Yields a finding for each that no single version can replace."""
    listing = cache(edits.list)
    for rule in after.rules:
        action = rule.action
        if not isinstance(action, InSync) or action.pin != name:
            continue
        new = check.values_of(after, rule)
        if not any(set(values) <= set(pin.accepts) for pin in new):
            continue
        for path in check.paths_of(after, action.paths, listing):
            with suppress(Unreadable):
                text = edits.text(path, check.MAX_SOURCE)
                for start, end in reversed(action.spans(text)):
                    if any(agrees(text[start:end], pin) for pin in new):
                        continue
                    if len(values) > 1 or versions.is_range(values[0]):
                        fix = f"write a version that meets {' or '.join(values)} there first"
                        yield Finding("rule", rule.id, rule.reason, fix, files.shown(path), found=text[start:end])
                    else:
                        text = text[:start] + edit.styled_copy(text[start:end], values[0]) + text[end:]
                edits.put(path, text)


def _warn_of_checksums(name: str, edits: edit.Edits) -> None:
    """Warns of checksums beside the pin. They belong to the old version's download, and we cannot know the new ones."""
    pattern = rf"\b{variable_stem(name)}\w*(?:SHA\d*|MD5|CHECKSUM)\w*"
    for path in edits.pending:
        if keys := dict.fromkeys(re.findall(pattern, edits.text(path, check.MAX_SOURCE), re.IGNORECASE)):
            warn(f"{files.shown(path)} also has {', '.join(keys)}, which bump leaves alone: update them by hand")


def _versions(pin: Pin, ref: str) -> tuple[str, ...]:
    """The values that `ref` gives: one version or range, or a list that is written as in pins.toml."""
    try:
        value = document.parse(f"list = {ref}", "").value["list"] if ref.startswith("[") else ref
    except PinsError:
        raise PinguardError(f"""{ref} is not a list; write it as '["9.1.0", "9.2.0"]', with all the quotes""") from None
    return tuple(dict.fromkeys(pin.kind.read(Field(value, "", label=pin.name))))


def _is_backwards(pin: Pin, values: tuple[str, ...]) -> bool | None:
    orders = [[pin.kind.order.precedence(value, old) for old in pin.accepts] for value in values]
    return None if any(None in its for its in orders) else all(1 not in its and -1 in its for its in orders)


def _stale(pin: Pin, values: tuple[str, ...], moved: list[Target]) -> list[str]:
    still_good = all(
        old in values or (not versions.is_range(old) and any(pin.kind.order.satisfies(old, new) for new in values))
        for old in pin.accepts
    )
    # A target is not listed if it only adds a feature to another that has moved.
    known = set(moved)
    stale = [t for t in moved if not any(t._replace(features=t.features - {one}) in known for one in t.features)]
    return [] if (still_good and pin.accepts) or not pin.is_stamped else list(map(str, stale))


def _going_stale(before: Pins, after: Pins, name: str) -> list[Finding]:
    """The `stale` findings about this pin that `status` will have after the move, for files that have none yet."""
    products = status.products(before)

    def stale_under(pins: Pins) -> list[Finding]:
        checked = status.check(for_loading(Scope(pins, strict=True), installed=False), products)
        findings = (finding for one in checked for finding in one.report.findings)
        return [one for one in findings if (one.code, one.subject) == ("stale", name)]

    already = {one.file for one in stale_under(before)}
    return [one for one in stale_under(after) if one.file not in already]


def plan(scope: Scope, name: str, ref: str, artifact: str | None = None) -> Move:
    """What the move would change. No file changes until `Move.edits.apply` is called."""
    before, ref = scope.pins, ref.strip()
    if not ref or ref.startswith("-"):
        raise PinguardError(f"{ref!r} is not a version or a ref: it is empty, or begins with '-'")
    pin = _chosen(scope, name, artifact)
    _refuse_if_immovable(pin, before, ref)
    git, toolchain = None, Toolchain(scope.roots)
    values: tuple[str, ...]
    if pin.kind.is_checkout:
        commit, git = _commit_of(pin, ref, toolchain)
        values = (commit,)
        lines, backwards = _between(git, pin, commit)
        if pin.digest:
            lines.append("`digest` is that of the old commit: export the pins again")
    else:
        values = _versions(pin, ref)
        backwards = _is_backwards(pin, values)
        lines = ["the move goes backwards"] if backwards else []
        if pin.builds:
            lines.append(f"`build` stays {' or '.join(pin.builds)}: change or remove it to suit {' or '.join(values)}")

    edits = edit.Edits()
    if pin.accepts != values:
        edit.set_pin(edits, pin, values)
    after = load.load(before.file, edits, unread={})

    @cache
    def is_moved(target: Target) -> bool:
        return after.resolve(target).get(name) != before.resolve(target).get(name)

    findings = [*_objections(after, name, is_moved, git, toolchain), *_move_copies(after, name, values, edits)]
    _warn_of_checksums(name, edits)
    stale, going = _stale(pin, values, list(filter(is_moved, after.targets()))), _going_stale(before, after, name)
    heading = f"{name}: {pin.describe() or pin.provider or 'unused'} -> {' or '.join(map(short, values))}"
    facts = {
        "old": pin.accepts,
        "new": values if len(values) > 1 else values[0],
        "backwards": backwards,
        "stale": stale,
        "stale_files": list(dict.fromkeys(one.file for one in going)),
        "preview": [heading, *lines, f"goes stale: {', '.join(stale) or 'nothing'}", *in_words(going, status.NAMED)],
    }
    return Move(facts, findings, edits)


def _scope(args: Namespace, file: str) -> Scope:
    unread: dict[str, str] = {}
    scope = common.scope(args, load.load(file, unread=unread))
    is_for_an_override = scope.platforms or scope.features or args.artifact
    lacks_the_value = args.name in unread and (is_for_an_override or not scope.pins.declared(args.name).accepts)
    if lacks_the_value or (unread and args.strict):
        raise PinsError(unread.get(args.name) or next(iter(unread.values())))
    for finding in check.unread_pins(unread):
        warn(finding.detail())
    return scope


def run(args: Namespace) -> int:
    file = args.pins or load.find()
    with locked(os.path.join(os.path.dirname(os.path.realpath(file)), ".pinguard-lock")):
        scope = _scope(args, file)
        try:
            move = plan(scope, args.name, args.value, args.artifact)
        except GitError as error:
            raise error.refusal(args.name, f"cannot resolve {args.value}: ") from None
        report = scope.report(move.findings)
        changed = [files.shown(path) for path in move.edits.pending] if report.ok else []
        if report.ok and not args.dry_run:
            move.edits.apply()
    lines = [f"{'would change' if args.dry_run else 'changed'} {path}" for path in changed] or ["nothing was changed"]
    return printing.report(report, args.json, above=move.facts["preview"], below=lines, **move.facts, files=changed)
