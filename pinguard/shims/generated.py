"""Having a build tool make its generated files again, without losing one that somebody has edited.

A shim sees no rules, only the files that compiles read. Make runs a rule again if its output is older than what the
rule depends on, and the headers of another commit can have any date. So `ask_for` gives an old date to each file that a
rule may have made, and first puts a copy beside it. The next compile that reads the file calls `settle`. If no rule has
written the file, it gets its date back. The copy stays only if a content has been replaced that may have been the
user's.

A rule that depends on nothing runs only if its output is gone. So a mere copy of an old header is taken away.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress

from pinguard.base import files
from pinguard.base.digest import of_file
from pinguard.base.errors import warn
from pinguard.base.folders import ENVIRONMENTS, is_cmakes_own, is_installed, nearest
from pinguard.base.git import Git, GitError
from pinguard.binaries.facts import UNACCOUNTED
from pinguard.freshness.record import INCLUDED, OTHER, SOURCE, File, Install, Record
from pinguard.freshness.snapshot import tracked_by_git
from pinguard.pins.model import Pins
from pinguard.steps.audit import Context

_COPY = ".pinguard-before"


def code_in(record: Record) -> list[str]:
    return [file.path for file in record.inputs if file.role == INCLUDED and file.owner in (SOURCE, OTHER)]


def named_in_the_stamp(record: Record) -> list[File]:
    """The inputs that are copies of listed files, or may have been made from them."""
    digests = {one for had in record.untraced.get(UNACCOUNTED, {}).values() for one in had}
    return [file for file in record.inputs if file.digest in digests]


def _is_a_tools(path: str) -> bool:
    environments = (nearest(os.path.dirname(path), mark) for mark in ENVIRONMENTS)
    return is_installed(path) or is_cmakes_own(path) or any(environments)


def _may_be_generated(readers: Mapping[str, str], context: Context) -> list[str]:
    found = {path for path, output in readers.items() if context.project.is_the_builds(path, [os.path.dirname(output)])}
    return [path for path in found - tracked_by_git(found) if os.path.isfile(path) and not _is_a_tools(path)]


def ask_for(paths: Iterable[str], pins: Pins) -> list[str]:
    """Returns those that now look old."""
    asked = []
    for path in paths:
        with suppress(OSError):  # it may be gone, or another account's
            if not (pins.is_a_third_partys(path) or os.path.islink(path) or files.is_backdated(path)):
                copy = files.hidden_beside(path, _COPY)
                if not os.path.exists(copy):  # or it is from before a rule ran, and no compile has come since
                    shutil.copy2(path, copy)
                files.backdate(path)
                asked.append(path)
    return asked


def _blobs(install: Install) -> set[str]:
    rows = Git(install.root).entries("ls-tree", "-rz", install.label.split()[0])
    return {row.split()[2] for row in rows}


def _old_copies(paths: list[str], then: Install, now: Install) -> list[str]:
    """Those with a content that the pin had, and no longer has."""
    try:
        dropped, names = _blobs(then) - _blobs(now), os.fsencode("\n".join(paths))
        blobs = Git(now.root).output("hash-object", "--no-filters", "--stdin-paths", stdin=names).decode().split()
    except GitError:
        return []
    return [path for path, blob in zip(paths, blobs) if blob in dropped and os.path.getsize(path)]


def after_a_move(
    readers: Mapping[str, str], moves: Iterable[tuple[Install, Install]], context: Context, made: str
) -> None:
    """`readers` has each file that a compile read before the move, and that compile's output."""
    asked = ask_for(_may_be_generated(readers, context), context.scope.pins)
    for path in {path for then, now in moves if asked for path in _old_copies(asked, then, now)}:
        copy = files.hidden_beside(path, _COPY)
        if (content := of_file(path)) and content == of_file(copy):
            files.write_if_changed(os.path.join(made, content), b"")
            os.remove(path)
            warn(f"{files.shown(path)} is a copy of a header that the pin no longer has; it is now {files.shown(copy)}")


def _settle(path: str, made: str) -> None:
    copy = files.hidden_beside(path, _COPY)
    before, then, now = os.stat(copy), of_file(copy) or "", of_file(path)
    if files.is_backdated(path):  # which raises if it is gone
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif now:
        files.write_if_changed(os.path.join(made, now), b"")
    if then == now or os.path.exists(os.path.join(made, then)):
        os.remove(copy)
    else:
        kept = files.hidden_beside(path, ".edited-" + then[:8])
        os.replace(copy, kept)
        warn(f"{files.shown(path)} was made again; in case you had edited it, {files.shown(kept)} has a copy")


def settle(record: Record, made: str) -> None:
    """For a step's inputs. The folder `made` has a file named after each content that a rule is known to give."""
    for path in {*code_in(record), *(file.path for file in named_in_the_stamp(record))}:
        with suppress(OSError):  # as a rule there is no copy, and another compile may be settling the same one
            _settle(path, made)
