"""A step that was done in Python: its data is ready, and only needs to be written."""

from __future__ import annotations

from collections.abc import Sequence

from pinguard.base import files
from pinguard.base.digest import of_file
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.binaries import reader
from pinguard.binaries.stamp import StampedSources
from pinguard.binaries.view import of_bytes
from pinguard.command.flags import CODE
from pinguard.freshness.reasons import Why, because, explain
from pinguard.judge.stamped import unreadable, unstamped
from pinguard.pins.baseline import require_no_move
from pinguard.steps import device_code, inputs, listing
from pinguard.steps.audit import HOW_TO_SPLICE, Audit, Context
from pinguard.steps.output import STAGED, Output, alone, staged, unwinding


def _read(taken: Sequence[str | bytes]) -> inputs.Inputs:
    """Reads the stamps of the inputs, which are paths or bytes.

    Bytes with no stamp are a finding, since their stamps may have been left behind in a sidecar.
    """
    read = inputs.read(one for one in taken if isinstance(one, str))
    given = {f"<input {number}>": one for number, one in enumerate(taken, 1) if isinstance(one, bytes)}
    for name, data in given.items():
        try:
            if (found := reader.describe(of_bytes(data))).stamps:
                read.binaries[name] = found
            else:
                fix = "give the stamped ELF file's bytes, or the path of a file that has a sidecar"
                read.findings.append(unstamped("this input has no stamp")._replace(file=name, fix=fix))
        except Unreadable as error:
            read.findings.append(unreadable(error, name))
    return read


def _sources_among(audit: Audit) -> StampedSources | None:
    if audit.sources is None:
        return None
    chosen = audit.sources.beside(audit.now().toolchain).select(inputs.plain(audit.binaries))
    return StampedSources(
        frozenset((name, of_file(path) or "") for path, name in chosen.items() if path != audit.final)
    )


def derive(context: Context, path: str, data: bytes, taken: Sequence[str | bytes], sidecar: bool) -> None:
    audit = Audit(context, staged(path), _read(taken), final=path)
    sources = _sources_among(audit)
    explain(path, "writing", because(Why.NOT_RECORDED))
    with unwinding(), alone(path), Output(path, STAGED) as output:
        audit.check(sources=sources)
        audit.check_for_splices(one for one in inputs.plain(audit.binaries) if one.endswith(CODE))
        # Text from ptoas must come from an input, or the stamp that it gets here would be a guess.
        is_unexplained = listing.HELPER in data and audit.pins_a_generator and not audit.input_stamps()
        if is_unexplained and not listing.with_generated_text(audit.binaries, {}):
            problem = "it has code from ptoas, and none of its inputs has"
            audit.lacks_evidence(problem, f"{HOW_TO_SPLICE}, with that as an input")
        output.protect(keeps_content=False)
        try:
            files.write_atomic(audit.output, data)
        except OSError as error:
            raise PinguardError(f"cannot write {audit.name}: {files.cause(error)}") from None
        audit.note_output()
        require_no_move(audit.baselines(), path)
        device_code.examine(audit, list(audit.binaries))
        audit.stamp_output(sources, sidecar)
        output.keep()
