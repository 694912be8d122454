"""What earlier builds left in setuptools' folders, which setuptools itself trusts by its dates."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.checking.checker import Batch, Checker
from pinguard.checking.scope import Scope
from pinguard.records.check import FRESH, RESTAMP, check
from pinguard.records.store import Store
from pinguard.sources.changes import Comparer
from pinguard.stamps import reader
from pinguard.steps import plan
from pinguard.system import files
from pinguard.system.disk import Disk
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import Unreadable
from pinguard.values.targets import RUNTIME


def _is_ours(path: str) -> bool:
    return reader.has_stamps(path) and any(stamp.artifact == RUNTIME for stamp in reader.read_file(path).stamps)


class Leftovers:
    def __init__(self, scope: Scope, folder: str, store: Store) -> None:
        """`folder` has the objects. Raises `Rejected` where a build would."""
        pins, self._scope, self._store, self._disk = scope.pins, scope, store, Disk()
        self._plan = plan.for_targets(scope, scope.targets(RUNTIME), Toolchain(scope.roots))
        scope.enforce(one for one in scope.report(self._plan.findings).findings if not one.waived)
        tree = Comparer(pins.folder, pins.sources) if pins.sources else None
        self._checker = Checker(scope, self._plan.used, building=True, tree=tree)
        top = os.path.abspath(folder)
        self._objects = [f"{top}/{name}" for name in Disk().files_below(top) if name.endswith(".o")]

    def _passes(self, path: str) -> bool:
        """A rule or a waiver may have changed, which no record shows."""
        batch = Batch(self._checker, deep=True)
        try:
            batch.add_file(path)
        except Unreadable:
            return False
        return self._scope.report(batch.findings).ok

    def _action(self, path: str) -> str:
        return check(self._store.load(path), self._plan.now, self._disk).action

    def _inputs_of(self, extension: str) -> set[str]:
        record = self._store.load(extension)
        return {file.path for file in record.inputs} if record else set()

    def drop(self, extensions: Iterable[str]) -> None:
        """Sees to it that setuptools asks for every step that is not fresh."""
        actions = {path: self._action(path) for path in filter(_is_ours, self._objects)}
        stale = {path for path, action in actions.items() if action != FRESH or not self._passes(path)}
        due = set(stale)
        for extension in filter(_is_ours, extensions):
            inputs = self._inputs_of(extension)
            if self._action(extension) != FRESH or inputs & stale or not self._passes(extension):
                files.remove_with_sidecar(extension)
                due |= inputs & actions.keys()  # setuptools compiles all of an extension or nothing
        for path in due:
            if path in stale and actions[path] != RESTAMP:
                files.remove_with_sidecar(path)
            else:
                files.backdate(path)  # the shim then knows why it is asked, and keeps the code
