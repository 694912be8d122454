"""The commands that make a static library. Its members carry their own stamps, so it mostly needs none of its own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from pinguard.base import files, process
from pinguard.base.digest import digest
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SIDECAR, is_cmakes_own
from pinguard.binaries import archive, elf, reader, writer
from pinguard.binaries.stamp import OBJECT
from pinguard.command.line import CommandLine
from pinguard.freshness.reasons import Reason, Why, because
from pinguard.freshness.record import Record
from pinguard.freshness.store import FolderStore
from pinguard.steps.job import CompilePlan
from pinguard.steps.recorder import describe_output
from pinguard.steps.sequence import explain


def _members(path: str, wanted: str) -> Iterator[bytes]:
    """The contents of those of an archive's members that have this name, as far as it can be read."""
    with suppress(Unreadable), reader.Opened(path) as opened:
        yield from (b"".join(part.chunks()) for name, part in archive.members(opened.view) if part and name == wanted)


def _toolkits_archives(plan: CompilePlan) -> Iterator[str]:
    for install in plan.now.toolchain.values():
        if install.is_found and not install.is_checkout:
            folder = os.path.join(install.root, "lib64")
            yield from (f"{folder}/{name}" for name in files.list_folder(folder) if name.endswith(".a"))


def _is_a_toolkits_member(name: str, data: bytes, plan: CompilePlan) -> bool:
    return any(data in _members(path, name) for path in _toolkits_archives(plan))


def _stamped_copies(words: list[str], plan: CompilePlan, scratch: str) -> dict[str, str]:
    """ascendc_library(STATIC) adds objects that it took out of CANN's own archives. Stamped copies go in for those."""
    copies = {}
    for path in words:
        if not path.endswith(".o") or is_cmakes_own(path):
            continue
        if reader.role_of(path) == OBJECT and not reader.has_stamps(path, if_unreadable=True):
            data, name = files.read_bytes(path, 1 << 30), os.path.basename(path)
            if _is_a_toolkits_member(name, data, plan):
                copies[path] = os.path.join(scratch, digest(plan.stamp.encode() + path), name)
                files.write_if_changed(
                    copies[path], writer.append_note(data, [plan.stamp.encode()], elf.OBJECT_SECTION)
                )
    return copies


def _run_and_keep_sidecars(args: list[str], words: list[str], output: str) -> int:
    """Members that have no room for their sources keep them in sidecars, which `ar` would leave behind.

    One archive can take several commands, so its own sidecar counts as well.
    """
    paths = (path for path in dict.fromkeys((*words, output)) if os.path.exists(path + SIDECAR))
    stamps = [stamp for path in paths if reader.has_stamps(path) for stamp in reader.read_file(path).stamps]
    status = process.run(args)
    if status == 0 and stamps and os.path.exists(output):
        writer.write(output, writer.merged(stamps))
    return status


def run(line: CommandLine, plan: CompilePlan, store: FolderStore, target_set: str, scratch: str) -> int:
    """If a command fails, the record stays at "running": half an archive must not be trusted."""
    output = next((os.path.abspath(word) for word in line.args[1:] if word.endswith(".a")), None)
    if output is None:
        return process.run(line.args)
    if line.is_archiver:
        explain(output, "archiving", Reason(Why.ASKED_BY_THE_TOOL, obstacle=because(Why.ARCHIVE)))
    store.begin(output, target_set)
    copies = _stamped_copies(line.words, plan, scratch)
    args = [copies.get(word, word) for word in line.words] if copies else line.args
    status = _run_and_keep_sidecars(args, line.words, output) if plan.sources else process.run(args)
    if status == 0:
        written, side_files = describe_output(output)
        record = Record(
            written,
            target_set=target_set,
            toolchain=plan.now.toolchain,
            settings=plan.now.settings,
            side_files=side_files,
            why_no_skip=because(Why.ARCHIVE),
        )
        store.save(record)
    return status
