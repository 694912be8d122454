"""Reading the stamps of any file.

`describe` reads those that lie in a binary's own bytes. A file that has no room for them has a sidecar,
FILE.pinguard.json, which holds them together with a hash of the file. `Opened.read` returns both.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from pinguard.base import files
from pinguard.base.disk import Stat
from pinguard.base.errors import ChangedSinceStamped, Unreadable
from pinguard.base.folders import SIDECAR
from pinguard.binaries import archive, device, elf, macho
from pinguard.binaries.stamp import (
    ARCHIVE,
    DATA,
    LTO,
    MAX_JSON_FILE,
    OBJECT,
    PROGRAM,
    SHARED,
    Binary,
    Stamp,
    decode,
    dump_json,
    from_dict,
    load_json,
)
from pinguard.binaries.view import View, of_descriptor

_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def _role(parsed: elf.Elf) -> str:
    if parsed.is_aicore:
        return OBJECT
    if parsed.has_segment(elf.PT_INTERP):
        return PROGRAM
    if parsed.is_shared:
        return SHARED
    return LTO if b".gnu.lto_" in parsed.names else OBJECT


def _describe_elf(parsed: elf.Elf) -> Binary:
    role, found = _role(parsed), [(decode(text), is_mapped) for text, is_mapped in parsed.stamps()]
    added = tuple(decode(text) for text, _ in parsed.stamps(elf.OBJECT_SECTION))
    stamps = tuple(dict.fromkeys((*(stamp for stamp, _ in found), *added)))
    mapped = tuple(dict.fromkeys(stamp for stamp, is_mapped in found if is_mapped))
    if role == LTO:  # the linker takes the compiler's own code from it, and nothing that was added afterwards
        compiled_in = tuple(stamp for stamp in mapped if stamp.sources is None)
        return Binary(role, stamps, compiled_in, processor=parsed.processor)
    chips: tuple[str, ...] = (parsed.chip,) if parsed.is_aicore else ()
    if stamps and not chips and not any(stamp.chips for stamp in stamps):  # pinguard 0.3 recorded none
        chips = device.chips_in_sections(parsed)
    return Binary(role, stamps, mapped, chips, in_objects=added, processor=parsed.processor)


def _describe_one(view: View) -> Binary:
    head = view.head()
    if head.startswith(elf.MAGIC):
        return _describe_elf(elf.Elf(view))
    if macho.is_macho(head):
        return macho.describe(view)
    return Binary(LTO if head.startswith(_BITCODE) else DATA)


def describe_members(view: View, folder: str | None) -> list[tuple[str, Binary]]:
    """The name and the description of each member of an archive."""
    found = []
    for name, part in dict.fromkeys(archive.members(view)):  # a nested archive is named once for each of its members
        try:
            if part is not None:
                found.append((name, _describe_one(part)))
                continue
            if folder is None:
                raise Unreadable("a thin archive does not hold its members")
            with Opened(os.path.join(folder, name)) as member:
                found.append((name, describe(member.view)))
        except Unreadable as error:
            raise Unreadable(f"member {name}: {error}") from None
    return found


def _describe_archive(view: View, folder: str | None) -> Binary:
    found = describe_members(view, folder)
    bare: list[str] = []
    for name, one in found:
        bare += [name] if one.role == OBJECT and not one.stamps else one.bare
    return Binary(
        ARCHIVE,
        tuple(dict.fromkeys(stamp for _, member in found for stamp in member.stamps)),
        tuple(dict.fromkeys(stamp for _, member in found for stamp in member.mapped)),
        bare=tuple(bare),
        in_objects=tuple(dict.fromkeys(stamp for _, member in found for stamp in member.in_objects)),
    )


def describe(view: View, folder: str | None = None) -> Binary:
    """What `view` is. `folder` is where the members of a thin archive are looked for."""
    if not view.size:
        raise Unreadable("it is empty")
    return _describe_archive(view, folder) if view.head().startswith(archive.MAGICS) else _describe_one(view)


def _sha256(view: View) -> str:
    from pinguard.base.digest import sha256_of  # late: it loads OpenSSL, and most binaries have no sidecar

    return sha256_of(view.chunks())


def render_sidecar(stamps: list[Stamp], view: View) -> bytes:
    return dump_json(stamps, {"sha256": _sha256(view)})


def parse_sidecar(text: bytes, view: View) -> tuple[Stamp, ...]:
    data = load_json(text, "sidecar")
    if not isinstance(data.get("stamps"), list) or not isinstance(data.get("sha256"), str):
        raise Unreadable("its sidecar is damaged: a field is missing or has the wrong type")
    if data["sha256"].lower() != _sha256(view):
        raise ChangedSinceStamped("its sidecar belongs to other bytes: the file changed after it was stamped")
    return tuple(map(from_dict, data["stamps"]))


def with_sidecar(found: Binary, view: View, text: bytes) -> Binary:
    return found._replace(stamps=tuple(dict.fromkeys(found.stamps + parse_sidecar(text, view))), bare=())


def sidecar_of(path: str) -> str | None:
    """The sidecar beside `path`, or beside the file that it links to."""
    if os.access(path + SIDECAR, os.F_OK):
        return path + SIDECAR
    if os.path.islink(path) and os.access(os.path.realpath(path) + SIDECAR, os.F_OK):
        return os.path.realpath(path) + SIDECAR
    return None


class Opened:
    """A regular file, open for reading."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor, status = files.open_regular(path)
        self.stat = Stat.of(status)  # unlike one that is taken by the path, it has made NFS ask its server
        self.view = of_descriptor(self._descriptor, self.stat.size)

    def __enter__(self) -> Opened:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def read(self, parsed: elf.Elf | None = None) -> Binary:
        """The file's stamps, from inside it and from its sidecar."""
        found = _describe_elf(parsed) if parsed else describe(self.view, os.path.dirname(self.path))
        if (sidecar := sidecar_of(self.path)) is None:
            return found
        try:
            text = files.read_bytes(sidecar, MAX_JSON_FILE)
        except Unreadable as error:
            raise Unreadable(f"its sidecar cannot be read: {error}") from None
        return with_sidecar(found, self.view, text)


def read_file(path: str) -> Binary:
    with Opened(path) as opened:
        return opened.read()


def role_of(path: str) -> str | None:
    """What kind of binary the file is. None if it cannot be read."""
    try:
        with Opened(path) as opened:
            head = opened.view.head()
            if head.startswith(archive.MAGICS):
                return ARCHIVE
            return _role(elf.Elf(opened.view)) if head.startswith(elf.MAGIC) else _describe_one(opened.view).role
    except Unreadable:
        return None


def is_elf(path: str) -> bool:
    with Opened(path) as opened:
        return opened.view.head().startswith(elf.MAGIC)


def is_aicore(path: str) -> bool:
    """Whether an ELF file is device code."""
    with Opened(path) as opened:
        return elf.Elf(opened.view).is_aicore


def may_be_source(path: str) -> bool:
    """Whether the file is neither compiled code nor the output of a step."""
    return role_of(path) == DATA and sidecar_of(path) is None


def has_stamps(path: str, if_unreadable: bool = False) -> bool:
    try:
        return bool(read_file(path).stamps)
    except Unreadable:
        return if_unreadable


def thin_members(path: str) -> list[str]:
    """The files that a thin archive stands for. Empty for any other file."""
    try:
        with Opened(path) as opened:
            members = archive.members(opened.view) if opened.view.head().startswith(archive.THIN) else ()
            return [files.absolute(os.path.join(os.path.dirname(path), name)) for name, _ in members]
    except Unreadable:
        return []


def thin_members_among(paths: Iterable[str]) -> list[str]:
    return [member for path in paths if path.endswith(".a") for member in thin_members(path)]
