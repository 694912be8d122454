"""The link of objects that carry their own stamps: checks its inputs before, and reads every stamp back after."""

import os
from collections.abc import Callable

from pinguard.command.line import CommandLine
from pinguard.stamps import binary, header
from pinguard.stamps.stamp import Stamp
from pinguard.steps import inputs
from pinguard.steps.audit import Audit, Audited, Context
from pinguard.steps.output import DISPOSABLE
from pinguard.system import files, process
from pinguard.system.digest import digest
from pinguard.values.errors import PinguardError, Rejected

_TARGET_OPTIONS = ("-m", "-target", "--target", "-arch", "--sysroot", "-isysroot", "-B", "--gcc-toolchain")


def _carrier(scratch: str, line: CommandLine, stamps: list[Stamp]) -> str:
    """An object that holds `stamps` and nothing else. It stays, because the linker may list it as a dependency."""
    source = header.write(scratch, [stamp.encode() for stamp in stamps], ".S")
    target = [word for option in line.options if option[0].startswith(_TARGET_OPTIONS) for word in option]
    command = [line.program, *target, "-w", "-Wno-unused-command-line-argument", "-DPINGUARD_CARRIER", "-c", source]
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

    def __init__(self, context: Context, line: CommandLine, is_compiled_here: Callable[[str], bool]) -> None:
        """`is_compiled_here` tells the objects that this build makes, and would make again if they were gone."""
        self.output = line.output_path
        self._line, self._scratch, self._is_compiled_here = line, context.scratch, is_compiled_here
        self._named = [path for path in inputs.named_on(line) if path != self.output]
        taken = inputs.without_references(inputs.read(self._named), has_sources=True)
        bare = {path: found.role for path, found in taken.binaries.items() if not found.stamps}
        self._has_lto = binary.LTO in bare.values()
        for path, role in bare.items():
            # An archive with no stamp at all is a third party's. The note of an LTO object shows after the link.
            if role == binary.ARCHIVE or (role == binary.LTO and is_compiled_here(path)):
                del taken.binaries[path]
        self._binaries = list(taken.binaries.values())
        self.audit = Audit(context, self.output, taken)

    def check(self) -> None:
        try:
            self.audit.check(self.audit.check_command(self._line, self._named, os.environ.get("PATH", "")))
        except Rejected as error:
            for finding in error.report.findings:  # so that the next build compiles them again
                path = os.path.abspath(finding.file or "")
                if finding.code != "rule" and path in self._named and self._is_compiled_here(path):
                    files.remove(path)
            raise

    def _to_carry(self) -> list[Stamp]:
        """Stamps that the linker would not put where strip and the loader leave them alone."""
        mapped = {stamp for found in self._binaries for stamp in found.mapped}
        mapped.update([self.audit.plan.stamp] * self._has_lto)
        return [stamp for stamp in self.audit.stamps() if stamp not in mapped and self._line.is_host_compiler]

    def run(self, variables: dict[str, str]) -> int:
        carried = self._to_carry()
        return process.run(
            [*self._line.args, _carrier(self._scratch, self._line, carried)] if carried else self._line.args
        )

    def stamp(self) -> bool:
        if self._line.is_host_compiler:
            loose = [stamp for found in self._binaries if found.role != binary.ARCHIVE for stamp in found.mapped]
            self.audit.read_back([*loose, *self._to_carry()], and_more=self._has_lto)
        else:
            self.audit.append()
        return True
