"""What earlier builds left in setuptools' folders, which setuptools itself trusts by its dates."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.checking.checker import Batch, Checker
from pinguard.checking.scope import Scope
from pinguard.records.check import FOREIGN, FRESH
from pinguard.records.outputs import Outputs
from pinguard.records.record import DONE
from pinguard.records.store import Store
from pinguard.sources.changes import Comparer
from pinguard.stamps import reader
from pinguard.steps import plan
from pinguard.system.disk import Disk
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import Unreadable
from pinguard.values.targets import RUNTIME


class Leftovers:
    def __init__(self, scope: Scope, folder: str, store: Store) -> None:
        """`folder` has the objects. Raises `Rejected` where a build would."""
        pins, self._scope, self._store, self._outputs = scope.pins, scope, store, Outputs(Disk())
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

    def _renew(self, path: str, has_a_stale_input: bool = False) -> bool:
        """Has setuptools ask for the file's step, unless the file is current. Returns whether it will."""
        record = self._store.load(path)
        if record is None or record.state != DONE:
            self._outputs.ask_for(path)
            return True
        action = self._outputs.review(record, self._plan.now).action
        if action == FOREIGN or (action == FRESH and (has_a_stale_input or not self._passes(path))):
            self._outputs.drop(record)
            return True
        return action != FRESH

    def _inputs_of(self, extension: str) -> set[str]:
        record = self._store.load(extension)
        return {file.path for file in record.inputs} if record else set()

    def renew(self, extensions: Iterable[str]) -> bool:
        """Sees to it that setuptools asks for every step that is not fresh. Returns whether it will ask for a link."""
        objects = set(filter(reader.has_stamps, self._objects))
        stale = set(filter(self._renew, objects))
        will_link = False
        for extension in extensions:
            inputs = self._inputs_of(extension) & objects
            if self._renew(extension, has_a_stale_input=bool(inputs & stale)):
                will_link = True
                for path in inputs:  # setuptools compiles all of an extension or nothing
                    self._outputs.ask_for(path)  # the shim then knows why it is asked, and keeps the code
        return will_link
