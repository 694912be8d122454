"""A file as a record has it: with its stat, and a digest of what the step depends on."""

from __future__ import annotations

import os
from stat import S_ISDIR

from pinguard.records.record import NAMED, SEARCHED, SOURCE, STEP, SYSTEM, WRITTEN, File
from pinguard.system import files, program
from pinguard.system.digest import digest
from pinguard.system.disk import Disk
from pinguard.system.folders import MANIFEST

GONE = "gone"  # in place of the digest of a file that is not there


def _visible_names(disk: Disk, folder: str) -> frozenset[str]:
    return frozenset(name for name in disk.entries(folder) if name[0] != "." and name[-1] != "~")


def names_in(folder: str, disk: Disk) -> frozenset[str]:
    """Without those that editors and pinguard itself leave around."""
    return disk.about(folder, _visible_names)


def _is_part_of_a_tool(path: str, role: str, owner: str) -> bool:
    """Many steps read it and it seldom changes, so its digest is worth remembering."""
    return owner == SYSTEM or (role == NAMED and owner not in (SOURCE, STEP) and files.is_program(path))


def _digest(path: str, role: str, owner: str, disk: Disk) -> str | None:
    found = disk.stat(path)
    if found is None:
        return None
    if role == SEARCHED:
        return digest("/".join(sorted(names_in(path, disk))))
    if role == WRITTEN and S_ISDIR(found.mode):  # whoever skips the step compares the files with the manifest
        return disk.digest(os.path.join(path, MANIFEST))
    if found.size > program.LARGE and _is_part_of_a_tool(path, role, owner):
        try:
            return program.code_digest(path)
        except OSError:
            return None
    return disk.digest(path)


def describe(path: str, role: str, owner: str, disk: Disk) -> File:
    return File(path, role, owner, disk.settled_stat(path), _digest(path, role, owner, disk) or GONE)


def again(file: File, disk: Disk) -> File:
    """The same file as it is now. It is read only if its stat has changed."""
    return file if disk.stat(file.path) == file.stat else describe(file.path, file.role, file.owner, disk)
