"""A compile that stamps its own object, through a header.

Most compiles are plain: a host compiler, a toolchain that stands still, headers from where they should be, and
no device code. A `Shortcut` is enough to tell, so the judge is imported only for a compile that is not plain.
"""

from __future__ import annotations

import os

from pinguard.command import depfile
from pinguard.command.line import CommandLine
from pinguard.stamps import device, header
from pinguard.steps.caches import Caches
from pinguard.steps.frame import Step
from pinguard.steps.output import DISPOSABLE
from pinguard.steps.provenance import Tracer
from pinguard.system import files, process
from pinguard.system.digest import digest
from pinguard.system.folders import SIDECAR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypedDict

    from pinguard.steps.audit import Audit, Context
    from pinguard.steps.provenance import Territory
    from pinguard.steps.receipt import Receipts
    from pinguard.steps.record import Sources
    from pinguard.toolchain.baseline import Baseline

    class Shortcut(TypedDict):
        """What was judged once for all the compiles of some targets."""

        stamp: str  # encoded, without flags
        digest: str
        sources: Sources | None
        baselines: list[Baseline]
        territories: list[Territory]
        project: tuple[str, ...]
        flag_rules: str  # a digest of them; empty if there is none


def with_flags(stamp: str, flags: tuple[str, ...] | None) -> str:
    """What `Stamp.encode` gives once `flags` are set, without the cost of importing json."""
    if flags is None:
        return stamp
    from _json import encode_basestring_ascii

    before, _, after = stamp.partition('],"format":')
    return f'{before}],"flags":[{",".join(map(encode_basestring_ascii, flags))}],"format":{after}'


class Compile(Step):
    protection = DISPOSABLE
    caches: Caches

    def __init__(
        self, line: CommandLine, shortcut: Shortcut, scratch: str, receipts: Receipts, context: Callable[[], Context]
    ) -> None:
        self.output = line.output_path
        self._line, self._shortcut, self._scratch, self._context = line, shortcut, scratch, context
        self._stamps = [with_flags(shortcut["stamp"], line.flags)]
        self._audit: Audit | None = None
        self._recording = None
        if shortcut["sources"]:
            from pinguard.steps.recording import Recording

            self._recording = Recording(line, shortcut["sources"], shortcut["digest"], receipts)

    def is_current(self) -> bool:
        return self._recording is not None and self._recording.answers_a_touch()

    def _audited(self) -> Audit:
        if self._audit is None:
            from pinguard.steps import audit, inputs, intent

            line = self._line
            self._audit = audit.Audit(
                self._context(), self.output, inputs.read(map(line.path, line.sources)), line.flags
            )
            self._audit.check(self._audit.check_command(intent.started_by(line, os.environ), ()))
        return self._audit

    def check(self) -> None:
        rules = self._shortcut["flag_rules"]
        approval = os.path.join(self._scratch, digest(rules + self._stamps[0]) + ".approved")  # one for equal flags
        is_generated = any(os.path.exists(self._line.path(source) + SIDECAR) for source in self._line.sources)
        if is_generated or not self._line.is_host_compiler or (rules and not os.path.exists(approval)):
            self._stamps = [stamp.encode() for stamp in self._audited().stamps()]
            files.write_if_changed(approval, b"")
        self.caches = Caches(self._line, os.environ, self._scratch, self._stamps[0], self.output)
        if self._recording:
            self.caches.heed_contents()

    def run(self) -> int:
        scratch = self.output + ".pinguard.d"
        args, listing = depfile.request(self._line, scratch)
        files.remove(listing)
        if self._recording:
            self.caches.expect(listing, self._recording.start())
        # Last, because gcc uses a precompiled header only if it comes first. Relative, for shared caches.
        include = os.path.relpath(header.write(self._scratch, self._stamps))
        self._header = os.path.basename(include)
        if self._recording and self._line.precompiles and self.output.endswith(".pch"):
            args += ["-Xclang", "-fno-pch-timestamp"]  # or clang refuses it once a header has been touched
        status = process.run(*self.caches.command([*args, "-include", include]))
        self._read = depfile.read(listing)
        files.remove(scratch)
        return status

    def baselines(self) -> list[Baseline]:
        return [] if self.caches.saw_no_move else self._shortcut["baselines"]

    def gather(self) -> None:
        tracer, cwd = Tracer(self._shortcut["territories"], self._shortcut["project"]), self._line.cwd
        if not (self._read and self._line.is_host_compiler and tracer.trace(self._read, cwd) == ([], [])):
            self._audited().trace(self._read, cwd)
        self._is_settled = not (os.path.isfile(self.output) and device.has_traces(self.output)) or self._gather_device()
        if self._recording and self._is_settled:
            vouched = self._recording.leaves_out(self._shortcut["territories"])
            self._is_settled = self._recording.take(
                self._read
                and [name for name in self._read if not (name.endswith(self._header) or name.startswith(vouched))]
            )

    def _gather_device(self) -> bool:
        from pinguard.steps.device import examine, named_in

        line, audit = self._line, self._audited()
        candidates = named_in(line.words, map(line.path, self._read or line.sources), line.cwd)
        embedded = examine(audit, (), candidates, distrust=self.caches.distrust)
        if embedded and (embedded.origins or embedded.has_strangers):
            audit.project.embeds(self.output, embedded.origins, depfile.own(line))
        return embedded is not None

    def stamp(self) -> bool:
        compiled_with = self._stamps
        if self._audit:  # it may have met a waived finding, or an included or embedded file that has stamps
            self._stamps = [stamp.encode() for stamp in self._audit.stamps()]
        is_done = self._is_settled and self._stamps == compiled_with
        if is_done and self._recording:
            self._recording.attach(self._stamps[0])
        return is_done

    def finish(self) -> None:
        if self._recording:
            self._recording.save(depfile.own(self._line))
