"""What a dependency is, and what was seen of it on this machine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Optional


class Identity(NamedTuple):
    """What a dependency is. Holds no path, so that it can go into a stamp."""

    value: str  # a commit or a version
    edited: str = ""
    alias: str = ""
    innerversion: str = ""
    timestamp: str = ""
    ran: bool = False  # whether the pin is a generator that the step ran
    abi: str = ""  # which of an install's builds for several C++ ABIs was chosen

    @property
    def names(self) -> tuple[str, ...]:
        return (self.value, self.alias) if self.alias else (self.value,)

    @property
    def build(self) -> str:
        return " ".join(filter(None, (self.innerversion, self.timestamp)))

    def is_build(self, globs: tuple[str, ...]) -> Optional[bool]:
        """Whether the timestamp or the innerversion matches one of the globs.

        The answer is True if there are no globs, and otherwise None if the identity has neither field.
        """
        if not globs:
            return True
        if not self.build:
            return None
        from fnmatch import fnmatchcase  # late: every load imports this module, and few pins name a build

        names = filter(None, (self.timestamp, self.innerversion))
        return any(fnmatchcase(name.lower(), glob.lower()) for name in names for glob in globs)

    def describe(self, match: str = "release") -> str:
        edited = self.edited and f"edited, {self.edited[:8]}"
        notes = (self.alias, self.abi, edited, self.build if match == "build" else "")
        return short(self.value) + "".join(f" ({note})" for note in notes if note)

    def has_another_abi_than(self, other: "Identity") -> bool:
        """Whether the two are built for different C++ ABIs. Such builds never go together, whatever `match` says."""
        return bool(self.abi and other.abi) and self.abi != other.abi


Identities = Sequence[tuple[str, Identity]]  # each with the name of its pin


class Observation(NamedTuple):
    """A dependency as found on this machine. Without an identity, `problem` and `fix` say why."""

    name: str
    location: str = ""  # as given, links unresolved
    origin: str = ""  # the variable or setting that gave the location
    identity: Optional[Identity] = None
    root: str = ""
    source: str = ""  # the file that the value was read from, or the program that printed it
    problem: str = ""
    fix: str = ""
    folders: tuple[str, ...] = ()  # real paths of the folders that belong to it
    files: tuple[str, ...] = ()  # a checkout's headers, relative to its root
    edits: tuple[str, ...] = ()
    build: str = ""  # tells builds of one version apart, where the identity cannot. No stamp holds it
    # If `source` is a script, a line that its --version printed. What a script runs can change unseen.
    answer: bytes = b""
    is_a_copy: bool = False  # whether it is a copy of a git pin's headers, known by its digest and with no history


def identities(seen: Mapping[str, Observation]) -> Identities:
    return [(name, one.identity) for name, one in seen.items() if one.identity]


def is_commit(text: str) -> bool:
    return len(text) in (40, 64) and not text.strip("0123456789abcdef")


def short(value: str) -> str:
    return value[:12] if is_commit(value) else value


def variable_stem(name: str) -> str:
    """PTO_ISA for pto-isa."""
    return name.upper().replace("-", "_").replace(".", "_")
