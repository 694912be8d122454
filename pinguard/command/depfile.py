"""Making a compiler say what it read, and reading its answer."""

from __future__ import annotations

import os

from pinguard.command.line import CommandLine
from pinguard.system import files

_NARROW = ("-MMD", "--write-user-dependencies")


def request(line: CommandLine, scratch: str) -> tuple[list[str], str]:
    """The command, changed so that it lists every header that it reads, and where the list will be.

    A dependency file that the command already writes is shared, because a second -MF would suppress
    it. -MMD becomes -MD, because it hides -isystem headers and gcc lets it beat a later -MD.
    """
    hides = any(_widened(word) != word for word in line.words)
    args = [_widened(word) for word in line.words] if hides else list(line.args)
    passed = line.value("-Wp,-MD,") or line.value("-Wp,-MMD,")
    if passed:
        return args, line.path(passed.split(",")[0])
    named = line.value("-MF")
    if not line.has("-MD", "--write-dependencies", *_NARROW):
        return [*args, "-MD", *([] if named else ["-MF", scratch])], line.path(named or scratch)
    if named:
        return args, line.path(named)
    beside = os.path.splitext(line.output or os.path.basename(line.sources[0]))[0] + ".d"
    return [*args, "-MF", beside], line.path(beside)


def own(line: CommandLine) -> str | None:
    """The dependency file that the command has written for its build tool."""
    named = line.value("-MF")
    return line.path(named) if named and os.path.isfile(line.path(named)) else None


def _widened(word: str) -> str:
    if word.startswith("-Wp,-MMD,"):
        return word.replace("-MMD", "-MD", 1)
    return "-MD" if word in _NARROW else word


def parse(text: str) -> list[str]:
    """The prerequisites of every rule in `text`."""
    text = text.replace("\\\r\n", " ").replace("\\\n", " ")
    text = text.replace("\\ ", "\0").replace("\\#", "#").replace("\\:", ":").replace("$$", "$")
    names = []
    for rule in text.split("\n"):
        names += rule.partition(": ")[2].replace("\t", " ").rstrip("\r").split(" ")
    unique = list(dict.fromkeys(filter(None, names)))
    return [name.replace("\0", " ") for name in unique] if "\0" in text else unique


def read(path: str) -> list[str] | None:
    """None if the compiler wrote no list."""
    return parse(files.read_listing(path, missing_ok=True)) or None


def render(target: str, prerequisites: list[str]) -> bytes:
    def escaped(name: str) -> str:
        return name.replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#")

    return os.fsencode(f"{escaped(target)}: " + " \\\n ".join(map(escaped, prerequisites)) + "\n")


def extend(path: str, prerequisites: list[str]) -> None:
    """Adds to the first rule of a list that a compiler wrote."""
    rule, newline, rest = os.fsencode(files.read_listing(path)).replace(b"\\\n", b"").partition(b"\n")
    files.write_atomic(path, rule + render("", prerequisites)[1:].rstrip(b"\n") + newline + rest)
