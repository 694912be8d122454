"""The link of objects that carry their own stamps. Nothing is appended, so that strip leaves them all."""

from __future__ import annotations

import os
import re
import time

from pinguard import kinds
from pinguard.command.line import CommandLine
from pinguard.stamps import binary, header
from pinguard.stamps.stamp import Stamp
from pinguard.steps import device, inputs, linked, receipt, record, running
from pinguard.steps.audit import Audit, Audited, Context
from pinguard.steps.intent import started_by
from pinguard.steps.output import DISPOSABLE
from pinguard.system import files, process
from pinguard.system.digest import digest, of_file
from pinguard.values.errors import PinguardError, Rejected


def _carrier(scratch: str, line: CommandLine, stamps: list[Stamp]) -> str:
    """An object that holds `stamps` and nothing else. It stays, because the linker may list it as a dependency."""
    source = header.write(scratch, [stamp.encode() for stamp in stamps], ".S")
    command = [
        line.program,
        *linked.target_options(line),
        "-w",
        "-Wno-unused-command-line-argument",
        "-DPINGUARD_CARRIER",
        "-c",
        source,
    ]
    path = os.path.join(scratch, digest(ascii(command)) + ".carrier")
    if not os.path.exists(path):
        temporary = files.temporary_name(path)
        if process.run([*command, "-o", temporary]):
            raise PinguardError(f"{line.program} cannot assemble {source}, which holds stamps for the link")
        files.backdate(temporary)
        os.replace(temporary, path)
    return path


class Link(Audited):
    protection = DISPOSABLE

    def __init__(self, context: Context, line: CommandLine) -> None:
        self.output = line.output_path
        self._line, self._scratch, self._project = line, context.scratch, context.project
        self._listed: list[str] = []
        self._named = [path for path in inputs.named_on(line) if path != self.output]
        taken = inputs.without_references(inputs.read(self._named), has_sources=True)
        bare = {path: found.role for path, found in taken.binaries.items() if not found.stamps}
        self._has_lto = any(found.role == binary.LTO and not found.mapped for found in taken.binaries.values())
        self._archives = [path for path, role in bare.items() if role == binary.ARCHIVE]
        taken.findings.extend(
            linked.own_archive(path, fix) for path in self._archives if (fix := self._project.claim(path))
        )
        for path, role in bare.items():
            # The other archives with no stamp are third parties'. The note of an LTO object shows after the link.
            if role == binary.ARCHIVE or (role == binary.LTO and self._project.compiles(path)):
                del taken.binaries[path]
        self.audit = Audit(context, self.output, taken)
        self._sources, self._recorder = self._project.sources(context.scope.pins), record.Recorder()
        self._is_settled = True
        if self._sources:  # a first guess, which spares most links a second run
            self.audit.record = {name: of_file(path) or "" for name, path in self._chosen(self._sources).items()}
            self.audit.record.update(self._project.configured(self._sources))

    def _chosen(self, sources: record.Sources) -> dict[str, str]:
        chosen = record.select(sources, (*self._named, *self._listed, *self._line.response_files))
        return {name: path for name, path in chosen.items() if inputs.may_be_source(path)}

    def check(self) -> None:
        try:
            self.audit.check(self.audit.check_command(started_by(self._line, os.environ), self._named))
        except Rejected as error:
            for finding in error.report.findings:  # so that the next build compiles them again
                path = os.path.abspath(finding.file or "")
                is_ours = finding.code != "rule" if "/CMakeFiles/" in path else finding.code == "stale"
                if is_ours and path in self._named and self._project.compiles(path):
                    files.remove(path)
            raise

    def _to_carry(self) -> list[Stamp]:
        """Stamps that the linker would not put where strip and the loader leave them alone."""
        mapped = {stamp for found in self.audit.binaries.values() for stamp in found.mapped}
        mapped.update([self.audit.plan.stamp] * self._has_lto)
        return [stamp for stamp in self.audit.stamps() if stamp not in mapped and self._line.is_host_compiler]

    def run(self) -> int:
        self._carried = self._to_carry()
        self._carrier = [_carrier(self._scratch, self._line, self._carried)] if self._carried else []
        if self._sources:
            self._recorder.start()
        self._began = time.time_ns()
        line = (
            CommandLine([*self._line.args, *self._carrier], self._line.cwd, kinds.ROLES)
            if self._carrier
            else self._line
        )
        ran = running.run(line, self._scratch, {"close_fds": False})  # make's job server
        self._listed = ran.linked or []
        return ran.result.returncode

    def _drop_lto_cache(self) -> bool:
        """Its key leaves out what `.incbin` reads. True if there was one, and the link must run again."""
        before = self._line.words
        words = [re.sub(r",[^,]*(thinlto-cache-dir|plugin-opt[=,]cache-dir)=[^,]*", "", word) for word in before]
        words = [word for word in words if word != "-Wl" and not word.startswith("-flto-incremental=")]
        self._line = CommandLine(words, self._line.cwd, kinds.ROLES) if words != before else self._line
        return words != before

    def gather(self) -> None:
        audit = self.audit
        vouched = linked.gather(audit, self._line, self._listed, [*self._named, *self._carrier], self._began)
        try:
            embedded = device.examine(audit, [*vouched, *self._archives], (), bool(self._listed), self._drop_lto_cache)
        except Rejected:
            self._project.drop_holders()
            raise
        self._is_settled = embedded is not None
        if embedded and embedded.origins and self._has_lto:  # then `.incbin` is assembled here, not in the compile
            self._project.embeds(self.output, embedded.origins, None)
        if self._sources and embedded:
            taken = self._recorder.take(self._chosen(self._sources), self.output)
            self._is_settled, audit.record = (
                taken is not None,
                {**(taken or {}), **self._project.configured(self._sources)},
            )

    def finish(self) -> None:
        if self._project.receipts and self.audit.record is not None:
            self._project.receipts.save(self.output, receipt.of_record(self.audit.record))

    def stamp(self) -> bool:
        if not self._is_settled:
            return False
        if not self._line.is_host_compiler:
            self.audit.append()
        elif set(self._to_carry()) == set(self._carried):
            loose = [found for found in self.audit.binaries.values() if found.role != binary.ARCHIVE]
            self.audit.read_back([*(stamp for found in loose for stamp in found.mapped), *self._carried], self._has_lto)
        else:
            return False
        return True
