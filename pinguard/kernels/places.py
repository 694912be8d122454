"""Spelling paths so that they mean the same in another checkout and on another machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from pinguard.records.disk import Disk
from pinguard.steps.evidence.audit import Context
from pinguard.steps.plan import stamped_pins
from pinguard.system import files
from pinguard.system.folders import SYSTEM_FOLDERS


class Places:
    """The folders that paths count relative to. Each has a label, such as <project> or <pto-isa>."""

    def __init__(self, context: Context, cache: str) -> None:
        pins = context.scope.pins
        spelled = dict(zip(("<project>", "<repository>"), (pins.folder, *context.project.folders[1:])))
        spelled["<cache>"] = cache
        self.project = os.path.realpath(context.project.folders[-1])
        self._own = {path for folder in spelled.values() for path in (folder, os.path.realpath(folder))}
        for name, pin in stamped_pins(context.scope, context.targets).items():
            seen = context.toolchain.observe(pin)
            spelled[f"<{name}>"] = seen.root or seen.location
            if seen.root and os.path.realpath(seen.location) == seen.root:
                spelled[f"<{name}>"] = seen.location
        spelled = {label: folder for label, folder in spelled.items() if os.path.isabs(folder) and folder != "/"}
        self.folders = {label: os.path.realpath(folder) for label, folder in spelled.items()}
        self._labels = {path: label for label in spelled for path in (spelled[label], self.folders[label])}
        longest_first = sorted(self._labels, key=len, reverse=True)
        self._any = re.compile(f"(?:{'|'.join(map(re.escape, longest_first))})(?![^/:=,\\s])")

    def portable(self, path: str) -> str:
        spelled = path
        if path.startswith("/") and not (self._any.match(path) or path.startswith(SYSTEM_FOLDERS)):
            spelled = files.with_real_folder(path)  # a link may lead into one of the folders
        found = self._any.match(spelled)
        return self._labels[found[0]] + spelled[found.end() :] if found else path

    def portable_text(self, text: str) -> str:
        """For text that has paths in it."""
        return self._any.sub(lambda found: self._labels[found[0]], text)

    def local(self, path: str) -> str:
        if not path.startswith("<"):
            return path
        label, slash, rest = path.partition("/")
        return self.folders.get(label, label) + slash + rest

    def held_by(self, content: bytes, cwd: str) -> list[str]:
        """The folders of this checkout that an output has in it, as debug information does. A pin's do not count."""
        held, own = [], {*self._own, cwd}
        for folder in sorted({*self._labels, cwd} - {"/"}, key=len, reverse=True):
            without = content.replace(os.fsencode(folder), b"")
            if len(without) < len(content) and folder in own:
                held.append(folder)
            content = without
        return held

    def left_by(self, read: Sequence[str]) -> list[str]:
        """The folders that a compile which read these files may have left through a ".." in an #include.

        What lies beyond one depends on where it is, so such a kernel serves no other checkout.
        """
        disk, labelled = Disk(), {path: self.portable(path) for path in read}
        beyond = {os.path.basename(path) for path in read if labelled[path] == path}
        inside = (path for path in read if labelled[path].startswith(("<project>", "<repository>")))
        names = (header.name for path in inside for header in disk.directives(path).included if ".." in header.name)
        return [self.folders["<project>"]] if any(os.path.basename(name) in beyond for name in names) else []

    def has_all(self, folders: Iterable[str], cwd: str) -> bool:
        return {*self._own, cwd}.issuperset(folders)
