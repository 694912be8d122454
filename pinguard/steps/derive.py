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
from pinguard.freshness.reasons import Why, because
from pinguard.judge.stamped import unreadable, unstamped
from pinguard.steps import device_code, inputs, splices
from pinguard.steps.audit import Audit, Context
from pinguard.steps.output import STAGED, Output, staged
from pinguard.steps.sequence import alone, explain, require_no_move, unwinding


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


def _audit(context: Context, output: str, taken: Sequence[str | bytes]) -> Audit:
    read = inputs.read(one for one in taken if isinstance(one, str))
    for number, one in enumerate(taken, 1):
        if isinstance(one, bytes):
            _add_bytes(read, f"<input {number}>", one)
    return Audit(context, staged(output), read, final=output)


def _sources_among(audit: Audit, output: str) -> StampedSources | None:
    sources = audit.sources and audit.sources.beside(audit.now().toolchain)
    if sources is None:
        return None
    chosen = sources.select(inputs.plain(audit.binaries))
    return StampedSources(frozenset((name, of_file(path) or "") for path, name in chosen.items() if path != output))


def derive(context: Context, path: str, data: bytes, taken: Sequence[str | bytes], sidecar: bool) -> None:
    audit = _audit(context, path, taken)
    sources = _sources_among(audit, path)
    explain(path, "writing", because(Why.NOT_RECORDED))
    with unwinding(), alone(path), Output(path, STAGED) as output:
        audit.check(sources=sources)
        splices.judge(audit, (one for one in inputs.plain(audit.binaries) if one.endswith(CODE)))
        splices.judge_derived(audit, data)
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
