"""A step that was done in Python: its data is ready, and only needs to be written."""

from __future__ import annotations

from collections.abc import Sequence

from pinguard.judge.stamped import unreadable, unstamped
from pinguard.stamps import reader
from pinguard.stamps.recorded import Recorded
from pinguard.stamps.view import of_bytes
from pinguard.steps.evidence import device, inputs
from pinguard.steps.evidence.audit import Audit, Context
from pinguard.steps.output import STAGED, staged
from pinguard.steps.sequence import Step
from pinguard.system import files
from pinguard.system.digest import of_file
from pinguard.toolchain.baseline import Baseline
from pinguard.values.errors import PinguardError, Unreadable


def _add_bytes(taken: inputs.Inputs, name: str, data: bytes) -> None:
    """Bytes are given for their stamps. Those that have none may have left them behind in a sidecar."""
    try:
        found = reader.describe(of_bytes(data))
    except Unreadable as error:
        taken.findings.append(unreadable(error, name))
        return
    if found.stamps:
        taken.binaries[name] = found
    else:
        fix = "give the stamped ELF file's bytes, or the path of a file that has a sidecar"
        taken.findings.append(unstamped("this input has no stamp")._replace(file=name, fix=fix))


class Derive(Step):
    verb, protection, is_shared = "writing", STAGED, True

    def __init__(self, context: Context, output: str, data: bytes, taken: Sequence[str | bytes], sidecar: bool) -> None:
        self.output, self._data, self._sidecar = output, data, sidecar
        read = inputs.read((), [one for one in taken if isinstance(one, str)])
        for number, one in enumerate(taken, 1):
            if isinstance(one, bytes):
                _add_bytes(read, f"<input {number}>", one)
        self._audit = Audit(context, staged(output), read, final=output)
        if sources := context.project.sources(context.scope.pins):
            chosen = sources.select(inputs.plain(self._audit.binaries))
            self._audit.sources = Recorded(
                frozenset((name, of_file(path) or "") for path, name in chosen.items() if path != output)
            )

    def prepare(self) -> None:
        self._audit.check()

    def run(self) -> int:
        try:
            files.write_atomic(self._audit.output, self._data)
        except OSError as error:
            raise PinguardError(f"cannot write {self._audit.name}: {files.cause(error)}") from None
        self._audit.note_output()
        return 0

    def baselines(self) -> list[Baseline]:
        return self._audit.baselines()

    def gather(self) -> bool:
        device.examine(self._audit, list(self._audit.binaries))
        return True

    def stamp(self) -> bool:
        self._audit.append(self._sidecar)
        return True
