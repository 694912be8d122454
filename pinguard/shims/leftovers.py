"""What earlier builds left in setuptools' folders, which setuptools itself trusts by its dates."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.checking.checker import Batch, Checker
from pinguard.checking.scope import Scope
from pinguard.checking.sources import SourceTree
from pinguard.stamps import reader
from pinguard.steps import plan
from pinguard.system import files
from pinguard.system.folders import SIDECAR
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import Unreadable
from pinguard.values.targets import RUNTIME


class Leftovers:
    def __init__(self, scope: Scope, folder: str) -> None:
        """`folder` has the objects. Raises `Rejected` where a build would."""
        pins, self._scope, self._folder = scope.pins, scope, folder
        self._plan = plan.for_targets(scope, scope.targets(RUNTIME), Toolchain(scope.roots))
        scope.enforce(one for one in scope.report(self._plan.findings).findings if not one.waived)
        tree = SourceTree(pins.folder, pins.sources) if pins.sources else None
        self._checker = Checker(scope, self._plan.used, building=True, tree=tree)
        # No stamp shows all of a plan: not which `sources` it was made under.
        self._last_plan = os.path.join(folder, "pinguard-plan")
        self._has_plan = files.read_listing(self._last_plan, missing_ok=True) == self._plan.digest

    def objects(self) -> list[str]:
        paths = (os.path.join(top, name) for top, _, names in os.walk(self._folder) for name in names)
        return [path for path in paths if path.endswith(".o")]

    def drop(self, paths: Iterable[str]) -> list[str]:
        """Removes those that we stamped and would not stamp so now. Returns those that have no stamp."""
        bare = []
        for path in filter(os.path.isfile, paths):
            try:
                with reader.Opened(path) as opened:
                    found = opened.read()
                    findings = Batch(self._checker, deep=True).add(path, found, opened.source)[1]
            except Unreadable:
                bare.append(path)
                continue
            stamps = [stamp.unrecorded()._replace(flags=None, waived=()) for stamp in found.stamps]
            is_current = self._has_plan and self._plan.stamp in stamps and self._scope.report(findings).ok
            if not stamps:
                bare.append(path)
            elif not is_current and any(stamp.artifact == RUNTIME for stamp in stamps):
                files.remove(path)
                files.remove(path + SIDECAR)
        return bare

    def note_plan(self) -> None:
        """Once nothing of another plan is left."""
        files.write_if_changed(self._last_plan, self._plan.digest.encode())
