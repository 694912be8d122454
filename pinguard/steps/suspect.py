"""Keeping a compiler cache from replaying a compile that never passed its checks."""

import os

from pinguard.system import files
from pinguard.system.digest import digest


class Suspect:
    """A mark that stays if a compile is killed or rejected.

    ccache has by then stored the result, perhaps made from moving headers, under the key of the state
    that was observed. The next compile with the same `key` therefore makes it compile afresh.
    """

    def __init__(self, folder: str, key: str) -> None:
        self._path = os.path.join(folder, digest(key) + ".suspect")
        self._inherited = os.path.exists(self._path)

    def mark(self) -> dict[str, str]:
        """Returns the variables for the compile."""
        os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666))
        return {"CCACHE_RECACHE": "1", "SCCACHE_RECACHE": "1"} if self._inherited else {}

    def clear(self, compiled: bool) -> None:
        if compiled or not self._inherited:
            files.remove(self._path)
