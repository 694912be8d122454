"""Where records are kept, one file for each output. A damaged file, or another release's, reads as no record."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from pinguard.base import files, state
from pinguard.base.digest import digest
from pinguard.base.disk import Memory
from pinguard.freshness.record import FAILED, RUNNING, Record

# Both limits count remembered answers about headers. A header has two: its digest and its directives. Every compile
# loads all that are saved, so a compile saves its own only if enough are new, and a full file is started again.
_WORTH_SHARING, _MAX_SHARED = 100, 4000


class Store:
    """Keeps each record beside its output, for `reuse`."""

    def path(self, output: str) -> str:
        return files.hidden_beside(output, ".pinguard-reuse")

    def load(self, output: str) -> Record | None:
        return self.read(self.path(output))

    def read(self, path: str) -> Record | None:
        """The record in this file. None if it was copied along with its output, since it describes the original."""
        record = state.load(path, Record)
        return record if record and self.path(record.output.path) == path else None

    def save(self, record: Record) -> None:
        with suppress(OSError):  # then the command runs again next time
            state.save(self.path(record.output.path), record)

    def begin(self, output: str, target_set: str) -> None:
        """Called when the step starts. This store notes nothing, since `check` compares the output with its record."""

    def undo(self, output: str, earlier: Record | None) -> None:
        """Called when the step ends with no new record, and has left the output as it was or removed it."""

    def recall_headers(self) -> Memory:
        """What earlier compiles have learned about the headers that they read. Only a `FolderStore` keeps that."""
        return {}

    def keep_headers(self, memory: Memory, headers: Collection[str]) -> None:
        """Saves what a compile has learned about these headers, for later ones. `memory` is from `recall_headers`."""


class FolderStore(Store):
    """Keeps the records of one build in a folder of their own, with a list of the outputs that have one.

    A build tool trusts an output by its date. So here a step also notes that it is running, and the list shows when a
    record has been lost. The list begins with the id of the store and the build folder that it was written for.
    """

    def __init__(self, folder: str, build_dir: str) -> None:
        """`build_dir` is a real path."""
        self.folder, self._build_dir = folder, build_dir
        self.list_file = os.path.join(folder, "list")
        self._headers_file = os.path.join(folder, ".headers")
        self._recalled: Memory = {}

    def path(self, output: str) -> str:
        """The file of the output's record.

        Its name also depends on the build folder, so that a copy of that folder does not act on the original's files.
        """
        return os.path.join(self.folder, digest(f"{self._build_dir}\0{files.with_real_folder(output)}"))

    def record_files(self) -> list[str]:
        paths = (os.path.join(self.folder, name) for name in files.list_folder(self.folder) if name[0] != ".")
        return [path for path in paths if path != self.list_file]

    def records(self) -> list[Record]:
        return list(filter(None, map(self.read, self.record_files())))

    def save(self, record: Record) -> None:
        state.save(self.path(record.output.path), record)

    def begin(self, output: str, target_set: str) -> None:
        os.makedirs(self.folder, exist_ok=True)
        if not os.path.exists(self.path(output)):
            with open(self.list_file, "ab") as stream:
                stream.write(os.fsencode(output) + b"\0")
        self.save(Record.unfinished(output, RUNNING, target_set))

    def undo(self, output: str, earlier: Record | None) -> None:
        self.save(earlier or Record.unfinished(output, FAILED))

    def recall_headers(self) -> Memory:
        self._recalled = state.load(self._headers_file, dict) or {}
        return dict(self._recalled)

    def keep_headers(self, memory: Memory, headers: Collection[str]) -> None:
        own = {(question, path): known for (question, path), known in memory.items() if path in headers}
        if sum(self._recalled.get(key) is not known for key, known in own.items()) >= _WORTH_SHARING:
            others = self._recalled if len(self._recalled) < _MAX_SHARED else {}
            with suppress(OSError):
                state.save(self._headers_file, {**others, **own})

    def _list(self) -> list[str]:
        return list(dict.fromkeys(files.read_listing(self.list_file, missing_ok=True).split("\0")[:-1]))

    def _write_list(self, entries: Iterable[str]) -> None:
        os.makedirs(self.folder, exist_ok=True)
        files.write_atomic(self.list_file, b"".join(os.fsencode(entry) + b"\0" for entry in entries))

    def _heading(self) -> tuple[str, str]:
        """The list's id and its build folder. Both are empty if the list is lost."""
        found = re.match(r"id (\w+) ([^\0]*)\0", files.read_listing(self.list_file, missing_ok=True))
        return (found[1], found[2]) if found else ("", "")

    def id(self) -> str:
        """The store's id. Empty if the list is lost, or came with a copy of another build folder."""
        store_id, build_dir = self._heading()
        return store_id if build_dir == self._build_dir else ""

    def outputs(self) -> list[str]:
        return [entry for entry in self._list() if entry.startswith("/")]

    def renew(self) -> None:
        """Begins a new list with a new id, and removes the records that cannot be read.

        In a copied build folder, each record is moved to the copy of its output. It still proves that a step wrote that
        file. But it loses its command, which was run in the original folder.
        """
        _, original = self._heading()
        for path in self.record_files():
            if self.read(path) is None:
                copied = state.load(path, Record)
                files.remove(path)
                if copied and original and files.is_under(copied.output.path, original):
                    output = copied.output._replace(path=self._build_dir + copied.output.path.removeprefix(original))
                    self.save(copied._replace(output=output, command="", side_files=(), scratch_files=()))
        self._write_list([f"id {os.urandom(8).hex()} {self._build_dir}", *(one.output.path for one in self.records())])

    def forget(self, outputs: Collection[str]) -> None:
        if gone := set(map(self.path, outputs)):
            self._write_list(entry for entry in self._list() if self.path(entry) not in gone)
            for path in gone:
                files.remove(path)
