"""Skipping a command whose output is there, verifies, and was made by that command from the same contents."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pinguard.checking.checker import Batch, Checker
from pinguard.checking.scope import warn_of_waivers
from pinguard.command import depfile
from pinguard.command.flags import CODE
from pinguard.command.line import CommandLine, is_cache
from pinguard.command.programs import Mention
from pinguard.kinds.kind import Pin
from pinguard.stamps import reader
from pinguard.steps import inputs, plan, receipt
from pinguard.steps.audit import Audit, Context
from pinguard.system import files, program
from pinguard.system.watch import Watch
from pinguard.values.errors import Unreadable
from pinguard.values.identity import Observation

if TYPE_CHECKING:
    from pinguard.steps.receipt import Receipt

_FORMAT = 1


class Beside:
    """Receipts that lie beside their outputs."""

    @staticmethod
    def _path(output: str) -> str:
        return os.path.join(os.path.dirname(output), f".{os.path.basename(output)}.pinguard-reuse")

    def load(self, output: str) -> Receipt | None:
        try:
            data: Any = json.loads(files.read_bytes(self._path(output), 256 << 20))
            made: Receipt | None = data["receipt"] if data["format"] == _FORMAT else None
        except (Unreadable, ValueError, LookupError, TypeError):
            return None
        return made

    def save(self, output: str, receipt: Receipt) -> None:
        try:
            files.write_atomic(self._path(output), json.dumps({"format": _FORMAT, "receipt": receipt}).encode())
        except OSError:
            pass  # then the command runs again next time


def _compiler_identity(line: CommandLine, environment: Mapping[str, str]) -> object:
    """What the compiler is and says that it is. Any other program counts as one of the files that were read."""
    path = Mention(line.words, len(line.launchers), line.cwd, environment).program()
    if not (path and line.takes_compiler_options):
        return None
    try:
        is_masked = is_cache(os.path.realpath(path))  # the real one is further along PATH
        answer = program.ask(os.path.normpath(path), line.name, None, (), Watch(), fresh=is_masked)
        return path, answer.output, answer.build
    except Unreadable:
        return path


def _build(seen: Observation) -> str:
    return ascii((seen.identity and tuple(seen.identity), seen.build))


def _is_absent(pin: Pin, seen: Observation) -> bool:
    return not pin.kind.is_checked_at_load and seen.identity is None and not os.path.lexists(seen.location)


def _still_holds(context: Context, output: str, made: Receipt) -> bool:
    scope, then = context.scope, made["toolchain"]
    pins = {name: pin for target in context.targets for name, pin in scope.pins.resolve(target).items() if name in then}
    absent = [name for name, pin in pins.items() if _is_absent(pin, context.toolchain.observe(pin))]
    planned = plan.for_targets(
        scope, context.targets, context.toolchain, without={*scope.pins.entries} - {*pins} | {*absent}
    )
    if any(_build(seen) != then[name][0] for name, seen in planned.used.items()):
        return False
    touched = receipt.touched(made, tuple(path for name in absent for path in (*then[name][1], then[name][2]) if path))
    if touched is None:
        return False
    batch = Batch(Checker(scope, {name: seen for name, seen in planned.used.items() if seen.identity}), deep=True)
    with reader.Opened(output) as opened:
        batch.add(files.shown(output), opened.read(), opened.source)
    report = scope.report([*planned.findings, *batch.findings])
    if report.ok:
        warn_of_waivers(report)
        receipt.restore_listing(made)
        if touched:
            receipt.refresh(Beside(), output, made, touched)
    return report.ok


class Reuse:
    """`by_request` is `reuse`. Without it, a build tool has asked, and is answered only if it saw a mere touch."""

    def __init__(
        self,
        context: Context,
        line: CommandLine,
        environment: Mapping[str, str],
        output: str,
        asked: object,
        by_request: bool,
    ) -> None:
        self._context, self._line, self._output, self._by_request = context, line, output, by_request
        self._receipts = Beside() if by_request else context.project.receipts or Beside()
        pins, targets = context.scope.pins, list(map(str, context.targets))
        compiler = _compiler_identity(line, environment) if by_request else None
        self._command = receipt.command_digest(
            line, environment, (asked, targets, sorted(pins.sources), pins.project, compiler)
        )

    def holds(self) -> bool:
        if not self._by_request:
            return receipt.answers_a_touch(self._receipts, self._output, self._command)
        made = self._receipts.load(self._output)
        try:
            return (
                made is not None
                and made["command"] == self._command
                and _still_holds(self._context, self._output, made)
            )
        except (Unreadable, LookupError, TypeError, ValueError, AttributeError):  # a damaged receipt is no receipt
            return False

    def save(self, audit: Audit, used: list[str], started: int, is_known: bool) -> None:
        """`is_known`: the command read nothing but the files `used`."""
        installs = audit.plan.used
        own = [path for path in used if not inputs.is_toolchains_own(path, installs)]
        found = receipt.of_files(used, {}, set(used if self._by_request else own), started)
        can_skip = (
            is_known
            and found is not None
            and not receipt.hides_a_file(path for path in own if path.endswith((*CODE, ".s")))
        )
        toolchain = {
            name: [_build(seen), audit.pins.kind(name).paths(seen), seen.location] for name, seen in installs.items()
        }
        self._receipts.save(
            self._output,
            {
                "command": self._command if can_skip else "",
                "files": {**(found or {}), **receipt.of_output(self._output)},
                "listing": receipt.listing_at(depfile.own(self._line)),
                "nearby": {} if self._by_request else receipt.nearby(self._line, used),
                "record": audit.record or {},
                "toolchain": toolchain,
            },
        )
