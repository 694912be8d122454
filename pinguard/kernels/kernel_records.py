"""A record as the cache keeps it: with portable paths, and with its long lists of files shared with other entries.

An autotuner puts thousands of entries under one key, which differ in the content of a header. So an entry is small, and
has one digest of the project's headers. That picks the few entries whose records are worth reading and checking.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pinguard.base.digest import digest
from pinguard.base.disk import UNSETTLED, Disk
from pinguard.binaries.facts import ABOUT_HEADERS
from pinguard.freshness.record import INCLUDED, OTHER, SOURCE, STEP, File, Record, Search, again
from pinguard.kernels.cache_folder import MANIFEST, CacheFolder
from pinguard.kernels.key import Key
from pinguard.kernels.places import Places

_MAX_ENTRIES = 5000  # in one manifest
_ROWS_IN_A_LIST = 64  # on average
_OUTPUT = "<output>"  # the label of the kernel's own folder


class Entry(NamedTuple):
    kernel: str  # the name of its folder
    record: str  # the list that holds the record, whose inputs are only the files that the command names
    inputs: list[str]  # the lists that hold the other inputs
    facts: str  # the list that holds the record's facts, if it has any
    headers: str  # the list that holds the paths of the headers that are no pin's and not the system's
    content: str  # one digest of those headers
    held: list[str]  # the folders that a caller must share, since the kernel depends on where they are

    @property
    def lists(self) -> list[str]:
        return [self.record, *self.inputs, self.facts, self.headers]


class Manifest(NamedTuple):
    name: str
    words: list[str]  # these two are the key's
    entries: list[Entry]  # the newest is the first


def read_manifest(folder: CacheFolder, name: str) -> Manifest | None:
    found = folder.read(name)
    return found if isinstance(found, Manifest) else None


def _manifests_of(key: Key) -> tuple[str, str]:
    """The second is this account's own, for a sticky folder in which the first is another's and cannot be replaced."""
    return key.digest + MANIFEST, digest(f"{key.digest} {os.getuid()}") + MANIFEST


def under(folder: CacheFolder, key: Key) -> list[Entry]:
    manifests = (read_manifest(folder, name) for name in _manifests_of(key))
    return [entry for manifest in manifests if manifest for entry in manifest.entries]


def _without_the_least_used(folder: CacheFolder, entries: list[Entry], room: int) -> list[Entry]:
    if len(entries) <= room:
        return entries
    return sorted(entries, key=lambda entry: folder.last_use(entry.kernel), reverse=True)[:room]


def _add_to_a_manifest(folder: CacheFolder, key: Key, new: Entry) -> None:
    for name in _manifests_of(key):
        manifest = read_manifest(folder, name)
        earlier = manifest.entries if manifest else []
        others = [one for one in earlier if one._replace(kernel=new.kernel) != new]
        kept = _without_the_least_used(folder, others, _MAX_ENTRIES - 1)
        with suppress(PermissionError):
            folder.write(name, Manifest(key.name, key.words, [new, *kept]))
            return


def _with_paths(record: Record, spell: Callable[[str], str]) -> Record:
    def file(one: File) -> File:
        return one._replace(path=spell(one.path), stat=UNSETTLED)

    toolchain = {
        name: one and one._replace(location=spell(one.location), root=spell(one.root), folders=())
        for name, one in record.toolchain.items()
    }
    return record._replace(
        output=file(record.output),
        side_files=tuple(map(file, record.side_files)),
        inputs=tuple(map(file, record.inputs)),
        search=Search(*(tuple(map(spell, paths)) for paths in record.search)),
        sources=record.sources and record.sources._replace(root=spell(record.sources.root)),
        toolchain=toolchain,
    )


def _in_lists(inputs: Sequence[File]) -> Iterator[list[File]]:
    """A list ends at a path with a certain checksum. So two sets that differ in one file share all lists but one."""
    for is_the_projects in (True, False):
        rows: list[File] = []
        for file in sorted(one for one in inputs if (one.owner in (SOURCE, OTHER)) == is_the_projects):
            rows.append(file)
            if zlib.crc32(ascii(file.path).encode()) % _ROWS_IN_A_LIST == 0:
                yield rows
                rows = []
        if rows:
            yield rows


def _row(file: File) -> list[str]:
    return [file.path, file.role, file.owner, file.digest]


def _content(digests: Iterable[str]) -> str:
    return digest(" ".join(digests))


def add(folder: CacheFolder, key: Key, record: Record, kernel: str, held: list[str], places: Places) -> None:
    """The kernel is there whether or not this works. If it does not, the next call compiles again."""
    staging, named = record.output.path.rpartition("/")[0], {*key.contents, *record.paths(INCLUDED)[:1]}

    def spell(path: str) -> str:
        return _OUTPUT + path.removeprefix(staging) if path.startswith(staging + "/") else places.portable(path)

    portable = _with_paths(record, spell)
    own = tuple(file for file, local in zip(portable.inputs, record.inputs) if local.path in named)
    facts = {kind: said for kind, said in record.untraced.items() if kind not in ABOUT_HEADERS}
    short = portable._replace(inputs=own, untraced={}, spellings={}, scratch_files=())
    others = [file for file in portable.inputs if file not in own]
    headers = sorted(file for file in others if file.role == INCLUDED and file.owner in (SOURCE, OTHER, STEP))
    with suppress(OSError):
        new = Entry(
            kernel,
            record=folder.add_list([short]),
            inputs=[folder.add_list(list(map(_row, rows))) for rows in _in_lists(others)],
            facts=folder.add_list([facts]) if facts else "",
            headers=folder.add_list([file.path for file in headers]),
            content=_content(file.digest for file in headers),
            held=held,
        )
        _add_to_a_manifest(folder, key, new)


class Reader:
    """Turns entries into records for this checkout. Safe to share between threads."""

    def __init__(self) -> None:
        # A portable record has no stats, so its files must be hashed. These have been, in this process.
        self._seen: dict[str, File] = {}

    def remember(self, record: Record) -> None:
        self._seen.update((file.path, file) for file in record.inputs if file.stat != UNSETTLED)

    def _digest_now(self, path: str, disk: Disk) -> str:
        file = self._seen[path] = again(self._seen.get(path) or File(path, INCLUDED, OTHER, UNSETTLED, ""), disk)
        return file.digest

    def worth_a_check(self, folder: CacheFolder, entries: list[Entry], places: Places, disk: Disk) -> list[Entry]:
        """Those whose headers have the same content today. Failing that the first, whose check says what differs."""
        if len(entries) <= 1:
            return entries
        today = {
            name: _content(self._digest_now(places.local(path), disk) for path in folder.read(name) or ())
            for name in {entry.headers for entry in entries}
        }
        return [entry for entry in entries if entry.content == today[entry.headers]] or entries[:1]

    def _file(self, path: str, role: str, owner: str, digest: str) -> File:
        seen = self._seen.get(path)
        return File(path, role, owner, seen.stat if seen and seen.digest == digest else UNSETTLED, digest)

    def record(self, folder: CacheFolder, entry: Entry, places: Places, output_folder: str) -> Record | None:
        """None if one of the entry's lists is gone."""
        short, lists = folder.read(entry.record), [folder.read(name) for name in entry.inputs]
        facts = folder.read(entry.facts) if entry.facts else [{}]
        if None in (short, facts, *lists):
            return None

        def spell(path: str) -> str:
            return output_folder + path.removeprefix(_OUTPUT) if path.startswith(_OUTPUT) else places.local(path)

        [short] = short
        rows = (*map(_row, short.inputs), *(row for rows in lists for row in rows))
        inputs = tuple(self._file(spell(path), role, owner, digest) for path, role, owner, digest in rows)
        return _with_paths(short._replace(inputs=()), spell)._replace(inputs=inputs, untraced=facts[0])
