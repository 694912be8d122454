"""The headers that a compile can have read under conditions other than those of the pass that wrote its list.

A compile for the host and a device at once may list the host's headers alone. So each #include line is followed here,
whatever #if it stands under.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from pinguard.records.disk import Disk
from pinguard.records.record import Search


def _included_by(path: str, search: Search, disk: Disk) -> Iterator[str]:
    for header in disk.directives(path).included:
        own = (os.path.dirname(path), *search.quote_folders) if header.is_quoted else ()
        places = (os.path.join(folder, header.name) for folder in (*own, *search.folders))
        if found := next(filter(disk.is_file, places), None):
            folder, name = os.path.split(found)
            yield os.path.normpath(os.path.join(os.path.realpath(folder) if "/.." in folder else folder, name))


def reachable(listed: Sequence[str], search: Search, closed: tuple[str, ...]) -> list[str]:
    """`listed`, and then what they can include. The includes of a file in a `closed` folder are not followed."""
    disk, found = Disk(), list(listed)
    known = set(map(os.path.realpath, listed))
    for path in found:  # which grows meanwhile
        if path.startswith(closed):
            continue
        for header in _included_by(path, search, disk):
            if (real := os.path.realpath(header)) not in known:
                known.add(real)
                found.append(header)
    return found
