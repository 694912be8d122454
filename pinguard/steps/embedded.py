"""The files that the assembler has read for an `.incbin` or an `.include`, which no compiler lists."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from pinguard.base import files
from pinguard.base.errors import Unreadable
from pinguard.binaries import device, reader
from pinguard.command.line import CommandLine
from pinguard.steps.device_code import named_in


def _is_in(output: str, path: str) -> bool:
    try:
        with reader.Opened(path) as opened:
            return bool(opened.view.size and device.first_containing(opened.view, [output]))
    except Unreadable:
        return False


def read_by_the_assembler(line: CommandLine, code: Sequence[str], output: str) -> list[str]:
    """`code` is what was compiled. A file counts if a directive names it, or if the output holds its bytes.

    The second finds one whose name reaches the directive through a macro.
    """
    texts = (files.read_listing(path, missing_ok=True) for path in code)
    spelled = {name for text in texts for name in re.findall(r'\.inc(?:bin|lude)[ \t]*\\?"([^"\\\n]+)', text)}
    endings = tuple(os.path.join("/", re.sub(r"^(\.\.?/)*", "", name)) for name in spelled)
    named = (path for path in dict.fromkeys(named_in(line.words, code, line.cwd)) if path not in (output, *code))
    return [path for path in named if path.endswith(endings) or _is_in(output, path)]
