"""A step that was done in Python: its data is ready, and only needs to be written."""

from collections.abc import Iterable

from pinguard.steps import device, inputs
from pinguard.steps.audit import Audit, Audited, Context
from pinguard.steps.output import REPLACED
from pinguard.system import files
from pinguard.values.errors import PinguardError


class Derive(Audited):
    protection = REPLACED

    def __init__(self, context: Context, output: str, data: bytes, taken: Iterable[str], sidecar: bool) -> None:
        self.output, self._data, self._sidecar = output, data, sidecar
        self.audit = Audit(context, output, inputs.read((), taken))

    def check(self) -> None:
        self.audit.check()

    def run(self) -> int:
        try:
            files.write_atomic(self.output, self._data)
        except OSError as error:
            raise PinguardError(f"cannot write {self.audit.name}: {files.cause(error)}") from None
        self.audit.note_output()
        return 0

    def gather(self) -> None:
        device.examine(self.audit, list(self.audit.binaries))

    def stamp(self) -> bool:
        self.audit.append(self._sidecar)
        return True
