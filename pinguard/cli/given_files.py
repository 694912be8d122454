"""Going through the binaries that `verify` and `show` were given."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Mapping

from pinguard.base.findings import Finding
from pinguard.base.progress import Progress
from pinguard.binaries.scan import Evidence, Item, scan


def add_exclude(parser: ArgumentParser) -> None:
    parser.add_argument("--exclude", metavar="GLOB", action="append", default=[], help="files to pass over; repeats")


def each(args: Namespace, empty: list[Finding]) -> Iterator[Item]:
    """Every binary, with a progress bar on a terminal. A path that has none adds a finding to `empty`."""
    total, done = 0, 0
    with Progress() as progress:
        for path in args.paths:
            before = done
            for item in scan(path, args.exclude, progress.show):
                yield item
                done += 1
                if progress.is_due:
                    total = max(done, total or sum(1 for one in args.paths for _ in scan(one, args.exclude)))
                    progress.show(done, total)
            if done == before and (os.path.isdir(path) or path.endswith(".whl")):
                reason = "no binary was found there" + (", other than excluded ones" if args.exclude else "")
                fix = "name a binary, or where the build puts them"
                empty.append(Finding("unverified", "unverified", reason, fix, path))
    if not done and not empty:
        empty.append(Finding("unverified", "unverified", "every file was excluded", "narrow --exclude"))


def with_evidence(findings: Iterable[Finding], evidence: Mapping[str, Evidence]) -> list[Finding]:
    """Says of each file that has no stamp what can be read from it all the same."""
    described = {name: f"; it is {one.describe()}" for name, one in evidence.items() if any(one)}
    return [
        one._replace(reason=one.reason + described.get(one.file or "", "")) if one.code == "unstamped" else one
        for one in findings
    ]
