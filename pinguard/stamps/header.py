"""Source text through which a compiler writes stamps into its own output.

It is force-included in a compile whose object cannot take a note afterwards, and assembled as the carrier of a link.
"""

import os

from pinguard.stamps.notes import checked_size
from pinguard.system import files
from pinguard.system.digest import digest
from pinguard.system.folders import hooks_folder

_PLAIN = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,:=+[] ")
_LINE = 64


def _directives(text: str) -> list[str]:
    lines = [".balign 4", f".long 9, {checked_size(text)}, 1", '.asciz "pinguard"', ".balign 4, 0"]
    for start in range(0, len(text), _LINE):
        # Octal escapes keep users' text from ending a string or forming a trigraph or a comment.
        escaped = "".join(char if char in _PLAIN else f"\\{ord(char):03o}" for char in text[start : start + _LINE])
        lines.append(f'.ascii "{escaped}"')
    return [*lines, ".balign 4, 0"]


def render(texts: list[str]) -> bytes:
    lines = [line for text in texts for line in _directives(text)]
    quoted = ['    "' + line.replace("\\", "\\\\").replace('"', '\\"') + '\\n"' for line in lines]
    template = files.read_bytes(os.path.join(hooks_folder(), "stamp.h.in"))
    return template.replace(b"@ASSEMBLY@", "\n".join(lines).encode()).replace(b"@C@", "\n".join(quoted).encode())


def write(folder: str, texts: list[str]) -> str:
    """The path of a header that emits the encoded stamps `texts`. It is named after them."""
    path = os.path.join(folder, digest("\n".join(texts)) + ".h")
    if not os.path.exists(path):
        os.makedirs(folder, exist_ok=True)
        temporary = files.temporary_beside(path)
        files.write_new(temporary, render(texts))
        files.backdate(temporary)
        try:
            os.link(temporary, path)  # unlike a rename, leaves alone a copy that a compiler is reading
        except FileExistsError:
            pass
        except OSError:
            os.replace(temporary, path)
        files.remove(temporary)
    return path
