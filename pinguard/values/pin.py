"""One dependency: what is required of it, what it is, and what was seen of it on this machine."""

from __future__ import annotations

from typing import NamedTuple

from pinguard.values import versions

CANN, PTOAS, DRIVER = VERSIONED = ("cann", "ptoas", "driver")
PTO_ISA = "pto-isa"


class Identity(NamedTuple):
    """What a dependency is. Holds no path, so that it can go into a stamp."""

    value: str  # a commit or a version
    edited: str = ""
    alias: str = ""
    innerversion: str = ""
    timestamp: str = ""
    ran: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return (self.value, self.alias) if self.alias else (self.value,)

    def agrees(self, other: Identity, match: str) -> bool:
        if match == "any":
            return True
        return (
            versions.same(self.alias or self.value, other.alias or other.value)
            and self.edited == other.edited
            and (match != "build" or self.build == other.build)
        )

    @property
    def build(self) -> str:
        return " ".join(filter(None, (self.innerversion, self.timestamp)))

    def describe(self, match: str = "release") -> str:
        notes = [self.alias, self.edited and f"edited, {self.edited[:8]}", match == "build" and self.build]
        return short(self.value) + "".join(f" ({note})" for note in notes if note)


class Pin(NamedTuple):
    """What pins.toml requires of one dependency, for some targets."""

    name: str
    accepts: tuple[str, ...] = ()  # one commit, or versions and ranges
    match: str = "release"
    path: str = ""
    headers: tuple[str, ...] = ()  # empty: the whole tree
    remotes: tuple[str, ...] = ()
    # Where the value lives: a file, and its TOML key path, its KEY, or () for the whole file.
    file: str = ""
    key: tuple[str | int, ...] = ()
    submodule: bool = False

    @property
    def is_git(self) -> bool:
        return self.name not in VERSIONED

    @property
    def required(self) -> str:
        return " or ".join(self.accepts)

    def describe(self) -> str:
        return " or ".join(map(short, self.accepts))

    def allows(self, identity: Identity) -> bool | None:
        if self.is_git:
            return identity.value in self.accepts and not identity.edited
        return versions.any_satisfies(identity.names, self.accepts)


class Observation(NamedTuple):
    """A dependency as found on this machine. Without an identity, `problem` and `fix` say why."""

    name: str
    location: str = ""  # as given, links unresolved
    origin: str = ""  # the variable or setting that gave the location
    identity: Identity | None = None
    root: str = ""
    source: str = ""  # the file that the value was read from, or the program that printed it
    problem: str = ""
    fix: str = ""
    folders: tuple[str, ...] = ()  # real paths of the folders that belong to it
    files: tuple[str, ...] = ()  # a checkout's headers, relative to its root
    edits: tuple[str, ...] = ()
    answer: bytes = b""  # what a ptoas that is a script printed: only asking again shows all that is behind it


def default_pin(name: str) -> Pin:
    """The settings that a pin has before pins.toml gives it any."""
    return Pin(name, headers=("include", "pkg_inc") if name == PTO_ISA else ())


def is_commit(text: str) -> bool:
    return len(text) in (40, 64) and not text.strip("0123456789abcdef")


def short(value: str) -> str:
    return value[:12] if is_commit(value) else value


def variable_stem(name: str) -> str:
    """PTO_ISA for pto-isa."""
    return name.upper().replace("-", "_").replace(".", "_")
