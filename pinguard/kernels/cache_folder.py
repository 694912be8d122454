"""What lies in a cache folder.

    DIGEST/                 one text that was given as `source`, or one kernel with its sidecar, and
                            pinguard-kernel.json, which lists them. The folder's date is the time of its last use
    KEY.pinguard-manifest   the entries for one command and source text, one for each set of headers and pins
    DIGEST.pinguard-list    a part of an entry, such as the toolchain's headers. Entries share the parts that are equal
    added.pinguard-sizes    a running total of sizes, which spares a miss from measuring the folder

Everything lies directly in the folder and appears by rename, so whoever may write there can add to it, whatever other
accounts have left. A damaged file is treated as a missing one.

An autotuner puts thousands of entries under one key, which differ in the content of a header. So an entry is small, and
has one digest of the project's headers. That digest picks the few entries whose records are worth checking.
"""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from pinguard.base import files, state
from pinguard.base.digest import digest, of_content, of_file
from pinguard.base.disk import UNSETTLED, Disk, lstat
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.folders import KERNEL_MARK, cache_folder
from pinguard.binaries.facts import ABOUT_HEADERS
from pinguard.freshness.record import INCLUDED, OTHER, SOURCE, STEP, File, Record
from pinguard.kernels.key import Key
from pinguard.kernels.places import Places

T = TypeVar("T")

MANIFEST, LIST, LOCK = ".pinguard-manifest", ".pinguard-list", ".pinguard-lock"
_SIZES = "added.pinguard-sizes"
_MAX_NAMESAKES = 100
_MAX_ENTRIES = 5000  # in one manifest


class Entry(NamedTuple):
    kernel: str  # the name of its folder
    record: str  # the list that holds its record, whose one input is the source
    inputs: list[str]  # the lists that hold the other inputs: the project's, and the toolchain's
    headers: str  # the list that holds the paths of the project's headers
    content: str  # one digest of those headers
    held: list[str]  # folders whose paths the kernel depends on, so it serves only callers with the same ones


class Manifest(NamedTuple):
    name: str
    words: list[str]  # `name` and `words` are those of the `Key`
    entries: list[Entry]  # the newest is the first


def _manifests_of(key: Key) -> tuple[str, str]:
    """The names of the key's two manifests: the shared one, and this account's own.

    The second is for a sticky folder, in which the first may belong to another account and cannot be replaced.
    """
    return key.digest + MANIFEST, digest(f"{key.digest} {os.getuid()}") + MANIFEST


def _content(digests: Iterable[str | None]) -> str:
    return digest(ascii(list(digests)))


def _without_stats(inputs: Iterable[File]) -> list[list[str]]:
    """The inputs as rows with no stat, since a stat means nothing in another checkout."""
    return [[file.path, file.role, file.owner, file.digest] for file in inputs]


def _spelled(record: Record, spell: Callable[[str], str]) -> Record:
    """The record with `spell` applied to the paths of its inputs, its project and its toolchain."""
    toolchain = {
        name: one and one._replace(location=spell(one.location), root=spell(one.root), folders=())
        for name, one in record.toolchain.items()
    }
    sources = record.sources and record.sources._replace(root=spell(record.sources.root))
    return record.with_inputs_at(spell)._replace(toolchain=toolchain, sources=sources)


def _with_output_in(folder: str, record: Record) -> Record:
    output, *side_files = (
        file._replace(path=os.path.join(folder, os.path.basename(file.path)), stat=UNSETTLED)
        for file in (record.output, *record.side_files)
    )
    return record._replace(output=output, side_files=tuple(side_files))


class CacheFolder:
    def __init__(self, path: str | None) -> None:
        path = path or os.environ.get("PINGUARD_KERNEL_CACHE") or os.path.join(cache_folder(), "kernels")
        if os.path.expanduser(path).startswith("~"):
            raise PinguardError(f"the kernel cache {path} is in the home of an unknown user; correct the path")
        self.path = os.path.abspath(os.path.expanduser(path))
        if os.path.lexists(self.path) and not os.path.isdir(self.path):
            raise PinguardError(f"the cache {files.shown(self.path)} is not a folder")
        self.sizes_file = os.path.join(self.path, _SIZES)
        self.bytes_added = 0

    # Files that other accounts can use

    def _shared_mode(self) -> int:
        """The mode of the cache folder. All that is written is as open to others as that, whatever the umask says."""
        return stat.S_IMODE(os.stat(self.path).st_mode)

    def _give_to_the_group(self, *paths: str) -> None:
        """Gives the files the cache folder's group, as its setgid bit would. Only a member of the group can."""
        with suppress(OSError):
            for path in paths:
                os.chown(path, -1, os.stat(self.path).st_gid)

    def write_shared(self, path: str, data: bytes) -> None:
        files.write_atomic(path, data, self._shared_mode() & 0o666)
        self._give_to_the_group(path)

    def read(self, name: str, kind: type[T]) -> T | None:
        try:
            return state.decode(zlib.decompress(files.read_bytes(os.path.join(self.path, name), 1 << 30)), kind)
        except (Unreadable, zlib.error):
            return None

    def write(self, name: str, value: object) -> None:
        data = zlib.compress(state.encode(value))
        path = os.path.join(self.path, name)
        replaced = lstat(path)
        self.write_shared(path, data)
        self.bytes_added += len(data) - (replaced.size if replaced else 0)

    # Entries

    def _add_list(self, value: object) -> str:
        """Saves the value as a list file and returns the file's name, which is the same for equal values."""
        name = digest(ascii(value)) + LIST
        if self.read(name, object) is None:
            self.write(name, value)
        return name

    def entries(self, key: Key) -> list[Entry]:
        manifests = (self.read(name, Manifest) for name in _manifests_of(key))
        return [entry for manifest in manifests if manifest for entry in manifest.entries]

    def _add_to_a_manifest(self, key: Key, new: Entry) -> None:
        for name in _manifests_of(key):
            manifest = self.read(name, Manifest) or Manifest(key.name, key.words, [])
            others = [one for one in manifest.entries if one._replace(kernel=new.kernel) != new]
            if len(others) >= _MAX_ENTRIES:
                others.remove(min(others, key=self._last_use))
            with suppress(PermissionError):
                self.write(name, manifest._replace(entries=[new, *others]))
                return

    def add_entry(self, key: Key, record: Record, kernel: str, held: list[str], places: Places) -> None:
        """Lists a published kernel under `key`.

        If that fails, the kernel is usable and the next call compiles again.
        """
        record = _with_output_in("", _spelled(record, places.portable))
        source, others = record.inputs[:1], sorted(record.inputs[1:])
        own = [file for file in others if file.owner in (SOURCE, OTHER, STEP)]
        of_the_toolchain = [file for file in others if file.owner not in (SOURCE, OTHER, STEP)]
        headers = [file for file in own if file.role == INCLUDED]
        facts = {kind: said for kind, said in record.untraced.items() if kind not in ABOUT_HEADERS}
        short = record._replace(inputs=(), untraced=facts, spellings={}, scratch_files=())
        with suppress(OSError):
            new = Entry(
                kernel,
                record=self._add_list((short, _without_stats(source))),
                inputs=[self._add_list(_without_stats(one)) for one in (own, of_the_toolchain)],
                headers=self._add_list([file.path for file in headers]),
                content=_content(file.digest for file in headers),
                held=held,
            )
            self._add_to_a_manifest(key, new)

    def worth_a_check(self, key: Key, places: Places, disk: Disk) -> list[Entry]:
        """The entries whose headers have the same content today.

        If there is none, it returns the newest entry, so that `check` can say what differs.
        """
        entries = self.entries(key)
        today = {
            name: _content(disk.digest(places.local(path)) for path in self.read(name, list) or ())
            for name in {entry.headers for entry in entries}
        }
        return [entry for entry in entries if entry.content == today[entry.headers]] or entries[:1]

    def record_of(self, entry: Entry, places: Places) -> Record | None:
        """The entry's record, with the paths of this checkout. None if one of the entry's lists is gone."""
        saved, lists = self.read(entry.record, tuple), [self.read(name, list) for name in entry.inputs]
        if saved is None or None in lists:
            return None
        record, source = saved
        rows = (row for one in (source, *lists) for row in one or ())
        inputs = [File(path, role, owner, UNSETTLED, content) for path, role, owner, content in rows]
        return _with_output_in(f"{self.path}/{entry.kernel}", _spelled(record._replace(inputs=inputs), places.local))

    # Kernels

    def _seal(self, staging: str) -> dict[str, str | None]:
        """Adds the mark to the folder, opens it to other accounts, and returns the digest of each file.

        The mark, pinguard-kernel.json, names the files, and proves later that pinguard wrote the folder.
        """
        contents = {name: of_file(f"{staging}/{name}") for name in files.list_folder(staging)}
        mode = self._shared_mode()
        files.write_new(f"{staging}/{KERNEL_MARK}", json.dumps(list(contents)).encode())
        paths = [f"{staging}/{name}" for name in (*contents, KERNEL_MARK)]
        self._give_to_the_group(staging, *paths)
        for path in paths:
            os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) | mode & 0o444)
        os.chmod(staging, mode | stat.S_IRWXU)
        return contents

    def publish(self, staging: str) -> str:
        """Moves the folder `staging` into the cache under a name made from its content, and returns that name.

        A path never gets other content, since a process may have its file mapped. So if a damaged folder has the name,
        that folder stays, and the new one gets a number after the name.
        """
        contents = self._seal(staging)
        self.bytes_added += sum(os.path.getsize(f"{staging}/{name}") for name in contents)
        stem = digest(json.dumps(contents))
        for name in (stem, *(f"{stem}-{number}" for number in range(1, _MAX_NAMESAKES))):
            path = os.path.join(self.path, name)
            with suppress(OSError):  # the name is taken
                os.rename(staging, path)
            if not os.path.exists(staging) or {one: of_file(f"{path}/{one}") for one in contents} == contents:
                self.mark_as_used(name)
                return name
        os.rename(staging, os.path.join(self.path, stem))  # raises, with the cause
        return stem

    def keep_text(self, name: str, text: bytes) -> str:
        """The path of a file with this name and text. It is kept, and pruned, as a kernel is."""
        content = of_content([text])
        folder = digest(json.dumps({name: content}))
        if of_file(os.path.join(self.path, folder, name)) != content:
            staging = files.temporary_in(self.path)
            try:
                os.makedirs(staging)
                files.write_new(os.path.join(staging, name), text)
                folder = self.publish(staging)
            except OSError as error:
                problem = f"this text of {name} is not in the cache {files.shown(self.path)}"
                raise PinguardError(f"{problem}, and it cannot be added: {files.cause(error)}") from None
            finally:
                files.remove_tree(staging)
        self.mark_as_used(folder)
        return os.path.join(self.path, folder, name)

    def mark_as_used(self, kernel: str) -> None:
        """Sets the date of the kernel's folder. The file is not touched, since a load would take it for another."""
        with suppress(OSError):
            os.utime(os.path.join(self.path, kernel))

    def _last_use(self, entry: Entry) -> int:
        found = lstat(os.path.join(self.path, entry.kernel))
        return found.mtime if found else 0
