"""A step that was done in Python: its data is ready, and only needs to be written."""

from collections.abc import Iterable

from pinguard.steps import device, inputs, record
from pinguard.steps.audit import Audit, Audited, Context
from pinguard.steps.output import STAGED, staged
from pinguard.system import files
from pinguard.system.digest import of_file
from pinguard.values.errors import PinguardError


class Derive(Audited):
    protection, is_shared = STAGED, True

    def __init__(self, context: Context, output: str, data: bytes, taken: Iterable[str], sidecar: bool) -> None:
        self.output, self._data, self._sidecar = output, data, sidecar
        self.audit = Audit(context, staged(output), inputs.read((), taken), final=output)
        if own := context.project.sources(context.scope.pins):
            chosen = record.select(own, inputs.plain(self.audit.binaries))
            self.audit.record = {name: of_file(path) or "" for name, path in chosen.items() if path != output}

    def check(self) -> None:
        self.audit.check()

    def run(self) -> int:
        try:
            files.write_atomic(self.audit.output, self._data)
        except OSError as error:
            raise PinguardError(f"cannot write {self.audit.name}: {files.cause(error)}") from None
        self.audit.note_output()
        return 0

    def gather(self) -> None:
        device.examine(self.audit, list(self.audit.binaries))

    def stamp(self) -> bool:
        self.audit.append(self._sidecar)
        return True
