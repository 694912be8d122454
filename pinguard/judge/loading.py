"""Checking one library as this process gets it: its file, any copy of it in memory, and the libraries that it needs.

A load makes this check twice: before the loader runs any code, and afterwards, when memory shows what it really took.
For an extension module, Python's import does the loading, so a finder on `sys.meta_path` checks the file on its way.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from types import ModuleType

from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.findings import Finding
from pinguard.binaries import library, loader, mapped
from pinguard.binaries.library import Library
from pinguard.judge.checker import Batch, Checker
from pinguard.judge.needs import RESTART, not_the_file


def add(batch: Batch, file: Library, by_this_path: bool, is_loaded: bool = False) -> None:
    """Adds to `batch` the findings about a library's file, its copies in memory and the libraries that it needs.

    `by_this_path` says that the caller itself loads the file, so a copy that goes by another name does not count. Once
    a library has passed, its copies and needed libraries are not checked again until a file that the result rested on
    changes, or the process loads or unloads something.
    """
    name, checker = file.path, batch.checker
    verdict, _ = batch.add(name, file.binary)
    key = name, file.stat, verdict.targets, batch.deep, by_this_path, is_loaded, mapped.loads_and_unloads()
    if checker.passed.recall(key):
        return
    disk = Disk()
    library.read(name, disk)  # so that `disk` watches the file and its sidecar
    memory = mapped.Mappings(disk)
    copies = memory.loaded_from(name, is_loaded) if by_this_path else memory.copies_of(name)
    if is_loaded and not copies:
        batch.keep([_not_mapped(name, memory)])
        return
    findings = [finding for copy in copies for finding in _compared(copy, file, checker)]
    for copy in (copies or [file]) if batch.is_whole else ():
        needed = loader.needed(file._replace(path=copy.path), memory.host(), disk)
        findings += checker.needs.findings(name, verdict, needed, disk, memory.replaced())
    if not batch.keep(findings):
        checker.passed.keep(key, True, disk.watch())


def add_loaded(batch: Batch, name: str, by_this_path: bool) -> None:
    """`add`, for a library that is loaded.

    Its file may have been removed since. The copy in memory is then judged in its place, if that copy has stamps.
    """
    try:
        add(batch, library.at(name), by_this_path, is_loaded=True)
    except Unreadable as error:
        memory = mapped.Mappings(Disk())
        copies = memory.loaded_from(name, True) if by_this_path else memory.copies_of(name)
        if not copies:
            batch.keep([_not_mapped(name, memory)])
        elif copies[0].binary.stamps:
            add(batch, copies[0]._replace(path=name), by_this_path, is_loaded=True)
        else:
            batch.add_unreadable(name, error)


def _compared(copy: Library, file: Library, checker: Checker) -> list[Finding]:
    stamps = set(copy.binary.stamps)
    has_equal_stamps = bool(stamps) and stamps == set(file.binary.stamps)
    if copy.stat == file.stat or (has_equal_stamps and library.has_the_same_code(copy, file)):
        return []
    judged = Batch(checker, deep=False).add(file.path, copy.binary)[1] if stamps else []
    problem = "the copy in memory is not the file that was checked"
    found = [one._replace(reason=f"{problem}: {one.reason}", fix=RESTART) for one in judged if one.file]
    return found or [not_the_file(file.path)]


def since_replaced(checked: Library) -> list[Finding]:
    """After a failed load, a finding if the file is no longer the one that was checked."""
    now = library.read(checked.path)
    reason = "it was removed or replaced between the check and the load"
    fix = "wait for the build or the prune that changed it, build it again if it is gone, and load it again"
    return [] if now and now.stat == checked.stat else [Finding("unreadable", "unreadable", reason, fix, checked.path)]


def _not_mapped(name: str, memory: mapped.Mappings) -> Finding:
    if not memory.is_known:
        reason, fix = "without /proc, what this process has loaded is unknown", "load it with `load`, or use `require`"
    else:
        reason, fix = "it is not loaded in this process", "check it after the dlopen, by the path that was loaded"
    return Finding("unverified", "unverified", reason, fix, name)


def _file_of_module(name: str, spec: ModuleSpec | None) -> str:
    origin = spec and spec.origin
    if not origin or not origin.endswith(tuple(EXTENSION_SUFFIXES)):
        where = f" ({origin})" if origin else ""
        raise PinguardError(f"{name}{where} is not an extension module; name the compiled module, as in 'tiles._core'")
    return origin


class _Finder:
    """An import finder that passes the file of one module to `check`, before Python loads it.

    Looking the file up before the import would run the parent package, which may import the extension by itself.
    """

    def __init__(self, name: str, check: Callable[[str], object]) -> None:
        self._name, self._check = name, check

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        finders = sys.meta_path
        later = finders[finders.index(self) + 1 :] if name == self._name and self in finders else ()
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec:
            self._check(_file_of_module(name, spec))
        return spec


def checked_import(name: str, check: Callable[[str], object]) -> tuple[ModuleType, str]:
    """Imports the module, and returns it and its file.

    `check` is called with the file before it is loaded, unless the module has been imported already.
    """
    finder = _Finder(name, check)
    # A new list each time: another thread may be going through the old one.
    sys.meta_path = [finder, *sys.meta_path]
    try:
        module = import_module(name)
        return module, _file_of_module(name, getattr(module, "__spec__", None))
    finally:
        sys.meta_path = [one for one in sys.meta_path if one is not finder]
