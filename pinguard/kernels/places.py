"""Spelling paths so that they mean the same in another checkout and on another machine.

A path keeps its links, since one may be retargeted, and only its beginning is replaced by a label. A link that leads
into a labelled folder gets that label only if the command itself names a path through it. Each call follows those links
anew, so a retargeted one gives another key.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pinguard.base.disk import Disk
from pinguard.base.folders import SYSTEM_FOLDERS
from pinguard.base.resolver import Resolver
from pinguard.binaries import reader
from pinguard.binaries.view import View, of_bytes
from pinguard.freshness.directives import directives_of
from pinguard.freshness.record import Search
from pinguard.steps.audit import Context
from pinguard.steps.plan import stamped_pins

PROJECT, _REPOSITORY, _CACHE = "<project>", "<repository>", "<cache>"


def _any_of(folders: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(folders, key=len, reverse=True)
    return re.compile(f"(?:{'|'.join(map(re.escape, longest_first))})(?![^/:=,\\s])")


def _links_to_folders_in(path: str) -> Iterator[str]:
    """The beginnings of `path` that are links to folders, the outermost first."""
    parts = path.split("/")
    beginnings = ("/".join(parts[:count]) for count in range(2, len(parts) + 1))
    return (one for one in beginnings if os.path.islink(one) and os.path.isdir(one))


def _stands_alone(folder: str, folders: Iterable[str], view: View) -> bool:
    """Whether the path `folder` occurs in `view`, other than as a part of a longer one of `folders`."""
    name = os.fsencode(folder)
    longer = [other for other in map(os.fsencode, folders) if name in other and other != name]
    return any(not any(view.has_at(at - one.index(name), of_bytes(one)) for one in longer) for at in view.find(name))


class Places:
    """The folders whose paths are replaced by a label, such as <project> or <pto-isa>."""

    def __init__(self, own: Mapping[str, str], pins: Mapping[str, str], named: Iterable[str]) -> None:
        """`own` and `pins` have the folder of each label. `named` are the paths in the command."""
        self.project = os.path.realpath(own.get(_REPOSITORY, own[PROJECT]))
        self._own = {path for folder in own.values() for path in (folder, os.path.realpath(folder))}
        spelled = {label: one for label, one in {**own, **pins}.items() if os.path.isabs(one) and one != "/"}
        self.folders = {label: os.path.realpath(folder) for label, folder in spelled.items()}
        self._labels = {path: label for label in spelled for path in (spelled[label], self.folders[label])}
        self._any = _any_of(self._labels)
        ways_in = dict(filter(None, map(self._way_in, named)))
        self._labels.update(ways_in)
        self._any = _any_of(self._labels)
        self.links = [*ways_in, *(one for one in own.values() if os.path.realpath(one) != one)]

    @classmethod
    def of(cls, context: Context, cache: str, named: Iterable[str]) -> Places:
        own = dict(zip((PROJECT, _REPOSITORY), (context.scope.pins.folder, *context.project.folders[1:])))
        pins = {}
        for name, pin in stamped_pins(context.scope, context.targets).items():
            seen = context.toolchain.observe(pin)
            leads_to_its_root = not seen.root or os.path.realpath(seen.location) == seen.root
            pins[f"<{name}>"] = seen.location if leads_to_its_root else seen.root
        return cls({**own, _CACHE: cache}, pins, named)

    def _top(self, path: str) -> str:
        """The labelled folder that `path` begins with. Empty if there is none."""
        found = self._any.match(path)
        return found[0] if found else ""

    def _way_in(self, path: str) -> tuple[str, str] | None:
        """The link by which the path enters a labelled folder, and where that leads."""
        if self._top(path) or path.startswith(SYSTEM_FOLDERS):
            return None
        targets = ((link, os.path.realpath(link)) for link in _links_to_folders_in(path))
        return next(((link, self.portable(real)) for link, real in targets if self._top(real)), None)

    def portable(self, path: str) -> str:
        top = self._top(path)
        return self._labels[top] + path.removeprefix(top) if top else path

    def portable_text(self, text: str) -> str:
        """Replaces each labelled folder in `text` with its label."""
        return self._any.sub(lambda found: self._labels[found[0]], text)

    def local(self, path: str) -> str:
        if not path.startswith("<"):
            return path
        label, slash, rest = path.partition("/")
        return self.folders.get(label, label) + slash + rest

    def held_by(self, output: str, cwd: str) -> list[str]:
        """The folders of this checkout whose paths occur in the output, as in debug information. Pins do not count."""
        folders = sorted({*self._labels, cwd} - {"/"}, key=len, reverse=True)
        with reader.Opened(output) as opened:
            return [one for one in folders if one in {*self._own, cwd} and _stands_alone(one, folders, opened.view)]

    def spelled_out_in(self, words: Sequence[str]) -> list[str]:
        """The labelled folders whose full paths remain in a key's words, as in -DHEADER=/project/k.h."""
        paths = re.findall(r"""(?<![\w>./-])/[^\s"'>]+""", " ".join(words))
        return sorted(filter(None, set(map(self._top, paths))))

    def crossed_by(self, read: Sequence[str], search: Search) -> list[str]:
        """The labelled folders that an #include in the files `read` may have left, or entered from outside.

        What such an #include finds depends on where the folder is, so the kernel serves no other checkout.
        """
        disk, inside = Disk(), {path for path in read if self._top(path)}
        beyond = {os.path.basename(path) for path in read if path not in inside}
        outer_folders = tuple(one for one in (*search.quote_folders, *search.folders) if not self._top(one))
        resolver, crossed = Resolver(), set()
        for path in read:
            is_own = self.portable(path).startswith((PROJECT, _REPOSITORY))
            if not is_own and (path in inside or path.startswith(SYSTEM_FOLDERS)):
                continue
            names = [header.name for header in directives_of(path, disk).included]
            if is_own and any(".." in name and os.path.basename(name) in beyond for name in names):
                crossed.add(self.folders[PROJECT])
            starts = outer_folders if is_own else (os.path.dirname(path), *outer_folders)
            from_outside = map(os.path.normpath, resolver.paths(names, starts))
            crossed.update(map(self._top, inside.intersection(from_outside)))
        return sorted(crossed)

    def has_all(self, folders: Iterable[str], cwd: str) -> bool:
        return {*self._labels, cwd}.issuperset(folders)
