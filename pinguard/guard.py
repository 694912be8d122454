"""The load-time checker."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Union

from pinguard.checking.checker import Batch, for_loading
from pinguard.checking.scope import Scope, names, warn, warn_of_waivers
from pinguard.judge.stamped import unreadable
from pinguard.pins import load
from pinguard.stamps import reader
from pinguard.stamps.source import of_bytes
from pinguard.values.errors import PinguardError, Rejected, Unreadable
from pinguard.values.findings import Finding, Report

if TYPE_CHECKING:
    import ctypes

Path = Union[str, os.PathLike[str]]
Data = Union[bytes, bytearray, memoryview]
_BYTES = (bytes, bytearray, memoryview)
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
    ) -> None:
        self._scope = Scope(
            load.load(load.find() if pins is None else os.fspath(pins)),
            names(platform),
            frozenset(names(features)),
            {name: os.path.abspath(root) for name, root in (roots or {}).items()},
            names(waive),
            strict,
        ).checked()
        self._checker = for_loading(self._scope, installed)
        self._reader = reader.Rereader()

    def verify(self, *binaries: Path | Data, artifact: str | None = None, deep: bool = False) -> Report:
        """Every finding about these files or bytes. A bad binary never raises."""
        batch = self._batch(artifact, deep)
        for index, binary in enumerate(binaries):
            if isinstance(binary, _BYTES):
                name = f"<bytes {index + 1}>" if len(binaries) > 1 else "<bytes>"
            else:
                name = os.fspath(binary)
            try:
                if isinstance(binary, _BYTES):
                    source = of_bytes(binary)
                    batch.add(name, reader.describe(source), source)
                elif deep:
                    with reader.Opened(name) as opened:
                        batch.add(name, opened.read(), opened.source)
                else:
                    batch.add(name, self._reader.read(name))
            except Unreadable as error:
                batch.add_unreadable(name, error)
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
        """`require`, then `ctypes.CDLL(path, mode)`, then a check that what is in memory is what was checked."""
        from pinguard.loader import mapped

        if isinstance(path, _BYTES):
            raise PinguardError("load takes a path: the dynamic loader cannot open bytes")
        name = os.fspath(path)
        batch = self._batch(artifact, deep)
        try:
            with reader.Opened(name) as opened:
                before = mapped.revision(opened)
                checked = opened.read()
                batch.add(name, checked, opened.source)
                _required(self._report(batch.findings), invalidate)
                library = mapped.open_library(name, mode)
                impostor = mapped.impostor(library, opened, checked, before)
        except Unreadable as error:
            # No waiver applies: there is no library to return.
            raise _rejection(self._scope._replace(strict=True).report([unreadable(error, name)]), invalidate) from None
        if impostor is not None:
            judged = self._checker.judge(impostor, artifact, False)[0].findings if impostor.stamps else ()
            _required(self._report(mapped.findings(name, judged)), None)
        return library

    def _batch(self, artifact: str | None, deep: bool) -> Batch:
        if artifact is not None:
            self._scope.pins.check_names("artifact", [artifact])
        return Batch(self._checker, artifact, deep)

    def _report(self, findings: Iterable[Finding]) -> Report:
        if not findings:
            return _PASSED
        report = self._scope.report(findings)
        warn_of_waivers(report)
        return report


def _required(report: Report, build_dir: Path | None) -> Report:
    if not report.ok:
        raise _rejection(report, build_dir)
    return report


def _rejection(report: Report, build_dir: Path | None) -> Rejected:
    if build_dir is not None:
        from pinguard.cmake.invalidate import invalidate

        try:
            invalidate(os.fspath(build_dir))
        except (PinguardError, OSError) as error:  # the rejection matters more
            warn(f"{os.fspath(build_dir)} was not invalidated: {error}")
    return Rejected(report)


def read_stamps(binary: Path | Data) -> list[dict[str, Any]]:
    """The distinct stamps of a file or of bytes, in their JSON form. Raises `Rejected` if it is unreadable."""
    name = "<bytes>" if isinstance(binary, _BYTES) else os.fspath(binary)
    try:
        found = reader.describe(of_bytes(binary)) if isinstance(binary, _BYTES) else reader.read_file(name)
    except Unreadable as error:
        raise Rejected(Report([unreadable(error, name)])) from None
    return [stamp.to_dict() for stamp in found.stamps]
