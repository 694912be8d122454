"""`verify`, and the way in which it, `show` and `doctor` go through the binaries that they are given."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator

from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding
from pinguard.base.progress import Progress
from pinguard.binaries.scan import Evidence, Item, scan
from pinguard.cli import common, printing
from pinguard.judge.checker import Batch, for_loading


def each_binary(paths: list[str], exclude: list[str], empty: list[Finding]) -> Iterator[Item]:
    """Every binary, with a progress bar on a terminal. A path that has none adds a finding to `empty`."""
    total, done = 0, 0
    with Progress() as progress:
        for path in paths:
            before = done
            for item in scan(path, exclude, progress.show):
                yield item
                done += 1
                if progress.is_due:
                    total = max(done, total or sum(1 for one in paths for _ in scan(one, exclude)))
                    progress.show(done, total)
            if done == before and (os.path.isdir(path) or path.endswith(".whl")):
                reason = "no binary was found there" + (", other than excluded ones" if exclude else "")
                fix = "name a binary, or where the build puts them"
                empty.append(Finding("unverified", "unverified", reason, fix, path))
    if not done and not empty:
        empty.append(Finding("unverified", "unverified", "every file was excluded", "narrow --exclude"))


def with_evidence(finding: Finding, evidence: Evidence) -> Finding:
    """The finding about a file that has no stamp, with what the file's bytes show of its origin."""
    return finding._replace(reason=f"{finding.reason}; it is {evidence.describe()}") if any(evidence) else finding


def _judge(batch: Batch, item: Item) -> tuple[str, list[Finding]]:
    """What the binary was built as, and the findings."""
    try:
        binary, evidence = item.read()
    except Unreadable as error:
        return "unreadable", batch.add_unreadable(item.name, error)
    verdict, findings = batch.add_whole(item.name, binary)
    own = ("unstamped", item.name)
    return verdict.label, [with_evidence(one, evidence) if (one.code, one.file) == own else one for one in findings]


def run(args: Namespace) -> int:
    scope = common.scope_for_stamps(args, args.paths)
    batch = Batch(for_loading(scope, not args.no_installed), args.artifact)
    empty: list[Finding] = []
    judged = [_judge(batch, item) for item in each_binary(args.paths, args.exclude, empty)]
    judged += [("no binary", [one]) for one in empty if not scope.report([one]).ok]
    summary: dict[str, dict[str, int]] = {}
    for label, findings in judged:
        counts = summary.setdefault(label, {"files": 0, "rejected": 0})
        counts["files"] += 1
        counts["rejected"] += bool(findings) and not scope.report(findings).ok
    lines = [
        f"{label}: {n['files'] - n['rejected']} ok, {n['rejected']} rejected" for label, n in sorted(summary.items())
    ]
    report = scope.report([*(finding for _, findings in judged for finding in findings), *empty])
    return printing.report(report, args.json, below=lines, summary=summary)
