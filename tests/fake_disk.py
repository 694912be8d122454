"""Files that exist only in memory, for tables of the decisions that take a `Disk`."""

import errno
import os
from stat import S_IFDIR, S_IFMT, S_IFREG

from pinguard.base.disk import Disk, Stat
from pinguard.base.errors import Missing, Unreadable

SECOND = 1_000_000_000


class FakeDisk(Disk):
    """Has files and folders, by absolute paths, and no links.

    Its clock starts long ago and moves on with each change, so every file is settled and no two changes share a time.
    Like any `Disk` it is one look, which goes on seeing what it saw first: after a change, take a new `look()`.
    """

    def __init__(self, texts=(), memory=None):
        super().__init__(memory)
        self._nodes = {"/": (Stat(S_IFDIR | 0o755, 1, 1, 0, SECOND + 1, SECOND + 1), b"")}
        for path, text in dict(texts).items():
            self.write(path, text)

    def look(self, memory=None):
        """A new look at the same files."""
        other = FakeDisk(memory=memory)
        other._nodes = self._nodes
        return other

    @property
    def now(self):
        """The time of the last change."""
        return max(stat.ctime for stat, _ in self._nodes.values())

    def write(self, path, text="", mtime=None):
        """Dates the file now, unless `mtime` says otherwise. Makes the folders above it."""
        self._put(path, S_IFREG | 0o644, text.encode() if isinstance(text, str) else text, mtime)

    def make_folder(self, path):
        if path not in self._nodes:
            self._put(path, S_IFDIR | 0o755, b"")

    def touch(self, path, mtime=None):
        stat, content = self._nodes[path]
        self._put(path, stat.mode, content, mtime)

    def remove(self, path):
        """A file, or a folder with all that is in it."""
        self.touch(os.path.dirname(path))
        for inner in [name for name in self._nodes if name.startswith(path + "/")]:
            del self._nodes[inner]
        del self._nodes[path]

    def _put(self, path, mode, content, mtime=None):
        assert os.path.isabs(path), path
        known = self._nodes.get(path)
        if not known:
            self.make_folder(os.path.dirname(path))
            self.touch(os.path.dirname(path))
        now = self.now + SECOND
        inode = known[0].inode if known else now
        self._nodes[path] = Stat(mode, 1, inode, len(content), now if mtime is None else mtime, now), content

    def _node(self, path, kind):
        stat, content = self._nodes.get(os.path.normpath(path), (None, b""))
        if stat is None or S_IFMT(stat.mode) != kind:
            code = errno.ENOENT if stat is None else errno.EISDIR if kind == S_IFREG else errno.ENOTDIR
            raise OSError(code, os.strerror(code), path)
        return content

    def _lstat(self, path):
        return self._nodes.get(os.path.normpath(path), (None,))[0]

    def _list(self, folder):
        self._node(folder, S_IFDIR)
        folder = os.path.normpath(folder)
        inside = (path for path in self._nodes if path != "/" and os.path.dirname(path) == folder)
        return {os.path.basename(path): S_IFMT(self._nodes[path][0].mode) for path in inside}

    def _chunks(self, path):
        try:
            yield self._node(path, S_IFREG)
        except OSError as error:
            raise (Missing if error.errno == errno.ENOENT else Unreadable)(error.strerror.lower()) from None
