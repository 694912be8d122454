"""The API of a load: `Guard`, which hands binaries to the judge (judge/checker.py) and raises over its findings."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, Union

from pinguard.base.answers import Memo
from pinguard.base.disk import Stat
from pinguard.base.errors import PinguardError, Rejected, Unreadable, warn
from pinguard.base.findings import Finding, Report
from pinguard.binaries import reader
from pinguard.binaries.stamp import DATA, SHARED, Binary, from_dict
from pinguard.binaries.view import of_bytes
from pinguard.judge.checker import Batch, for_loading
from pinguard.judge.scope import Scope, names, warn_of_waivers
from pinguard.judge.stamped import unreadable
from pinguard.pins import load

# A plain `require` needs neither ctypes nor the loader, and its start-up time is benchmarked. So the methods that do
# need them import them.
if TYPE_CHECKING:
    import ctypes

    from pinguard.judge.loading import Loading

Path = Union[str, os.PathLike[str]]
Data = Union[bytes, bytearray, memoryview]
BYTES = (bytes, bytearray, memoryview)
_PASSED = Report()


class Guard:
    """Checks binaries against a pins.toml. Reads the pins, CANN and the driver once; safe to share between threads."""

    def __init__(
        self,
        pins: Path | None = None,
        platform: str | Iterable[str] | None = None,
        features: Iterable[str] = (),
        *,
        roots: Mapping[str, Path] | None = None,
        strict: bool = False,
        installed: bool = True,
        waive: Iterable[str] = (),
        soc: str | None = None,
    ) -> None:
        self._scope = Scope(
            load.load(load.find() if pins is None else os.path.expanduser(pins)),
            names(platform),
            frozenset(names(features)),
            {name: os.path.abspath(os.path.expanduser(root)) for name, root in (roots or {}).items()},
            names(waive),
            strict,
            soc or "",
        ).checked()
        self._checker = for_loading(self._scope, installed)
        self._files: dict[Stat, Binary] = {}
        self._folders = Memo()

    @classmethod
    def of_package(
        cls, name: str, platform: str | Iterable[str] | None = None, features: Iterable[str] = (), **options: Any
    ) -> Guard:
        """With the pins.toml that is shipped in that package, or else the nearest above it. Imports none of it."""
        from pinguard.pins import packages  # late: it imports importlib.util

        return cls(packages.pins_of(name), platform, features, **options)

    def verify(self, *binaries: Path | Data, artifact: str | None = None, deep: bool = False) -> Report:
        """Every finding about these files or bytes. A bad binary never raises."""
        batch = self._batch(artifact, deep)
        for number, binary in enumerate(binaries, 1):
            if isinstance(binary, BYTES):
                _add_bytes(batch, f"<bytes {number}>" if len(binaries) > 1 else "<bytes>", binary)
            else:
                self._add_path(batch, os.path.expanduser(binary), deep)
        if not binaries:
            batch.add_machine()
        return self._report(batch.findings)

    def require(
        self, *binaries: Path | Data, artifact: str | None = None, deep: bool = False, invalidate: Path | None = None
    ) -> Report:
        """Like `verify`, but raises `Rejected`, after invalidating the build folder `invalidate` if one is given."""
        return _required(self.verify(*binaries, artifact=artifact, deep=deep), invalidate)

    def load(
        self,
        path: Path,
        *,
        artifact: str | None = None,
        deep: bool = False,
        invalidate: Path | None = None,
        mode: int | None = None,
    ) -> ctypes.CDLL:
        """Checks the file and the libraries that it needs, opens it with `ctypes.CDLL`, and checks what is in memory.

        Raises `Rejected`. If only the second check does, the library stays loaded, and its constructors may have run.
        """
        from pinguard.binaries import mapped  # late: it imports ctypes

        name, loading = _path(path, "load"), self._loading(artifact, deep)
        self._before(loading, name, invalidate)
        try:
            library = mapped.open_library(name, mode)
        except OSError:
            _required(self._report(loading.after_failure()))
            raise
        _required(self._report(loading.after(name, loaded_by_caller=True), loading.warned))
        return library

    def import_module(
        self, name: str, *, artifact: str | None = None, deep: bool = False, invalidate: Path | None = None
    ) -> ModuleType:
        """As `load`, for an extension module. A stale one is rejected before any of its code runs."""
        from pinguard.judge.loading import checked_import, file_of_module  # late: `require` needs no loader

        loading = self._loading(artifact, deep)
        try:
            module = checked_import(name, lambda path: self._before(loading, path, invalidate))
        except ImportError:
            _required(self._report(loading.after_failure()))
            raise
        path = file_of_module(name, getattr(module, "__spec__", None))
        # A module that was imported before has had no first check, so this one invalidates too.
        _required(self._report(loading.after(path, loaded_by_caller=True), loading.warned), invalidate)
        return module

    def require_loaded(self, path: Path, *, artifact: str | None = None, deep: bool = False) -> Report:
        """For a library that other code has loaded: checks its file, its copy in memory and what it needs."""
        findings = self._loading(artifact, deep).after(_path(path, "require_loaded"), loaded_by_caller=False)
        return _required(self._report(findings))

    def require_vendor(self, path: Path, *, artifact: str | None = None) -> Report:
        """`require` for an operator package's folder, and then that CANN's search would take its operators from it."""
        from pinguard.judge import vendors  # late: `require` needs no loader

        name = _path(path, "require_vendor")
        batch = self._batch(artifact, False)
        self._add_path(batch, name, deep=False)
        of_the_search = vendors.findings(name) if os.path.exists(name) else []
        return _required(self._report([*batch.findings, *of_the_search]))

    def require_stamps(self, stamps: Iterable[Mapping[str, Any]], *, artifact: str | None = None) -> Report:
        """`require`, for what `read_stamps` returned."""
        if isinstance(stamps, (str, Mapping, *BYTES)) or not isinstance(stamps, Iterable):
            raise PinguardError(f"require_stamps takes the list that read_stamps returns, not {type(stamps).__name__}")
        batch = self._batch(artifact, False)
        try:
            batch.add("<stamps>", Binary(DATA, tuple(dict.fromkeys(map(from_dict, stamps)))))
        except Unreadable as error:
            batch.add_unreadable("<stamps>", error)
        return _required(self._report(batch.findings))

    def _read(self, name: str) -> Binary:
        try:
            with reader.Opened(name) as opened:
                return opened.about(reader.Opened.read, self._files)
        except Unreadable:
            if not os.path.isdir(name):
                raise
        from pinguard.binaries import manifest  # late: it loads OpenSSL

        return manifest.read_folder_again(name, self._folders)

    def _add_path(self, batch: Batch, name: str, deep: bool) -> None:
        try:
            if deep and not os.path.isdir(name):
                self._add_with_what_it_needs(batch, name)
            else:
                batch.add(name, self._read(name))
        except Unreadable as error:
            batch.add_unreadable(name, error)

    def _add_with_what_it_needs(self, batch: Batch, name: str) -> None:
        found, verdict = batch.add_file(name)
        if found.role == SHARED and self._checker.checks_needed:
            from pinguard.judge.loading import needed_here  # late: it imports ctypes

            batch.add_needed(name, verdict, needed_here(name))
        else:
            batch.add_for_a_new_process(name, found, verdict)

    def _before(self, loading: Loading, name: str, invalidate: Path | None) -> None:
        try:
            _required(self._report(loading.before(name), loading.warned), invalidate)
        except Unreadable as error:
            # No waiver applies: the loader would fail, or die of SIGBUS.
            raise _rejection(self._scope._replace(strict=True).report([unreadable(error, name)]), invalidate) from None

    def _loading(self, artifact: str | None, deep: bool) -> Loading:
        from pinguard.judge.loading import Loading  # late: it imports ctypes

        return Loading(self._checker, self._batch(artifact, deep))

    def _batch(self, artifact: str | None, deep: bool) -> Batch:
        if artifact is not None:
            self._scope.pins.check_names("artifact", [artifact])
        return Batch(self._checker, artifact, deep)

    def _report(self, findings: Iterable[Finding], warned: set[Finding] | None = None) -> Report:
        if not findings:
            return _PASSED
        report = self._scope.report(findings)
        warned = set() if warned is None else warned
        warn_of_waivers(Report(finding for finding in report.findings if finding not in warned))
        warned.update(report.findings)
        return report


def _add_bytes(batch: Batch, name: str, data: Data) -> None:
    view = of_bytes(data)
    try:
        batch.add(name, reader.describe(view), view)
    except Unreadable as error:
        batch.add_unreadable(name, error)


def _path(path: Path, caller: str) -> str:
    if isinstance(path, BYTES):
        raise PinguardError(f"{caller} takes a path, and not the bytes of a file")
    return os.path.expanduser(path)


def _required(report: Report, build_dir: Path | None = None) -> Report:
    if not report.ok:
        raise _rejection(report, build_dir)
    return report


def _rejection(report: Report, build_dir: Path | None) -> Rejected:
    if build_dir is not None:
        from pinguard.cmake.invalidate import invalidate  # late: a load that passes needs no build code

        try:
            invalidate(os.path.expanduser(build_dir))
        except (PinguardError, OSError) as error:  # the rejection matters more
            warn(f"{os.fspath(build_dir)} was not invalidated: {error}")
    return Rejected(report)


def read_stamps(binary: Path | Data) -> list[dict[str, Any]]:
    """The distinct stamps of a file or of bytes, in their JSON form. Raises `Rejected` if it is unreadable."""
    name = "<bytes>" if isinstance(binary, BYTES) else os.path.expanduser(binary)
    try:
        if isinstance(binary, BYTES):
            found = reader.describe(of_bytes(binary))
        elif os.path.isdir(name):
            from pinguard.binaries import manifest  # late: it loads OpenSSL

            found = manifest.read_folder(name)
        else:
            found = reader.read_file(name)
    except Unreadable as error:
        raise Rejected(Report([unreadable(error, name)])) from None
    return [stamp.to_dict() for stamp in found.stamps]
