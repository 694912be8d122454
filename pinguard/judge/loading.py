"""Checking one library as this process gets it: its file before the loader runs it, and its copy in memory after.

For an extension module, Python's import does the loading, so a finder on `sys.meta_path` checks the file on its way.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from types import ModuleType

from pinguard.base.disk import Stat
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.findings import Finding
from pinguard.binaries import library, loader, mapped, reader
from pinguard.binaries.library import Library
from pinguard.binaries.mapped import Mappings
from pinguard.judge.checker import Batch, Checker
from pinguard.judge.needs import RESTART, not_the_file
from pinguard.judge.stamped import Verdict


def needed_here(name: str) -> Iterable[loader.Needed]:
    """What a dlopen of the file `name` would bring into this process."""
    root = library.read(name)
    return loader.needed(root, Mappings().host()) if root else ()


class Loading:
    """`before` and `after` return all findings so far. A library is judged once, so a finding keeps its wording."""

    def __init__(self, checker: Checker, batch: Batch) -> None:
        self._checker, self._batch = checker, batch
        self.warned: set[Finding] = set()
        self._judged: set[Stat] = set()  # of needed libraries
        self._checked: tuple[Library, Verdict] | None = None

    def _follow(self, name: str, verdict: Verdict, libraries: Iterable[loader.Needed]) -> None:
        if self._checker.checks_needed:
            new = [one for one in libraries if one.library and one.library.stat not in self._judged]
            self._judged.update(one.library.stat for one in new if one.library and one.library.stat)
            self._batch.add_needed(name, verdict, new)

    def _file(self, name: str) -> tuple[Library, Verdict]:
        with reader.Opened(name) as opened:
            file = library.of(opened)
            if file.problem:
                raise Unreadable(file.problem)
            verdict, _ = self._batch.add(name, file.binary, opened.view)
            self._checked = file, verdict
        return self._checked

    def before(self, name: str) -> list[Finding]:
        """Raises `Unreadable`. What is loaded already is left to `after`, which sees the same."""
        file, verdict = self._file(name)
        self._batch.add_about_to_run(name, file.binary)
        if self._checker.checks_needed and not mapped.address_if_loaded(mapped.absolute(name)):
            self._follow(name, verdict, loader.needed(file, Mappings().host()))
        return list(self._batch.findings)

    def after_failure(self) -> list[Finding]:
        """For a load that failed. There is no finding if the file is still the one that was checked."""
        if self._checked is None:
            return []
        checked, _ = self._checked
        now = library.read(checked.path)
        if now and now.stat == checked.stat:
            return []
        reason = "it was removed or replaced between the check and the load"
        fix = "wait for the build or the prune that changed it, build it again if it is gone, and load it again"
        return [Finding("unreadable", "unreadable", reason, fix, checked.path)]

    def _compare(self, name: str, copy: Library, file: Library) -> None:
        stamps = set(copy.binary.stamps)
        has_equal_stamps = bool(stamps) and stamps == set(file.binary.stamps)
        if copy.stat == file.stat or (has_equal_stamps and library.has_the_same_code(copy, file)):
            return
        judged: list[Finding] = []
        if stamps:
            _, judged = Batch(self._checker).add(name, copy.binary)
        problem = "the copy in memory is not the file that was checked"
        found = [finding._replace(reason=f"{problem}: {finding.reason}", fix=RESTART) for finding in judged]
        self._batch.keep(found or [not_the_file(name)])

    def after(self, name: str, loaded_by_caller: bool) -> list[Finding]:
        """`loaded_by_caller`: the caller has loaded `name`, by that path."""
        memory = Mappings()
        if loaded_by_caller:
            loaded = memory.loaded_from(name)
            copies = [loaded] if loaded else []
        else:
            copies = memory.copies_of(name)
        if not copies:
            return [_not_mapped(name, memory)]
        try:
            file, verdict = self._checked or self._file(name)
        except Unreadable as error:  # a library may be removed once it is loaded
            file = copies[0]
            if not file.binary.stamps:
                return self._batch.add_unreadable(name, error)
            verdict, _ = self._batch.add(name, file.binary)
        for copy in copies:
            self._compare(name, copy, file)
            self._follow(name, verdict, loader.needed(copy, memory.host()))
        return list(self._batch.findings)


def _not_mapped(name: str, memory: Mappings) -> Finding:
    if not memory.is_known:
        reason, fix = "without /proc, what this process has loaded is unknown", "load it with `load`, or use `require`"
    else:
        reason, fix = "it is not loaded in this process", "check it after the dlopen, by the path that was loaded"
    return Finding("unverified", "unverified", reason, fix, name)


def file_of_module(name: str, spec: ModuleSpec | None) -> str:
    origin = spec and spec.origin
    if not origin or not origin.endswith(tuple(EXTENSION_SUFFIXES)):
        where = f" ({origin})" if origin else ""
        raise PinguardError(f"{name}{where} is not an extension module; name the compiled module, as in 'tiles._core'")
    return origin


class _Finder:
    """To ask for the file beforehand would run the parent package, which may import the extension by itself."""

    def __init__(self, name: str, check: Callable[[str], object]) -> None:
        self._name, self._check = name, check

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        finders = sys.meta_path
        later = finders[finders.index(self) + 1 :] if name == self._name and self in finders else ()
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec:
            self._check(file_of_module(name, spec))
        return spec


def checked_import(name: str, check: Callable[[str], object]) -> ModuleType:
    """`check` gets the file's path, unless the module has been imported already."""
    finder = _Finder(name, check)
    # A new list each time: another thread may be going through the old one.
    sys.meta_path = [finder, *sys.meta_path]
    try:
        return import_module(name)
    finally:
        sys.meta_path = [one for one in sys.meta_path if one is not finder]
