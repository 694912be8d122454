"""The ptoas assembler, which writes a kernel's source. Its versions follow PEP 440."""

import os
from collections.abc import Iterator

from pinguard.base import files, text, versions
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.identity import Identity, Observation
from pinguard.base.targets import KERNEL, Target
from pinguard.command import GENERATOR
from pinguard.pins.kinds import pep440
from pinguard.pins.kinds.kind import ON_PATH, Kind, Pin

_LAYOUTS = ("ptoas", "ptoas.sh", "bin/ptoas")
_BEHIND_THE_SCRIPT = ("ptoas/ptoas", "ptoas/bin/ptoas")


def version_in(output: bytes) -> tuple[str, bytes]:
    """The version, and the line that gives it.

    Raises for `ptoas unknown`, and for `ptoas vmi 0.1.6`, whose numbers are another product line's.
    """
    lines = [line.strip() for line in output.splitlines() if line.lower().split()[:1] == [b"ptoas"]]
    for line in lines:
        words = [word for word in text.decode(line).split()[1:] if word.lower() != "version"]
        if words and versions.parse(words[0]):
            return versions.normalize(words[0]), line
    said = text.decode(lines[0] if lines else output).strip()
    raise Unreadable(f"it printed {said[:200]!r}, which is not the version of a ptoas release")


class Ptoas(Kind):
    name = title = "ptoas"
    order = pep440
    # To write an object, ptoas runs a compiler on headers. It finds each of those pins by the first of these variables
    # that is set.
    consults = {"cann": ("ASCEND_HOME_PATH",), "pto-isa": ("PTO_ISA_PATH", "PTO_ISA_ROOT")}
    programs, role = ("ptoas", "ptoas.sh"), GENERATOR

    def is_used_by(self, target: Target) -> bool:
        return target.artifact == KERNEL

    def defaults(self, pin: Pin, disk: Disk) -> Iterator[tuple[str, str]]:
        folders = filter(None, (disk.getenv("PATH") or "").split(os.pathsep))
        return ((os.path.abspath(os.path.join(folder, self.name)), ON_PATH) for folder in folders)

    def not_found(self, pin: Pin, unset: str) -> tuple[str, str]:
        return f"not found: {unset}, and there is none on PATH", "install ptoas and set PTOAS_ROOT"

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        from pinguard.base import program_version  # a load must not pay for subprocess

        location = place.location
        is_folder = disk.is_folder(location)
        candidates = [os.path.join(location, name) for name in _LAYOUTS] if is_folder else [location]
        for path in candidates:
            disk.note(path)
            if files.is_program(path):
                break
        else:
            return self.failed(place, f"has no executable {', '.join(_LAYOUTS)}")
        root = os.path.realpath(location)
        root = root if is_folder else os.path.dirname(root).removesuffix("/bin") or "/"
        place = place._replace(root=root, source=path, folders=(root,) if is_folder else ())
        try:
            answer = program_version.ask(
                path, self.name, root if is_folder else None, self.variables(pin.name), disk, ask_again
            )
            version, line = version_in(answer.output)
        except Unreadable as error:
            return self.failed(place, f"gave no version through `{path} --version`: {error}")
        return place._replace(
            identity=Identity(version), build=answer.build, answer=line if files.is_script(path) else b""
        )

    def paths(self, seen: Observation) -> list[str]:
        return [seen.source, *seen.folders]  # the root of one on PATH may be all of /usr

    def program(self, seen: Observation, name: str) -> str:
        return seen.source

    def owns_program(self, seen: Observation, path: str) -> bool:
        """Whether `path` is this install's ptoas. The folder does not tell: another ptoas may lie below its root."""
        own = (os.path.join(folder, name) for folder in seen.folders for name in (*_LAYOUTS, *_BEHIND_THE_SCRIPT))
        return os.path.realpath(path) in map(os.path.realpath, (seen.source, *own))
