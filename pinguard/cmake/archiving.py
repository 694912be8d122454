"""Making a static library of members that do not all carry their own stamps."""

from __future__ import annotations

import os
from collections.abc import Iterator

from pinguard.command.response import expand
from pinguard.stamps import archive, binary, reader, writer
from pinguard.stamps.append import append_note
from pinguard.steps import inputs, plan
from pinguard.steps.audit import Context
from pinguard.system import files, process
from pinguard.system.digest import digest
from pinguard.system.folders import SIDECAR
from pinguard.values.errors import Unreadable


def _toolkits_members(planned: plan.Plan, name: str) -> Iterator[bytes]:
    folders = (os.path.join(seen.root, "lib64") for seen in planned.used.values() if seen.identity and not seen.files)
    for path in (f"{folder}/{one}" for folder in folders for one in files.list_folder(folder) if one.endswith(".a")):
        try:
            with reader.Opened(path) as opened:
                members = archive.members(opened.source)
                yield from (b"".join(part.chunks()) for member, part in members if part and member == name)
        except Unreadable:
            continue


def with_toolkits_objects(context: Context, args: list[str]) -> list[str]:
    """ascendc_library(STATIC) adds objects that it took out of CANN's own archives. Stamped copies go in for those."""
    words = expand(args, os.getcwd())[0]
    found = inputs.read(word for word in words if word.endswith(".o")).binaries
    planned, copies = plan.for_targets(context.scope, context.targets, context.toolchain), {}
    for path in (path for path, one in found.items() if one.role == binary.OBJECT and not one.stamps):
        data, name = files.read_bytes(path, 1 << 30), os.path.basename(path)
        if data in _toolkits_members(planned, name):
            copies[path] = os.path.join(context.scratch, digest(planned.digest + path), name)
            os.makedirs(os.path.dirname(copies[path]), exist_ok=True)
            files.write_if_changed(copies[path], append_note(data, [planned.stamp.encode()], allocated=True))
    return [copies.get(word, word) for word in words] if copies else args


def with_sidecars(path: str, args: list[str]) -> int:
    """Members that have no room for their records keep them in sidecars, which `ar` would leave behind.

    One archive can take several commands, so its own sidecar counts as well.
    """
    words = dict.fromkeys((*expand(args, os.getcwd())[0], path))
    taken = inputs.read(word for word in words if os.path.exists(word + SIDECAR) and os.path.exists(word))
    status = process.run(args)
    if status == 0 and os.path.exists(path):
        stamps = dict.fromkeys(stamp for found in taken.binaries.values() for stamp in found.stamps)
        writer.write(path, list(stamps))
    return status
