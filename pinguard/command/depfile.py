"""Making a compiler say what it read, and reading its answer.

A compile for the host and a device makes a pass for each, and its dependency file lists only the host's headers. But
clang, and so bisheng, appends the headers of every pass to a *report* file, if two environment variables ask for that.
The variables also reach a compiler that a script starts.
"""

from __future__ import annotations

import os
import re

from pinguard.base import files
from pinguard.command.line import CommandLine

_NARROW = ("-MMD", "--write-user-dependencies")
_SWITCHES = ("-MD", "--write-dependencies", *_NARROW)


def _destination(line: CommandLine) -> str | None:
    """The dependency file that the command itself asks for, spelled as in the command. None if it asks for none."""
    passed = line.value("-Wp,-MD,") or line.value("-Wp,-MMD,")
    if passed:
        return passed.split(",")[0]
    if line.value("-MF") or not line.has(*_SWITCHES):
        return line.value("-MF")
    return os.path.splitext(line.output or os.path.basename(line.sources[0]))[0] + ".d"


def own(line: CommandLine) -> str | None:
    """The path of the dependency file that the command writes for a build tool. None for a device or a FIFO."""
    named = _destination(line) if line.sources else None
    return line.path(named) if named and named != "-" and not files.is_special(line.path(named)) else None


def _widened(word: str) -> str:
    if word.startswith("-Wp,-MMD,"):
        return word.replace("-MMD", "-MD", 1)
    return "-MD" if word in _NARROW else word


def request(line: CommandLine, scratch: str) -> tuple[list[str], str]:
    """The command, changed so that it lists every header that it reads, and where the list will be.

    A dependency file that the command already writes is shared, because a second -MF would suppress
    it. -MMD becomes -MD, because it hides -isystem headers and gcc lets it beat a later -MD.
    """
    args = list(map(_widened, line.args))
    if any(_widened(word) != word and word not in line.args for word in line.words):  # one is in a response file
        args = list(map(_widened, line.words))
    listing = own(line) or scratch
    if line.value("-Wp,-MD,") or line.value("-Wp,-MMD,"):
        if listing == scratch:
            args = [f"-Wp,-MD,{scratch}" if word.startswith("-Wp,-MD,") else word for word in args]
        return args, listing
    if not line.has(*_SWITCHES):
        args.append("-MD")
    if listing == scratch:
        args += ["-MF", scratch]
    elif not line.value("-MF"):
        args += ["-MF", _destination(line) or scratch]
    return args, listing


def pass_on(line: CommandLine, listing: str) -> None:
    """Copies the dependency file `listing` to the device, FIFO or standard output that the command named, if any."""
    named = _destination(line) if line.sources else None
    if named and not own(line) and os.path.isfile(listing):
        with open("/dev/stdout" if named == "-" else line.path(named), "ab") as stream:
            stream.write(files.read_bytes(listing, 1 << 30))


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
    """The prerequisites in a dependency file. None if the compiler wrote no list."""
    return parse(files.read_listing(path, missing_ok=True)) or None


def request_report(path: str) -> dict[str, str]:
    return {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": path}


def read_report(path: str) -> list[str] | None:
    """The headers in a report. None if the compiler wrote none; one that reads no header leaves an empty file."""
    if not os.path.exists(path):
        return None
    names = re.sub(r'\\([\\"])', r"\1", files.read_listing(path)).split("\n")
    return list(dict.fromkeys(name.removeprefix("./") for name in names if name))


def _escaped(name: str) -> str:
    return name.replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#")


def _joined(prerequisites: list[str]) -> str:
    return " \\\n ".join(map(_escaped, prerequisites))


def render(target: str, prerequisites: list[str]) -> bytes:
    return os.fsencode(f"{_escaped(target)}: {_joined(prerequisites)}\n")


def write_in_place_of_the_compiler(line: CommandLine, prerequisites: list[str]) -> None:
    """Writes the dependency file of a skipped compile.

    Ninja deletes that file after reading it, and expects a new one each time.
    """
    path = own(line)
    if path is None:
        return
    targets = []
    for option in line.starting_with("-MT", "-MQ"):
        is_quoted = option.word.startswith("-MQ")
        targets.append(_escaped(option.value("-MQ")) if is_quoted else option.value("-MT"))
    text = f"{' '.join(targets) or _escaped(line.output or '')}: {_joined(prerequisites)}\n"
    if line.has("-MP"):
        text += "".join(f"{_escaped(name)}:\n" for name in prerequisites[1:])
    files.write_if_changed(path, os.fsencode(text))


def extend(path: str, prerequisites: list[str], may_vanish: bool = False) -> None:
    """Adds prerequisites to the first rule of a dependency file that a compiler wrote.

    With `may_vanish`, each also gets an empty rule, because make stops at a missing file that has no rule.
    """
    rule, newline, rest = files.read_listing(path).replace("\\\n", "").partition("\n")
    if may_vanish:
        rest += "".join(f"\n{_escaped(name)}:\n" for name in prerequisites)
    files.write_atomic(path, os.fsencode(f"{rule} {_joined(prerequisites)}{newline}{rest}"))
