"""The API of a load: `Guard`, which hands binaries to the judge (judge/checker.py) and raises over its findings.

Every method makes the same check. They differ in whether they raise, and a load repeats it once the library is open.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, Union

from pinguard.base.answers import Memo
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, Rejected, Unreadable, warn
from pinguard.base.findings import Finding, Report
from pinguard.base.tree import Tree
from pinguard.binaries import library, reader
from pinguard.binaries.library import Library
from pinguard.binaries.stamp import DATA, SHARED, Binary, from_dict
from pinguard.binaries.view import of_bytes
from pinguard.judge.checker import Batch, Checker, for_loading
from pinguard.judge.scope import Scope, names, warn_of_waivers
from pinguard.judge.stamped import unreadable
from pinguard.pins import load
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain

# A kernel's check needs neither ctypes nor the loader, and its start-up time is benchmarked. So the methods that do
# need them import them.
if TYPE_CHECKING:
    import ctypes

T = TypeVar("T")
Path = Union[str, os.PathLike[str]]
Data = Union[bytes, bytearray, memoryview]
BYTES = (bytes, bytearray, memoryview)
_folders = Memo()


class Guard:
    """Checks binaries against a pins.toml. Notices when that or the toolchain changes. Threads may share it."""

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
        self._asked = Scope(
            Pins(os.path.abspath(load.find() if pins is None else os.path.expanduser(pins)), {}),
            names(platform),
            frozenset(names(features)),
            {name: os.path.abspath(os.path.expanduser(root)) for name, root in (roots or {}).items()},
            names(waive),
            strict,
            soc or "",
        )
        self._installed = installed
        self._looks = Memo()
        self._checker()

    @classmethod
    def of_package(
        cls, name: str, platform: str | Iterable[str] | None = None, features: Iterable[str] = (), **options: Any
    ) -> Guard:
        """A guard with the pins.toml that is shipped in that package, or else the nearest above it.

        The package is not imported.
        """
        return cls(load.pins_of_package(name), platform, features, **options)

    def verify(self, *binaries: Path | Data, artifact: str | None = None, deep: bool = True) -> Report:
        """A report of every finding about these files or bytes. A bad binary never raises.

        The binaries are judged against a chip only if `soc` names one, and not against this machine's.
        """
        return _report(_add_all(self._batch(artifact, deep, runs_here=False), binaries))

    def require(
        self, *binaries: Path | Data, artifact: str | None = None, deep: bool = True, invalidate: Path | None = None
    ) -> Report:
        """Like `verify`, but raises `Rejected`, after invalidating the build folder `invalidate` if one is given."""
        return _required(_report(_add_all(self._batch(artifact, deep), binaries)), invalidate)

    def load(
        self,
        path: Path,
        *,
        artifact: str | None = None,
        deep: bool = True,
        invalidate: Path | None = None,
        mode: int | None = None,
    ) -> ctypes.CDLL:
        """Checks the file and the libraries that it needs, opens it with `ctypes.CDLL`, and checks what is in memory.

        Raises `Rejected`. If only the second check does, the library stays loaded, and its constructors may have run.
        """
        from pinguard.binaries import mapped  # late: it imports ctypes

        def open_it(check: Callable[[str], None]) -> tuple[ctypes.CDLL, str]:
            name = _path(path, "load")
            check(name)
            return mapped.open_library(name, mode), name

        return self._between_checks(open_it, artifact, deep, invalidate)

    def import_module(
        self, name: str, *, artifact: str | None = None, deep: bool = True, invalidate: Path | None = None
    ) -> ModuleType:
        """As `load`, for an extension module. A stale one is rejected before any of its code runs."""
        from pinguard.judge.loading import checked_import  # late: it imports ctypes

        return self._between_checks(lambda check: checked_import(name, check), artifact, deep, invalidate)

    def require_loaded(self, path: Path, *, artifact: str | None = None, deep: bool = True) -> Report:
        """Like `require`, for a library that other code has loaded. Also checks that the library is in memory."""
        from pinguard.judge.loading import add_loaded  # late: it imports ctypes

        batch = self._batch(artifact, deep)
        add_loaded(batch, _path(path, "require_loaded"), by_this_path=False)
        return _required(_report(batch))

    def require_vendor(self, path: Path, *, artifact: str | None = None) -> Report:
        """Like `require`, for an operator package's folder. Also checks that CANN would take the operators from it."""
        from pinguard.judge import vendors  # late: it loads OpenSSL

        name = _path(path, "require_vendor")
        batch = _add_all(self._batch(artifact, deep=True), [name])
        batch.keep(vendors.unsearched(name) if os.path.exists(name) else [])
        return _required(_report(batch))

    def require_stamps(self, stamps: Iterable[Mapping[str, Any]], *, artifact: str | None = None) -> Report:
        """`require`, for what `read_stamps` returned."""
        if isinstance(stamps, (str, Mapping, *BYTES)) or not isinstance(stamps, Iterable):
            raise PinguardError(f"require_stamps takes the list that read_stamps returns, not {type(stamps).__name__}")
        batch = self._batch(artifact, deep=True)
        try:
            batch.add("<stamps>", Binary(DATA, tuple(dict.fromkeys(map(from_dict, stamps)))))
        except Unreadable as error:
            batch.add_unreadable("<stamps>", error)
        return _required(_report(batch))

    @property
    def _scope(self) -> Scope:
        return self._looks.answer("pins", self._read_pins)

    def _read_pins(self, disk: Disk) -> Scope:
        return self._asked._replace(pins=load.load(self._asked.pins.file, Tree(disk))).checked()

    def _checker(self) -> Checker:
        return self._looks.answer("pins and toolchain", self._look)

    def _look(self, disk: Disk) -> Checker:
        scope = self._looks.answer("pins", self._read_pins, disk)
        toolchain = Toolchain(scope.roots, waits=False)
        checker = for_loading(scope, self._installed, toolchain)
        disk.adopt(toolchain.watch())
        return checker

    def _batch(self, artifact: str | None, deep: bool, runs_here: bool = True) -> Batch:
        checker = self._checker()
        if artifact is not None:
            checker.scope.pins.check_names("artifact", [artifact])
        return Batch(checker, artifact, deep, runs_here)

    def _between_checks(
        self,
        loads: Callable[[Callable[[str], None]], tuple[T, str]],
        artifact: str | None,
        deep: bool,
        build_dir: Path | None,
    ) -> T:
        """Runs `loads`, with one check of the library before it is loaded and one after.

        `loads` must call its argument with the file's path before it loads the file, and return its result and that
        path.
        """
        from pinguard.judge import loading  # late: it imports ctypes

        before, after = self._batch(artifact, deep), self._batch(artifact, deep)
        checked: list[Library] = []

        def check(name: str) -> None:
            try:
                checked.append(library.at(name))
            except Unreadable as error:  # no waiver applies: the loader would fail, or die of SIGBUS
                strict = before.checker.scope._replace(strict=True)
                _required(strict.report([unreadable(error, name)]), build_dir)
            loading.add(before, checked[-1], by_this_path=True)
            before.add_about_to_run(name, checked[-1].binary)
            _required(_report(before), build_dir)

        try:
            result, name = loads(check)
        except (OSError, ImportError):
            after.keep([finding for file in checked for finding in loading.since_replaced(file)])
            _required(_report(after))
            raise
        loading.add_loaded(after, name, by_this_path=True)
        # A module that was imported before has had no first check, so the second invalidates too.
        _required(_report(after, told=before.findings), None if checked else build_dir)
        return result


def _read(name: str, given: Path | Data) -> Library:
    """Reads the bytes, the file or the stamped folder that is `given`. Raises `Unreadable`."""
    if isinstance(given, BYTES):
        return Library(name, reader.describe(of_bytes(given)))
    try:
        return library.at(name)
    except Unreadable:
        if not os.path.isdir(name):
            raise
    from pinguard.binaries import manifest  # late: it loads OpenSSL

    return Library(name, _folders.answer(name, lambda disk: manifest.read_folder(name, disk=disk)))


def _add_all(batch: Batch, binaries: Sequence[Path | Data]) -> Batch:
    for number, given in enumerate(binaries, 1):
        name_of_bytes = f"<bytes {number}>" if len(binaries) > 1 else "<bytes>"
        name = name_of_bytes if isinstance(given, BYTES) else os.path.expanduser(given)
        try:
            file = _read(name, given)
        except Unreadable as error:
            batch.add_unreadable(name, error)
            continue
        if file.stat and file.binary.role == SHARED and batch.is_whole:
            from pinguard.judge import loading  # late: it imports ctypes

            loading.add(batch, file, by_this_path=False)
        else:
            batch.add_whole(name, file.binary)
    if not binaries:
        batch.add_machine()
    return batch


def _report(batch: Batch, told: Iterable[Finding] = ()) -> Report:
    """The batch's report. Warns of each waived finding, unless one with its code and subject was `told` already."""
    if not batch.findings:
        return Report()
    report, alike = batch.checker.scope.report(batch.findings), {(one.code, one.subject) for one in told}
    warn_of_waivers(Report(one for one in report.findings if (one.code, one.subject) not in alike))
    return report


def _path(path: Path, caller: str) -> str:
    if isinstance(path, BYTES):
        raise PinguardError(f"{caller} takes a path, and not the bytes of a file")
    return os.path.expanduser(path)


def _required(report: Report, build_dir: Path | None = None) -> Report:
    if report.ok:
        return report
    if build_dir is not None:
        from pinguard.cmake.invalidate import invalidate  # late: a load that passes needs no build code

        try:
            invalidate(os.path.expanduser(build_dir))
        except (PinguardError, OSError) as error:  # the rejection matters more
            warn(f"{os.fspath(build_dir)} was not invalidated: {error}")
    raise Rejected(report) from None


def read_stamps(binary: Path | Data) -> list[dict[str, Any]]:
    """The distinct stamps of a file or of bytes, in their JSON form. Raises `Rejected` if it is unreadable."""
    name = "<bytes>" if isinstance(binary, BYTES) else os.path.expanduser(binary)
    try:
        return [stamp.to_dict() for stamp in _read(name, binary).binary.stamps]
    except Unreadable as error:
        raise Rejected(Scope(Pins("", {}), strict=True).report([unreadable(error, name)])) from None
