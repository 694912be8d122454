"""Going through the binaries that `verify` and `show` were given."""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from pinguard.stamps.scan import Item, scan
from pinguard.values.findings import Finding

_QUIET_SECONDS, _REDRAW_SECONDS, _BAR = 0.5, 0.1, 30


def add_exclude(parser: ArgumentParser) -> None:
    parser.add_argument("--exclude", metavar="GLOB", action="append", default=[], help="files to pass over; repeats")


def each(args: Namespace, empty: list[Finding]) -> Iterator[Item]:
    """Every binary, with a progress bar on a terminal. A path that has none adds a finding to `empty`."""
    terminal = sys.stderr.isatty()
    due, total, done = time.monotonic() + _QUIET_SECONDS, 0, 0
    for path in args.paths:
        before = done
        for item in scan(path, args.exclude):
            yield item
            done += 1
            if terminal and time.monotonic() > due:
                total = max(done, total or sum(1 for one in args.paths for _ in scan(one, args.exclude)))
                print(f"\r[{'#' * (_BAR * done // total):<{_BAR}}] {done}/{total}", end="", file=sys.stderr, flush=True)
                due = time.monotonic() + _REDRAW_SECONDS
        if done == before and (os.path.isdir(path) or path.endswith(".whl")):
            reason = "no binary was found there" + (", other than excluded ones" if args.exclude else "")
            empty.append(
                Finding("unverified", "unverified", reason, "name a binary, or where the build puts them", path)
            )
    if total:
        print("\r\033[K", end="", file=sys.stderr, flush=True)
    if not done and not empty:
        empty.append(Finding("unverified", "unverified", "every file was excluded", "narrow --exclude"))
