"""The two stampers: `ForTheLink` for a host compile in a CMake target, and `Appended` for any other step.

The compiler normally knows nothing of a stamp, which is appended to its output afterwards. So the same code can get
another stamp later, and a compiler cache can keep it across a bump. Only an object that cannot take a note gets its
stamp through a force-included header, and is compiled again at each move. That is an object for LTO or in Mach-O,
where the linker would not see an appended note.

Each object has a stamp of its own, so an old object keeps its old stamp, and a link of old and new objects is noticed.
An appended note is not allocated, since in device code that could shift the code that the device gets.
"""

from __future__ import annotations

import os
from typing import Protocol

from pinguard.base import files
from pinguard.base.digest import digest
from pinguard.base.folders import SIDECAR, hooks_folder
from pinguard.binaries import elf, reader, writer
from pinguard.binaries.stamp import LTO, StampedSources, checked_size
from pinguard.steps.job import Job
from pinguard.steps.lazy_audit import LazyAudit
from pinguard.steps.runner import Ran
from pinguard.steps.sequence import RunAgain

_PLAIN = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,:=+[] ")
_LINE = 64


def _directives(text: str) -> list[str]:
    lines = [".balign 4", f".long 9, {checked_size(text)}, 1", '.asciz "pinguard"', ".balign 4, 0"]
    for start in range(0, len(text), _LINE):
        # Octal escapes keep users' text from ending a string or forming a trigraph or a comment.
        escaped = "".join(char if char in _PLAIN else f"\\{ord(char):03o}" for char in text[start : start + _LINE])
        lines.append(f'.ascii "{escaped}"')
    return [*lines, ".balign 4, 0"]


def stamps_as_source(texts: list[str]) -> bytes:
    lines = [line for text in texts for line in _directives(text)]
    quoted = ['    "' + line.replace("\\", "\\\\").replace('"', '\\"') + '\\n"' for line in lines]
    template = files.read_bytes(os.path.join(hooks_folder(), "stamp.h.in"))
    return template.replace(b"@ASSEMBLY@", "\n".join(lines).encode()).replace(b"@C@", "\n".join(quoted).encode())


def write_stamps_as_source(folder: str, texts: list[str]) -> str:
    """The path of a header that emits the encoded stamps `texts`. It is named after them."""
    path = os.path.join(folder, digest("\n".join(texts)) + ".h")
    if not os.path.exists(path):
        os.makedirs(folder, exist_ok=True)
        temporary = files.temporary_beside(path)
        files.write_new(temporary, stamps_as_source(texts))
        files.backdate(temporary)
        try:
            os.link(temporary, path)  # unlike a rename, leaves alone a copy that a compiler is reading
        except FileExistsError:
            pass
        except OSError:
            os.replace(temporary, path)
        files.remove(temporary)
    return path


class Stamper(Protocol):
    def options(self, audit: LazyAudit, scratch: str) -> tuple[list[str], str]:
        """What to add to the command, and the header that this names, if any."""

    def stamp(self, audit: LazyAudit, ran: Ran, sources: StampedSources | None) -> None: ...


def _header(audit: LazyAudit, scratch: str) -> str:
    """Writes the header that holds the step's stamps, and returns its path. Other stamps give another path."""
    return write_stamps_as_source(scratch, [stamp.encode() for stamp in audit.stamps(None)])


class Appended:
    """In a note or a sidecar, with the stamps of the inputs. The judge sees the whole before it is written."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def options(self, audit: LazyAudit, scratch: str) -> tuple[list[str], str]:
        line = self._job.line
        if not (line.is_for_macos and line.takes_compiler_options and audit.full().intent.compiles):
            return [], ""
        path = _header(audit, scratch)  # Mach-O takes no note later
        return ["-include", path], path

    def stamp(self, audit: LazyAudit, ran: Ran, sources: StampedSources | None) -> None:
        audit.full().stamp_output(sources, self._job.sidecar, self._job.line.links, ran.restamped is not None)


def _takes_a_note(path: str) -> bool:
    with reader.Opened(path) as opened:
        return opened.view.head().startswith(elf.MAGIC) and reader.describe(opened.view).role != LTO


class ForTheLink:
    """In a section of the object's own, which the link of a CMake target judges and merges (link.py)."""

    def __init__(self, job: Job) -> None:
        self._line, self._output = job.line, job.output
        self._needs_a_header = job.line.optimizes_at_link or job.line.is_for_macos or job.line.has("-S")

    def options(self, audit: LazyAudit, scratch: str) -> tuple[list[str], str]:
        options = []
        if self._line.precompiles and self._output.endswith(".pch"):
            options += ["-Xclang", "-fno-pch-timestamp"]  # or clang refuses it once a header has been touched
        path = _header(audit, scratch) if self._needs_a_header else ""
        # Last, because gcc uses a precompiled header only if it comes first. Relative, for shared caches.
        return [*options, "-include", os.path.relpath(path)] if path else options, path

    def stamp(self, audit: LazyAudit, ran: Ran, sources: StampedSources | None) -> None:
        output = self._output
        if ran.stamp_header and _header(audit, os.path.dirname(ran.stamp_header)) != ran.stamp_header:
            raise RunAgain  # the audit has since met a waived finding, or an input that has stamps
        if not os.path.isfile(output):
            return
        if self._line.precompiles:
            os.utime(output)  # it gets no stamp, so a restamp is only a new date
            return
        if not (ran.stamp_header or _takes_a_note(output)):  # an option or a wrapper that we do not know has made it so
            self._needs_a_header = True
            raise RunAgain
        stamps = audit.stamps(sources)
        if ran.stamp_header and stamps == audit.stamps(None):
            files.remove(output + SIDECAR)
        elif reader.is_elf(output):
            writer.write_to_object(output, stamps, ran.restamped is not None)
        else:
            writer.write(output, stamps, force_sidecar=True)
