from argparse import ArgumentParser, Namespace

from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding
from pinguard.binaries.scan import Evidence, gather_evidence
from pinguard.cli import common, given_files, printing
from pinguard.judge.checker import Batch, for_loading


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file, a folder or a wheel")
    parser.add_argument("--no-installed", action="store_true", help="judge against the pins alone")
    given_files.add_exclude(parser)


def run(args: Namespace) -> int:
    scope = common.scope_for_stamps(args, args.paths)
    batch = Batch(for_loading(scope, not args.no_installed), args.artifact)
    empty: list[Finding] = []
    seen: dict[str, Evidence] = {}
    summary: dict[str, dict[str, int]] = {}
    for item in given_files.each(args, empty):
        try:
            with item.open() as (binary, view):
                verdict, findings = batch.add_whole(item.name, binary, view)
                if view and not (binary.stamps or args.json):
                    seen[item.name] = gather_evidence(item.name, binary, view)
            label = verdict.label
        except Unreadable as error:
            label, findings = "unreadable", batch.add_unreadable(item.name, error)
        counts = summary.setdefault(label, {"files": 0, "rejected": 0})
        counts["files"] += 1
        if findings and not scope.report(findings).ok:
            counts["rejected"] += 1
    if not scope.report(empty).ok:
        summary["no binary"] = {"files": len(empty), "rejected": len(empty)}
    report = scope.report(given_files.with_evidence([*batch.findings, *empty], seen))
    status = printing.report(report, args.json, summary=summary)
    if not args.json:
        for label, counts in sorted(summary.items()):
            printing.lines([f"{label}: {counts['files'] - counts['rejected']} ok, {counts['rejected']} rejected"])
    return status
