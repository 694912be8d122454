"""Reading the stamps of any file.

`describe` reads those that lie in a binary's own bytes. A file that has no room for them has a sidecar,
FILE.pinguard.json, which holds them together with a hash of the file. `Opened.read` returns both.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from pinguard.base import files
from pinguard.base.disk import Stat
from pinguard.base.errors import ChangedSinceStamped, Unreadable
from pinguard.base.folders import SIDECAR
from pinguard.binaries import archive, device, elf, macho
from pinguard.binaries.stamp import (
    ARCHIVE,
    DATA,
    LOADABLE,
    LTO,
    MAX_JSON_FILE,
    OBJECT,
    Binary,
    Linkage,
    Stamp,
    decode,
    dump_json,
    from_dict,
    load_json,
)
from pinguard.binaries.view import View, of_descriptor

_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def _describe_elf(parsed: elf.Elf) -> Binary:
    role, found = parsed.role, [(decode(text), is_mapped) for text, is_mapped in parsed.stamps()]
    added = tuple(decode(text) for text, _ in parsed.stamps(elf.OBJECT_SECTION))
    stamps = tuple(dict.fromkeys((*(stamp for stamp, _ in found), *added)))
    mapped = tuple(dict.fromkeys(stamp for stamp, is_mapped in found if is_mapped))
    if role == LTO:  # the linker keeps only the stamps that were compiled in, and none that was appended afterwards
        compiled_in = tuple(stamp for stamp in mapped if stamp.sources is None)
        return Binary(role, stamps, compiled_in, processor=parsed.processor)
    chips: tuple[str, ...] = (parsed.chip,) if parsed.is_aicore else ()
    if stamps and not chips and not any(stamp.chips for stamp in stamps):  # pinguard 0.3 recorded none
        chips = device.chips_in_sections(parsed)
    links = parsed.linkage() if role in LOADABLE else Linkage()
    return Binary(role, stamps, mapped, chips, in_objects=added, processor=parsed.processor, links=links)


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
            elif folder is None:
                raise Unreadable("a thin archive does not hold its members")
            else:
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
    """The role, the stamps and the linkage of the bytes in `view`. A thin archive's members lie in `folder`."""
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


def json_file(path: str, what: str) -> bytes:
    """The content of a sidecar or a manifest."""
    try:
        return files.read_bytes(path, MAX_JSON_FILE)
    except Unreadable as error:
        raise Unreadable(f"its {what} cannot be read: {error}") from None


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
        self.stat = Stat.of(status)  # opening the file made NFS ask its server, so this stat is current
        self.view = of_descriptor(self._descriptor, self.stat.size)

    def __enter__(self) -> Opened:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def read(self) -> Binary:
        """The file's stamps, from inside it and from its sidecar."""
        found, sidecar = describe(self.view, os.path.dirname(self.path)), sidecar_of(self.path)
        return with_sidecar(found, self.view, json_file(sidecar, "sidecar")) if sidecar else found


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
            return elf.Elf(opened.view).role if head.startswith(elf.MAGIC) else _describe_one(opened.view).role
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


def thin_members_among(paths: Iterable[str]) -> list[str]:
    """The files that the thin archives among `paths` stand for."""
    found = []
    for path in (path for path in paths if path.endswith(".a")):
        with suppress(Unreadable), Opened(path) as opened:
            members = archive.members(opened.view) if opened.view.head().startswith(archive.THIN) else ()
            found += [files.absolute(os.path.join(os.path.dirname(path), name)) for name, _ in members]
    return found
