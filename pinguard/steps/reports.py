"""Judging the headers that clang, and so bisheng, has reported from inside a script.

A report names each header as its compiler spelled it, and does not say in which folder that compiler ran. So a relative
name is tried from every folder in which the script may have worked. If that gives no file or several, and one reading
of the name would be refused, nothing says what was read. If none would, every reading counts as read.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.folders import SYSTEM_FOLDERS
from pinguard.freshness.directives import directives_of
from pinguard.steps.audit import Audit

_UPWARD = re.compile(r"(\.\./)*")
_FIRST_STEP = re.compile(r"(?:\.\./)*[^/]*/")


def _working_folders(audit: Audit, known: Sequence[str]) -> list[str]:
    """Where the script may have worked. A pin's folders are left out: `-Iinclude` fits any other checkout too."""
    of_pins = {seen.root for seen in audit.plan.used.values()}

    def below(top: str) -> Iterable[str]:
        def enters(name: str) -> bool:
            return not (name.endswith((".git", "-packages")) or f"{top}/{name}" in of_pins)

        return (os.path.join(top, prefix) for prefix, _ in Disk().walk(top, enters))

    return [*known, *(folder for top in audit.project.folders for folder in below(top))]


def _readings(audit: Audit, names: Sequence[str], known: Sequence[str]) -> dict[str, list[str]]:
    """The files that each relative name can mean."""
    folders = _working_folders(audit, known) if any("/" in name for name in names) else known

    @cache
    def leading_to(first_step: str) -> list[str]:
        return [folder for folder in folders if os.path.isdir(os.path.join(folder, first_step))]

    found = {}
    for name in names:
        first_step = _FIRST_STEP.match(name)
        starts = leading_to(first_step[0]) if first_step else known
        paths = filter(os.path.isfile, (os.path.join(folder, name) for folder in starts))
        found[name] = list({os.path.realpath(path): files.folded(path) for path in paths}.values())
    return found


def _include_folders(headers: Sequence[str], sources: Sequence[str]) -> list[str]:
    """Those that the report shows: an #include of acl/acl.h has led to the one header whose path ends so."""
    disk, by_name = Disk(), defaultdict(list)
    for path in headers:
        by_name[os.path.basename(path)].append(path)
    code = (path for path in (*sources, *headers) if not path.startswith(SYSTEM_FOLDERS))
    folders = set()
    for name in {one.name for path in code for one in directives_of(path, disk).included if "/" in one.name}:
        hits = [path for path in by_name[os.path.basename(name)] if path.endswith("/" + name)]
        if len(hits) == 1:
            folders.add(hits[0].removesuffix("/" + name))
    return sorted(folders)


def judge(audit: Audit, report: Sequence[str], known: Sequence[str], sources: Sequence[str]) -> list[str]:
    """Returns the paths of the headers. `known` are the folders in which the command is known to work."""
    paths = [files.folded(name) for name in report if name.startswith("/")]
    for name, readings in _readings(audit, [name for name in report if not name.startswith("/")], known).items():
        nowhere = _UPWARD.sub("/nonexistent/", name, count=1)
        if len(readings) == 1 or not audit.is_misplaced(readings or [nowhere]):
            paths += readings
        else:
            problem = f"a compiler in the script read {name}, and from which folder is unknown"
            audit.lacks_evidence(problem, "have the script name its include folders by their full paths")
    audit.check_headers(paths, _include_folders(list(dict.fromkeys(paths)), sources))
    return paths
