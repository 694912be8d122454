"""Judging the headers that a wrapped command compiled, or saying that nobody knows which they were."""

from __future__ import annotations

from collections.abc import Sequence

from pinguard.command.line import CommandLine
from pinguard.command.programs import Mention
from pinguard.steps.evidence import inputs, shadows
from pinguard.steps.evidence.audit import Audit
from pinguard.steps.evidence.intent import Intent

_PREPROCESSED = (".i", ".ii")


def _judge_a_generator(audit: Audit, run: Mention) -> None:
    """It wrote an object, so it ran a compiler. Only its variables show on which headers."""
    findings, unknown = shadows.variable_findings(run, audit.plan.used, audit.name)
    audit.enforce(findings)
    for name in unknown:
        audit.lacks_evidence(f"{run.name} compiled it, and which {name} it had is unknown", "set that for the step")


def judge(audit: Audit, line: CommandLine, intent: Intent, headers: list[str] | None, search: Sequence[str]) -> None:
    """`headers` is the compiler's list, if it wrote one. `search` has the command's include folders."""
    if intent.compiles or intent.script_compiles:
        audit.check_headers([] if line.takes_ir else headers, search)
    elif line.takes_compiler_options and any(path.endswith(_PREPROCESSED) for path in inputs.plain(audit.binaries)):
        audit.check_headers(None)
    elif intent.runs and not audit.is_source:
        for run in intent.runs:
            _judge_a_generator(audit, run)
    elif not (audit.takes_code or line.is_known_tool) and inputs.is_code(audit.output):
        audit.check_headers(None)  # a script that ran a compiler out of sight
