"""One process at a time for each output, on every machine that shares its folder."""

from __future__ import annotations

import os

from pinguard.system import files

HELD = "PINGUARD_WRITING"  # tells a step inside a step's command that their common output is locked already


class Turn:
    """A lock file beside the output, which is there only while it is held. Where none can be had, it does nothing."""

    def __init__(self, output: str) -> None:
        self._output = output
        self._path = os.path.join(os.path.dirname(output), f".{os.path.basename(output)}.pinguard-lock")
        self._descriptor: int | None = None

    def __enter__(self) -> None:
        import fcntl

        while self._descriptor is None and os.environ.get(HELD) != self._output:
            try:
                descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            except OSError:
                return
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(descriptor), os.stat(self._path)):
                    self._descriptor = descriptor
            except FileNotFoundError:
                pass  # the holder before us removed it
            except OSError:
                files.remove(self._path)
                return
            finally:
                if self._descriptor is None:
                    os.close(descriptor)

    def __exit__(self, *_: object) -> None:
        if self._descriptor is not None:
            files.remove(self._path)
            os.close(self._descriptor)
