"""Stamps as source code, for an output that cannot take a note.

The compiler normally knows nothing of a stamp, which is appended to its output afterwards. So the same code can get
another stamp later, and a compiler cache can keep it across a bump. An appended note is not allocated, since in device
code that could shift the code that the device gets.

But the linker would not see a note that is appended to an object for LTO or in Mach-O. Such an object gets its stamp
through a force-included header, and is compiled again at each move. A link's carrier (link.py) is assembled from the
same text.
"""

from __future__ import annotations

import os

from pinguard.base import files
from pinguard.base.digest import digest
from pinguard.base.folders import hooks_folder
from pinguard.binaries.stamp import Stamp, checked_size

_PLAIN = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,:=+[] ")
_LINE = 64


def _directives(text: str) -> list[str]:
    lines = [".balign 4", f".long 9, {checked_size(text)}, 1", '.asciz "pinguard"', ".balign 4, 0"]
    for start in range(0, len(text), _LINE):
        # Octal escapes keep users' text from ending a string or forming a trigraph or a comment.
        escaped = "".join(char if char in _PLAIN else f"\\{ord(char):03o}" for char in text[start : start + _LINE])
        lines.append(f'.ascii "{escaped}"')
    return [*lines, ".balign 4, 0"]


def text_of(stamps: list[Stamp]) -> bytes:
    lines = [line for stamp in stamps for line in _directives(stamp.encode())]
    quoted = ['    "' + line.replace("\\", "\\\\").replace('"', '\\"') + '\\n"' for line in lines]
    template = files.read_bytes(os.path.join(hooks_folder(), "stamp.h.in"))
    return template.replace(b"@ASSEMBLY@", "\n".join(lines).encode()).replace(b"@C@", "\n".join(quoted).encode())


def write(folder: str, stamps: list[Stamp]) -> str:
    """The path of a header that emits the stamps. Other stamps give another path."""
    path = os.path.join(folder, digest("\n".join(map(Stamp.encode, stamps))) + ".h")
    if not os.path.exists(path):
        temporary = files.temporary_in(folder)
        files.write_if_changed(temporary, text_of(stamps))
        files.backdate(temporary)
        os.replace(temporary, path)
    return path
