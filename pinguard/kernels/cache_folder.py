"""What lies in a cache folder.

    DIGEST/                 one text that was given as `source`, or one kernel with its sidecar, and
                            pinguard-kernel.json, which lists them. The folder's date is the time of its last use
    KEY.pinguard-manifest   the entries for one command and source text, one for each set of headers and pins
    DIGEST.pinguard-list    a part of an entry, such as some dozens of headers. Entries share the parts that are equal
    added.pinguard-sizes    a running total of sizes, which spares a miss from measuring the folder

Everything lies directly in the folder and appears by rename, so whoever may write there can add to it, whatever other
accounts have left. What is damaged or missing reads as nothing.
"""

from __future__ import annotations

import json
import os
import stat
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pinguard.base import files, state
from pinguard.base.digest import digest, of_content, of_file
from pinguard.base.disk import lstat
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.folders import KERNEL_MARK, cache_folder

MANIFEST, LIST, LOCK = ".pinguard-manifest", ".pinguard-list", ".pinguard-lock"
_SIZES = "added.pinguard-sizes"
_MAX_NAMESAKES = 100


def default() -> str:
    return os.environ.get("PINGUARD_KERNEL_CACHE") or os.path.join(cache_folder(), "kernels")


class Size(NamedTuple):
    """About how large a cache is, in bytes."""

    measured: int
    measured_at: int  # in seconds since 1970
    added_since: int


class CacheFolder:
    def __init__(self, path: str) -> None:
        if os.path.expanduser(path).startswith("~"):
            raise PinguardError(f"the kernel cache {path} is in the home of an unknown user; correct the path")
        self.path = os.path.abspath(os.path.expanduser(path))
        self._sizes_file = os.path.join(self.path, _SIZES)
        self._bytes_added = 0

    def _shared_mode(self) -> int:
        """All that is written is as open to other accounts as the folder itself is, whatever the umask says."""
        return stat.S_IMODE(os.stat(self.path).st_mode)

    def _give_to_the_group(self, *paths: str) -> None:
        """As a folder with the setgid bit would. Only a member of the group can."""
        with suppress(OSError):
            for path in paths:
                os.chown(path, -1, os.stat(self.path).st_gid)

    def _write_shared(self, path: str, data: bytes) -> None:
        files.write_atomic(path, data, self._shared_mode() & 0o666)
        self._give_to_the_group(path)

    def read(self, name: str) -> Any:
        try:
            return state.decode(zlib.decompress(files.read_bytes(os.path.join(self.path, name), 1 << 30)), object)
        except (Unreadable, zlib.error):
            return None

    def write(self, name: str, value: object) -> None:
        data = zlib.compress(state.encode(value))
        path = os.path.join(self.path, name)
        replaced = lstat(path)
        self._write_shared(path, data)
        self._bytes_added += len(data) - (replaced.size if replaced else 0)

    def add_list(self, rows: Sequence[object]) -> str:
        """Returns its name, which is the same for every entry that has these rows."""
        name = digest(ascii(rows)) + LIST
        if self.read(name) is None:
            self.write(name, rows)
        return name

    def new_staging(self) -> str:
        """The path of a folder that is still to be made."""
        return files.temporary_in(self.path)

    def _seal(self, staging: str) -> dict[str, str | None]:
        """Returns the digest of each file. The mark names them, and proves later that the folder is ours."""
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
        """Gives the folder a name after its content, and returns that. A path never gets other content."""
        contents = self._seal(staging)
        size, stem = sum(os.path.getsize(f"{staging}/{name}") for name in contents), digest(json.dumps(contents))
        for name in (stem, *(f"{stem}-{number}" for number in range(1, _MAX_NAMESAKES))):
            path = os.path.join(self.path, name)
            try:
                os.rename(staging, path)
            except OSError:
                if not os.path.lexists(path):
                    continue  # a prune has just removed it
                if any(of_file(f"{path}/{one}") != content for one, content in contents.items()):
                    continue  # it is damaged, and someone may have it mapped all the same
            else:
                self._bytes_added += size
            self.mark_as_used(name)
            return name
        os.rename(staging, os.path.join(self.path, stem))  # raises, with the cause
        return stem

    def keep_text(self, name: str, text: bytes) -> str:
        """The path of a file with this name and text. It is kept, and pruned, as a kernel is."""
        content = of_content([text])
        folder = digest(json.dumps({name: content}))
        if of_file(os.path.join(self.path, folder, name)) != content:
            staging = self.new_staging()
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
        """By the date of its folder. That of the file stays, since a loader takes a touched file for another."""
        with suppress(OSError):
            os.utime(os.path.join(self.path, kernel))

    def last_use(self, kernel: str) -> int:
        found = lstat(os.path.join(self.path, kernel))
        return found.mtime if found else 0

    def count_what_was_added(self) -> Size | None:
        """Looks at none of the cache's other files. None if the size is unknown.

        Each miss appends a line. Saved state would be replaced whole, and so lose what others add at the same time.
        """
        try:
            with open(self._sizes_file, "rb") as stream:
                measured, measured_at, *added = map(int, stream.read().split())
            with open(self._sizes_file, "ab") as stream:
                stream.write(b"%d\n" % self._bytes_added)
        except (OSError, ValueError):
            return None
        return Size(measured, measured_at, sum(added) + self._bytes_added)

    def start_counting_from(self, total: int) -> None:
        with suppress(OSError):
            self._write_shared(self._sizes_file, b"%d %d\n" % (total, time.time()))
