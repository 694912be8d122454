"""Having a build tool make its generated files again, without losing one that somebody has edited.

A shim sees no rules, only the files that compiles read. Make runs a rule again if its output is older than what the
rule depends on, and the headers of another commit can have any date. So `ask_for` gives an old date to each file that a
rule may have made, and first puts a copy beside it. The next compile that reads the file calls `settle`. If no rule has
written the file, it gets its date back. The copy stays only if a content has been replaced that may have been the
user's.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress

from pinguard.base import files
from pinguard.base.digest import of_file
from pinguard.base.errors import warn
from pinguard.base.folders import is_cmakes_own, is_installed, nearest
from pinguard.binaries.facts import UNACCOUNTED
from pinguard.freshness.record import INCLUDED, OTHER, SOURCE, File, Record
from pinguard.freshness.snapshot import tracked_by_git
from pinguard.pins.model import Pins
from pinguard.steps.audit import Context

_COPY = ".pinguard-before"


def _code(record: Record) -> list[File]:
    return [file for file in record.inputs if file.role == INCLUDED and file.owner in (SOURCE, OTHER)]


def named_in_the_stamp(record: Record) -> list[File]:
    """The inputs that are copies of listed files, or may have been made from them."""
    digests = {one for had in record.untraced.get(UNACCOUNTED, {}).values() for one in had}
    return [file for file in record.inputs if file.digest in digests]


def _is_a_tools(path: str) -> bool:
    environments = (nearest(os.path.dirname(path), mark) for mark in ("pyvenv.cfg", "conda-meta"))
    return is_installed(path) or is_cmakes_own(path) or any(environments)


def may_come_from_a_pin(records: Iterable[Record], context: Context) -> list[str]:
    """The code that lies with the build, and that git does not track."""
    near = {file.path: os.path.dirname(record.output.path) for record in records for file in _code(record)}
    found = {path for path in near if context.project.is_the_builds(path, [near[path]])}
    return [path for path in found - tracked_by_git(found) if not _is_a_tools(path)]


def ask_for(paths: Iterable[str], pins: Pins) -> None:
    for path in paths:
        with suppress(OSError):  # it may be gone, or another account's
            if not (pins.is_a_third_partys(path) or os.path.islink(path) or files.is_backdated(path)):
                copy = files.hidden_beside(path, _COPY)
                if not os.path.exists(copy):  # or it is from before a rule ran, and no compile has come since
                    shutil.copy2(path, copy)
                files.backdate(path)


def _settle(path: str, made: str) -> None:
    copy = files.hidden_beside(path, _COPY)
    before, then, now = os.stat(copy), of_file(copy) or "", of_file(path)
    if files.is_backdated(path):
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif now:
        files.write_if_changed(os.path.join(made, now), b"")
    if then == now or os.path.exists(os.path.join(made, then)):
        os.remove(copy)
    else:
        kept = files.hidden_beside(path, ".edited-" + then[:8])
        os.replace(copy, kept)
        warn(f"{files.shown(path)} was made again; in case you had edited it, {files.shown(kept)} has a copy")


def settle(earlier: Record, made: str) -> None:
    """Call before the step runs. The folder `made` has a file named after each content that a rule is known to give."""
    for file in {*_code(earlier), *named_in_the_stamp(earlier)}:
        with suppress(OSError):  # as a rule there is no copy, and another compile may be settling the same one
            _settle(file.path, made)
