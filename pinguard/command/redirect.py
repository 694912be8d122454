"""Making a command write its output to another folder, where that changes nothing in what it writes."""

from __future__ import annotations

from pinguard.command import GENERATOR, flags
from pinguard.command.line import CommandLine

# With these, the output's path goes into the output or into a file that is written along with it.
_TELLTALES = (
    *("-M", "-Wp,-M", "-gsplit-dwarf", "--coverage", "-coverage", "-fprofile", "-ftest-coverage", "-save-temps"),
    *("-fauto-profile", "-fbranch-probabilities", "-fmodule", "--save-temps", "--write-", "-frecord-", "-grecord-"),
)


def _place(line: CommandLine) -> int | None:
    """Where the output is among the arguments themselves, and not in a response file."""
    found = [
        at
        for at, word in enumerate(line.args)
        if at > len(line.launchers) and word == line.output and line.args[at - 1] == "-o"
    ]
    outputs = [option for option in line.options if option.output]
    return found[0] if len(found) == 1 and len(outputs) == 1 else None


def is_safe(line: CommandLine) -> bool:
    if line.is_for_macos or line.name.startswith("ld64"):
        return False
    is_known = line.is_known_tool or line.role == GENERATOR
    words = flags.words_of(line.options)
    tells = any(word.startswith(_TELLTALES) or "--dependency-file" in word or "-Map" in word for word in words)
    return is_known and not tells and not line.precompiles and _place(line) is not None


def to(line: CommandLine, output: str) -> list[str]:
    place = _place(line)
    return [output if at == place else word for at, word in enumerate(line.args)]
