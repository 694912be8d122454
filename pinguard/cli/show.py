"""`show` prints the stamps of binaries, or with no path the pins and the rules in force."""

from __future__ import annotations

import os
import shlex
from argparse import Namespace
from collections import Counter
from typing import Any

from pinguard.base import files
from pinguard.base.digest import of_file
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding, heading_of_a_group
from pinguard.base.identity import Identity
from pinguard.base.targets import Target
from pinguard.binaries.facts import ALL, ALL_BELOW, UNACCOUNTED, WITH_A_DIGEST, grouped
from pinguard.binaries.stamp import Stamp, by_project
from pinguard.cli import common, export, printing, verify
from pinguard.judge.scope import Scope
from pinguard.judge.stamped import unreadable, unstamped
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Pins


def _label(stamp: Stamp) -> str:
    return str(Target("+".join(stamp.platforms), stamp.artifact, frozenset(stamp.features)))


def _built_with(identity: Identity) -> str:
    words = (*identity.names, identity.build, identity.edited and f"edited {identity.edited}", identity.ran and "ran")
    return " ".join(word for word in words if word)


def _describe(stamp: Stamp) -> list[str]:
    rows = [(name, _built_with(identity)) for name, identity in stamp.pins]
    if stamp.program:
        rows.append(("program", stamp.program))
    if stamp.flags is not None:
        rows.append(("flags", shlex.join(stamp.flags)))
    rows += [("needs", name) for name in stamp.needs]
    rows += [("waived", f"{code} ({subject})") for code, subject in stamp.waived]
    return [f"  {_label(stamp)}", *(f"    {key:<8} {value}" for key, value in rows)]


def _source_rows(stamps: tuple[Stamp, ...], pins: Pins | None) -> list[dict[str, str]]:
    """A row for each recorded file, with its state.

    The state is "unknown" if the file is another project's, or if there is no pins.toml to find it from.
    """
    rows = []
    for project, recorded in by_project(stamps).items():
        untraced = {(name, content) for kind, name, content in recorded.facts if kind in WITH_A_DIGEST}
        for name, content in sorted(recorded.entries | untraced):
            if pins is None or pins.project != project:
                state = "unknown"
            elif (now := of_file(os.path.join(pins.folder, name))) == content:
                state = "same"
            else:
                state = "changed" if now else "gone"
            rows.append({"path": name, "project": project, "digest": content, "state": state})
    return rows


def _lines(stamps: tuple[Stamp, ...], rows: list[dict[str, str]], in_full: bool) -> list[str]:
    steps = dict.fromkeys(map(Stamp.without_sources, stamps))
    lines = [line for stamp in steps for line in _describe(stamp)]
    if any(stamp.sources is not None for stamp in stamps):
        lines.append(f"  sources: {len(rows)} recorded")
    if in_full:
        lines += [f"    {row['state']:<8} {row['path']}" for row in rows]
        facts = grouped(sorted(fact for stamp in stamps for fact in stamp.untraced))
        if ALL in facts or ALL_BELOW in facts:
            cause = ", ".join(facts.get(ALL, {}).get(".") or facts.get(UNACCOUNTED, ())) or "a script"
            lines.append(f"    all of `sources` counts, since nothing says what went into {cause}")
    return lines


def _stamps(args: Namespace) -> int:
    findings: list[Finding] = []
    listed: list[dict[str, Any]] = []
    alike: dict[tuple[str, ...], list[str]] = {}
    summary: Counter[str] = Counter()
    pins = common.scope(args).pins if args.sources and common.has_pins(args) else None
    for item in verify.each_binary(args.paths, args.exclude, findings):
        try:
            binary, evidence = item.read()
            stamps, more = binary.stamps, {}
            if not stamps:
                findings.append(verify.with_evidence(unstamped()._replace(file=item.name), evidence))
                more = {"evidence": evidence.to_dict()}
        except Unreadable as error:
            findings.append(unreadable(error, item.name))
            stamps, more = (), {}
        summary.update(set(map(_label, stamps)))
        rows = _source_rows(stamps, pins)
        if args.json:
            sources = {"sources": rows} if args.sources else {}
            listed.append({"file": item.name, "stamps": [stamp.to_dict() for stamp in stamps], **sources, **more})
        elif stamps:
            alike.setdefault(tuple(_lines(stamps, rows, args.sources)), []).append(item.name)
    groups = [line for lines, names in alike.items() for line in (*heading_of_a_group(names, names), *lines)]
    counts = [f"{label}: {count} stamped" for label, count in sorted(summary.items()) if sum(summary.values()) > 1]
    report = Scope(Pins("", {}), strict=True).report(findings)
    return printing.report(report, args.json, above=groups, below=counts, files=listed, summary=summary)


def _origin(pin: Pin) -> str:
    file = files.shown(pin.file)
    if pin.submodule:
        return f"{file} (submodule)"
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in pin.key)
    return f"{file}: {key.removeprefix('.')}" if key else file


def _aligned(rows: list[tuple[str, str, str]]) -> list[str]:
    first, second = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    return [f"  {name:<{first}}  {value:<{second}}  {note}" for name, value, note in rows]


def _pins(args: Namespace) -> int:
    scope, platforms, lines = common.scope(args), {}, []
    for platform in scope.platforms or scope.pins.platforms:
        values = export.resolved(scope._replace(platforms=(platform,)), args.artifact).values()
        platforms[platform] = {pin.name: {**export.value_table(pin), "source": _origin(pin)} for pin in values}
        lines += [platform, *_aligned([(pin.name, pin.required, _origin(pin)) for pin in values])]
    own = os.path.basename(scope.pins.file)
    rules = [{"id": rule.id, "from": rule.origin or own, "reason": rule.reason} for rule in scope.pins.rules]
    if rules:
        lines += ["rules", *_aligned([(rule["id"], rule["from"], rule["reason"]) for rule in rules])]
    return printing.success(args.json, lines, file=scope.pins.file, platforms=platforms, rules=rules)


def run(args: Namespace) -> int:
    return _stamps(args) if args.paths else _pins(args)
