"""The stamp, its JSON form, and the note that holds it in a binary. docs/stamp-format.md is the specification.

A note is three 32-bit words (the size of the owner's name, the size of the stamp, and a type), then the owner's name,
then the stamp. The last two are padded to four bytes. A linker joins its inputs' notes, perhaps with zeros between.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Optional

from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.identity import Identity, is_commit
from pinguard.base.targets import Target
from pinguard.binaries import facts
from pinguard.binaries.facts import Facts

ByteOrder = Literal["little", "big"]

FORMAT = 1
_DETAILS = tuple(name for name in Identity._fields if name not in ("value", "ran"))

# The roles of a binary
OBJECT = "object"  # compiled code that a later step takes in: object files, linked kernels
LTO = "lto"  # an object whose note appears only after the link
SHARED = "shared"
PROGRAM = "program"
ARCHIVE = "archive"
DATA = "data"
LOADABLE = (SHARED, PROGRAM)

AICORE = "AICore"  # the processor of device code
UNKNOWN_CHIP = "unknown"  # the family of an image whose header we do not know

MAX_STAMP = 64 << 10
MAX_JSON_FILE = 32 << 20  # a sidecar or a manifest
_MAX_NOTES = 32 << 20
_OWNER = b"pinguard\0"
_PADDED_OWNER = _OWNER + b"\0\0\0"
_TYPE = 1
_HEADER_SIZE = 12


class Stamp(NamedTuple):
    """What one build step was run with."""

    platforms: tuple[str, ...]
    artifact: str
    features: tuple[str, ...]
    pins: tuple[tuple[str, Identity], ...]
    flags: Optional[tuple[str, ...]] = None  # None: not a compile
    waived: tuple[tuple[str, str], ...] = ()  # code and subject
    project: str = ""
    # Which of the project's own files the step read, and a digest of each. Many are spread over several stamps.
    sources: Optional[frozenset[tuple[str, str]]] = None
    untraced: facts.Facts = frozenset()  # facts about the project's files that no tool listed (facts.py)
    chips: tuple[str, ...] = ()  # the chip families of the device code that the step wrote, by its ELF headers
    program: str = ""  # "ccec" if the device compiler ran this compile, under either name
    needs: tuple[str, ...] = ()  # the sonames of the shared libraries that had stamps when this link took them

    @property
    def generator(self) -> str:
        """The pin of the generator that the step ran, such as ptoas, or empty. Such a stamp holds that pin alone."""
        return next((name for name, identity in self.pins if identity.ran), "")

    @property
    def targets(self) -> list[Target]:
        return [Target(platform, self.artifact, frozenset(self.features)) for platform in self.platforms]

    def without_sources(self) -> "Stamp":
        return self._replace(project="", sources=None, untraced=frozenset())

    def to_dict(self) -> dict[str, Any]:
        optional = {
            "chips": list(self.chips),
            "program": self.program,
            "needs": list(self.needs),
            "waived": [{"code": code, "subject": subject} for code, subject in self.waived],
            "project": self.project,
            "untraced": facts.grouped(sorted(self.untraced)),
        }
        data: dict[str, Any] = {
            "format": FORMAT,
            "platforms": list(self.platforms),
            "artifact": self.artifact,
            "features": list(self.features),
            "pins": {name: identity_to_dict(identity) for name, identity in self.pins},
            **{key: value for key, value in optional.items() if value},
        }
        # For these two, an empty value says something that a missing one does not.
        if self.flags is not None:
            data["flags"] = list(self.flags)
        if self.sources is not None:
            data["sources"] = dict(sorted(self.sources))
        return data

    def encode(self) -> str:
        return json.dumps(self.to_dict(), sort_keys=True, separators=(",", ":"))


class Linkage(NamedTuple):
    """What a library or a program asks of the dynamic loader."""

    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: Optional[tuple[str, ...]] = None  # even an empty one turns every RPATH off
    soname: str = ""
    uses_defaults: bool = True  # False: linked with -z nodefaultlib


class Binary(NamedTuple):
    role: str
    stamps: tuple[Stamp, ...] = ()
    mapped: tuple[Stamp, ...] = ()  # those of the stamps that the loader maps into memory
    chips: tuple[str, ...] = ()  # chip families: of an AICore file, or of embedded images if no stamp names any
    bare: tuple[str, ...] = ()  # an archive's object members that have no stamp
    in_objects: tuple[Stamp, ...] = ()  # those of the stamps that lie in the section `elf.OBJECT_SECTION`
    processor: str = ""  # of an ELF file: "x86_64", "aarch64" or `AICORE`. Empty for any other
    socs: tuple[str, ...] = ()  # the short names under which an operator package has kernels
    links: Linkage = Linkage()


def identity_to_dict(identity: Identity) -> dict[str, Any]:
    value_key = "commit" if is_commit(identity.value) else "version"
    return {value_key if key == "value" else key: value for key, value in identity._asdict().items() if value}


def dump_json(stamps: Iterable[Stamp], fields: Mapping[str, object]) -> bytes:
    """A sidecar or a manifest."""
    data = {"format": FORMAT, "stamps": [stamp.to_dict() for stamp in stamps], **fields}
    return (json.dumps(data, sort_keys=True, indent=1) + "\n").encode()


def load_json(data: bytes, what: str) -> dict[str, Any]:
    """The object in `data`, which must be of a format that this version reads."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        raise Unreadable(f"its {what} is damaged: not JSON") from None
    return _of_known_format(value, what)


def _of_known_format(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict) or type(value.get("format")) is not int or value["format"] < 1:
        raise Unreadable(f"its {what} is damaged: no format number")
    if value["format"] > FORMAT:
        raise Unreadable(
            f"its {what} has format {value['format']}, newer than this pinguard reads ({FORMAT}); upgrade pinguard"
        )
    return value


def _typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError
    return value


def _strings(value: Any) -> tuple[str, ...]:
    return tuple(_typed(item, str) for item in _typed(value, list))


def _identity(data: Any) -> Identity:
    value_key = "commit" if "commit" in _typed(data, dict) else "version"
    details = {key: _typed(data.get(key, ""), str) for key in _DETAILS}
    return Identity(_typed(data.get(value_key, ""), str), ran=_typed(data.get("ran", False), bool), **details)


def _facts(data: Any) -> facts.Facts:
    for places in _typed(data, dict).values():
        for said in _typed(places, dict).values():
            "".join(_typed(said, list))  # raises unless all are strings
    return facts.flat(data)


def from_dict(value: Any) -> Stamp:
    data = _of_known_format(value, "stamp")
    try:
        stamp = Stamp(
            _strings(data["platforms"]),
            _typed(data["artifact"], str),
            _strings(data["features"]),
            tuple(sorted((name, _identity(pin)) for name, pin in _typed(data["pins"], dict).items())),
            _strings(data["flags"]) if "flags" in data else None,
            tuple(
                (_typed(item["code"], str), _typed(item["subject"], str))
                for item in _typed(data.get("waived", []), list)
            ),
            _typed(data.get("project", ""), str),
            frozenset(_typed(data["sources"], dict).items()) if "sources" in data else None,
            _facts(data["untraced"]) if "untraced" in data else frozenset(),
            _strings(data.get("chips", [])),
            _typed(data.get("program", ""), str),
            _strings(data.get("needs", [])),
        )
    except (KeyError, TypeError):
        raise Unreadable("its stamp is damaged: a field is missing or has the wrong type") from None
    if not stamp.platforms:
        raise Unreadable("its stamp is damaged: it names no platform")
    return stamp


def decode(data: bytes) -> Stamp:
    return from_dict(load_json(data, "stamp"))


def checked_size(text: str) -> int:
    if len(text) > MAX_STAMP:
        raise PinguardError(f"the stamp would pass the limit of {MAX_STAMP >> 10} KiB; shorten the flags")
    return len(text)


def check_total_size(sizes: Iterable[int]) -> None:
    if sum(sizes) > _MAX_NOTES:
        raise Unreadable(f"its notes are larger than the limit of {_MAX_NOTES >> 20} MiB")


def pack_notes(texts: list[str], order: ByteOrder) -> bytes:
    packed = []
    for text in texts:
        header = b"".join(word.to_bytes(4, order) for word in (len(_OWNER), checked_size(text), _TYPE))
        packed.append(header + _PADDED_OWNER + text.encode("ascii") + bytes(-len(text) % 4))
    return b"".join(packed)


def unpack_notes(data: bytes, order: ByteOrder, shared: bool = False) -> list[bytes]:
    """The distinct stamps in `data`. A `shared` area, a PT_NOTE segment, has other owners' notes too."""
    start = len(_OWNER).to_bytes(4, order)
    found: dict[bytes, None] = {}
    done = 0
    while (at := data.find(_PADDED_OWNER, done + _HEADER_SIZE) - _HEADER_SIZE) >= 0:
        size = int.from_bytes(data[at + 4 : at + 8], order)
        text_at = at + _HEADER_SIZE + len(_PADDED_OWNER)
        end = text_at + size
        if data[at : at + 4] != start or end > len(data) or (not shared and data[done:at].strip(b"\0")):
            raise Unreadable("its stamp note is damaged")
        if size > MAX_STAMP:
            raise Unreadable(f"its stamp is larger than the limit of {MAX_STAMP >> 10} KiB")
        found[data[text_at:end]] = None
        done = end
    if not shared and data[done:].strip(b"\0"):
        raise Unreadable("its stamp note is damaged")
    return list(found)


Entries = frozenset[tuple[str, str]]  # the name and the digest of each file that was read


class StampedSources(NamedTuple):
    """What the stamps of all the parts of a binary say of one project's own files."""

    entries: Entries = frozenset()
    facts: Facts = frozenset()


def by_project(stamps: Iterable[Stamp]) -> dict[str, StampedSources]:
    groups: dict[str, list[Stamp]] = {}
    for stamp in stamps:
        if stamp.sources is not None:
            groups.setdefault(stamp.project, []).append(stamp)
    return {
        project: StampedSources(
            frozenset().union(*(stamp.sources or () for stamp in group)),
            frozenset().union(*(stamp.untraced for stamp in group)),
        )
        for project, group in groups.items()
    }
