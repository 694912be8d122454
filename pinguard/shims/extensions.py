"""setuptools' build_ext, or a subclass of it, with shims for compilers."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from pinguard import kinds
from pinguard.checking.checker import Batch, Checker
from pinguard.checking.scope import Scope
from pinguard.checking.sources import SourceTree
from pinguard.command.line import CommandLine
from pinguard.shims import shim
from pinguard.stamps import reader
from pinguard.steps import plan
from pinguard.system import files
from pinguard.system.folders import SIDECAR
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import PinguardError, Unreadable
from pinguard.values.targets import RUNTIME


def _shimmed(scope: Scope, command: list[str]) -> list[str]:
    """A launcher such as ccache goes behind the shim, where a move back to an earlier toolchain still hits."""
    length = min(len(CommandLine([*command, "-c"], os.getcwd(), kinds.ROLES).launchers) + 1, len(command))
    return [shim.write(scope, RUNTIME, command[:length]), *command[length:]]


@contextmanager
def _shims(scope: Scope, compiler: Any) -> Iterator[None]:
    """setuptools runs the commands of `compiler`. Under Ninja, torch runs $CXX."""
    names = [name for name in compiler.executables if name.startswith(("compiler", "linker"))]
    commands, before = {name: getattr(compiler, name) for name in names}, os.environ.get("CXX")
    try:
        for name, command in commands.items():
            setattr(compiler, name, command and _shimmed(scope, command))
        os.environ["CXX"] = shlex.join(_shimmed(scope, shlex.split(before or "c++")))
        yield
    finally:
        vars(compiler).update(commands)
        os.environ.pop("CXX", None)
        os.environ.update({} if before is None else {"CXX": before})


def _drop_outdated(scope: Scope, paths: list[str]) -> list[str]:
    """Removes those that we stamped and would not stamp so now, whatever their dates. Returns those with no stamp."""
    pins, planned = scope.pins, plan.for_targets(scope, scope.targets(RUNTIME), Toolchain(scope.roots))
    if not scope.report(planned.findings).ok:
        return []
    checker = Checker(
        scope, planned.used, building=True, tree=SourceTree(pins.folder, pins.sources) if pins.sources else None
    )
    bare = []
    for path in filter(os.path.isfile, paths):
        try:
            with reader.Opened(path) as opened:
                found = opened.read()
                findings = Batch(checker, deep=True).add(path, found, opened.source)[1]
        except Unreadable:
            bare.append(path)
            continue
        is_same = any(stamp.unrecorded()._replace(flags=None, waived=()) == planned.stamp for stamp in found.stamps)
        if not found.stamps:
            bare.append(path)
        elif any(stamp.artifact == RUNTIME for stamp in found.stamps) and not (is_same and scope.report(findings).ok):
            files.remove(path)
            files.remove(path + SIDECAR)
    return bare


def guarded(scope: Scope, base: Any) -> type:
    class build_ext(base):  # type: ignore[misc]  # the class's name is the command's
        def run(self) -> None:
            if self.inplace:  # that copy is replaced only by one that is a whole second newer
                with suppress(PinguardError):  # building will say it
                    _drop_outdated(scope, [self.get_ext_fullpath(one.name) for one in self.extensions or ()])
            super().run()

        def build_extensions(self) -> None:
            objects = [
                os.path.join(folder, name)
                for folder, _, names in os.walk(self.build_temp)
                for name in names
                if name.endswith(".o")
            ]
            try:
                with _shims(scope, self.compiler):
                    _drop_outdated(scope, objects)
                    if _drop_outdated(scope, [self.get_ext_fullpath(one.name) for one in self.extensions]):
                        self.force = self.compiler.force = True
                    super().build_extensions()
            except PinguardError as error:  # setuptools prints its own errors without a traceback
                raise import_module("setuptools.errors").CompileError(str(error)) from None

    return build_ext
