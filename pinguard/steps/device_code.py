"""The evidence about device code in an output: which compiler signed it, and which images it embeds."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from pinguard.base import files, program_version
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding
from pinguard.base.identity import Observation
from pinguard.binaries import archive, device, elf, macho, reader
from pinguard.binaries.device import COMPILERS_SECTIONS, first_containing, signatures
from pinguard.binaries.stamp import ARCHIVE, LOADABLE, UNKNOWN_CHIP
from pinguard.binaries.view import View, of_bytes
from pinguard.command import COMPILER
from pinguard.judge import chips
from pinguard.judge.stamped import unreadable
from pinguard.pins.kinds.kind import Kind
from pinguard.steps.audit import Audit
from pinguard.steps.inputs import Inputs
from pinguard.steps.job import Judged

_FIX = "build that kernel through pinguard_command or `pinguard wrap`, with SIDECAR if its bytes must stay as they are"


def device_compilers(audit: Audit) -> Iterator[tuple[Kind, Observation]]:
    found = ((audit.pins.kind(name), seen) for name, seen in audit.plan.used.items())
    return ((kind, seen) for kind, seen in found if kind.role == COMPILER and seen.identity)


def signs_with(kind: Kind, seen: Observation, ask_again: bool = False) -> set[bytes]:
    """The signatures that its compilers print for --version, and leave in the .comment of what they make."""
    found: set[bytes] = set()
    for path in filter(files.is_program, (kind.program(seen, name) for name in kind.programs)):
        with suppress(Unreadable):
            answer = program_version.ask(path, os.path.basename(path), None, (), Disk(), ask_again)
            found |= signatures(of_bytes(answer.output))
    return found


def judge_signatures(
    audit: Audit, signed: set[bytes], is_aicore: bool, vouched: Sequence[str], is_whole: bool, name: str = ""
) -> None:
    """Refuses an output that was signed by another device compiler than the observed one.

    A signature that also occurs in a `vouched` file is accepted: it was judged with that input, or is a third party's.
    `name` is the file to name in a finding, if the output is a folder.
    """
    for kind, seen in device_compilers(audit):
        ours = signs_with(kind, seen) if signed else set()
        foreign = sorted(one for one in signed - ours if not first_containing(of_bytes(one), vouched))
        if foreign:
            ours = signs_with(kind, seen, ask_again=True)
        if foreign and not ours:
            problem = f"no compiler of {seen.root} gives its signature, so whether one of them made this is unknown"
            audit.lacks_evidence(problem, f"repair {kind.program(seen, kind.programs[0])}, whose --version must answer")
        elif not ours.issuperset(foreign) and (is_whole or ours.isdisjoint(signed)):
            found, wanted = os.fsdecode(next(one for one in foreign if one not in ours)), os.fsdecode(min(ours))
            reason = f"it was compiled by {found!r}, but the compiler of {seen.root} is {wanted!r}"
            fix = f"make the command run {kind.program(seen, kind.programs[0])}"
            audit.enforce([Finding("shadowed", seen.name, reason, fix, name or audit.name, wanted, found)])
        elif is_aicore and not signed and not audit.takes_code:
            audit.lacks_evidence(
                "its .comment names no compiler, so which one made it is unknown", "compile without -fno-ident"
            )


class Image(NamedTuple):
    offset: int
    view: View
    chip: str
    is_compilers: bool  # the compiler made this image along with the file around it, and did not read it from a file


def _origins(images: Sequence[Image], candidates: Iterable[str]) -> dict[Image, str]:
    """For each image, the first candidate that begins with it. A kernel's file may be padded to a fixed size."""
    by_head: dict[bytes, list[Image]] = {}
    for image in images:
        by_head.setdefault(image.view.head(), []).append(image)
    found: dict[Image, str] = {}
    for path in candidates if images else ():
        with suppress(Unreadable), reader.Opened(path) as opened:
            alike = (image for image in by_head.get(opened.view.head(), ()) if image not in found)
            found.update({image: path for image in alike if opened.view.has_at(0, image.view)})
        if len(found) == len(images):
            break
    return found


def _files_around(audit: Audit, near: Iterable[str]) -> list[str]:
    paths = [
        os.path.join(folder, name)
        for folder in dict.fromkeys(map(os.path.dirname, near))
        for name in files.list_folder(folder)
    ]
    top = audit.project.folders[0]
    return paths + [f"{top}/{name}" for name in Disk().files_below(top, lambda name: os.path.basename(name) != ".git")]


def _with_own_stamps(audit: Audit, images: list[Image], known: dict[Image, str]) -> tuple[Inputs, list[Image]]:
    """The images that have stamps, as inputs; and those that have none and that no guarded compile made."""
    taken, bare = Inputs({}, []), []
    for image in images:
        name = known.get(image) or f"{audit.output}, the device image at {image.offset:#x}"
        try:
            found = reader.describe(image.view)
        except Unreadable as error:
            taken.findings.append(unreadable(error, files.shown(name)))
            continue
        if found.stamps:
            taken.binaries[name] = found._replace(mapped=())
        elif not image.is_compilers:
            bare.append(image)
    return taken, bare


def _unstamped(audit: Audit, image: Image, origin: str | None) -> Finding:
    what = files.shown(origin) if origin else f"a device image of {image.view.size} bytes"
    inside = first_containing(image.view, audit.binaries)
    through = f" (through {files.shown(inside)})" if inside else ""
    reason = f"it embeds {what}{through}, which has no stamp, so what that was built from is unknown"
    fix = audit.project.fix_for_unstamped(origin) if origin else ""
    return Finding("unstamped", "unstamped", reason, fix or _FIX, audit.name)


def _take_images(
    audit: Audit, images: list[Image], known: dict[Image, str], vouched: Sequence[str], is_linked: bool
) -> None:
    """Adds the stamps of each embedded image to the step's. An image with none is refused if the output is linked."""
    taken, bare = _with_own_stamps(audit, images, known)
    # The images of a stamped library were judged when it was linked. Those of an object or an archive were not.
    unlinked = {path for path, found in audit.binaries.items() if found.role not in LOADABLE}
    excused = [path for path in vouched if path not in unlinked]
    bare = [image for image in bare if not first_containing(image.view, excused)]
    around = [*known.values(), *(_files_around(audit, [audit.output, *audit.binaries]) if bare and is_linked else ())]
    for image, path in _origins(bare, filter(reader.has_stamps, filter(reader.sidecar_of, around))).items():
        taken.binaries[path] = reader.read_file(path)._replace(mapped=())
        bare.remove(image)
    if is_linked:
        origins = _origins(bare, around)
        taken.findings.extend(_unstamped(audit, image, origins.get(image)) for image in bare)
    audit.take(taken)


def _signatures_of(view: View) -> set[bytes]:
    sections = elf.Elf(view).stored() if view.head().startswith(elf.MAGIC) else []
    comments = (view.part(start, end - start) for name, start, end in sections if name == b".comment")
    return {line for comment in comments for line in signatures(comment)}


def _came_signed(image: View, audit: Audit, signed: set[bytes]) -> bool:
    """Whether the object that brought the image has a compiler's signature. A section's name alone proves nothing."""
    path = first_containing(image, audit.binaries)
    if path is None:
        return bool(signed)
    with reader.Opened(path) as opened:
        is_archive = audit.binaries[path].role == ARCHIVE
        parts = [part for _, part in archive.members(opened.view) if part] if is_archive else [opened.view]
        return all(_signatures_of(part) for part in parts if part.contains(image))


def _signed_images(audit: Audit, view: View, vouched: Sequence[str], is_whole: bool) -> tuple[list[Image], str]:
    """Judges the output's signatures. Returns the images inside it, and its own chip if it is one itself."""
    if not view.head().startswith(elf.MAGIC):
        found = device.images(view) if macho.is_macho(view.head()) else ()
        return [Image(offset, one.view, one.chip, False) for offset, one in found], ""
    parsed, signed = elf.Elf(view), _signatures_of(view)
    judge_signatures(audit, signed, parsed.is_aicore, vouched, is_whole)
    spans = [range(start, end) for name, start, end in parsed.stored() if name in COMPILERS_SECTIONS]
    can_sign, images = spans and any(signs_with(*one) for one in device_compilers(audit)), []
    for offset, one in () if parsed.is_aicore else device.images(view):
        is_compilers = any(offset in span for span in spans) and (not can_sign or _came_signed(one.view, audit, signed))
        images.append(Image(offset, one.view, one.chip, is_compilers))
    return images, parsed.chip


def _take_chips(audit: Audit, families: set[str], is_linked: bool) -> None:
    """Puts the chips of the output's images into the step's stamp, unless its inputs' stamps name them all."""
    said = {family for stamp in audit.input_stamps() for family in stamp.chips}
    if audit.takes_code:
        said.add(UNKNOWN_CHIP)  # the flags in the inputs' stamps may tell which chip that is
    audit.chips = () if families <= said else tuple(sorted(families))
    own = audit.plan.stamp._replace(chips=audit.chips)
    found = chips.of_step(audit.pins, own)
    # Check that a linked output has code for its platforms: a linker leaves out an archive's unused members, but their
    # stamps are kept. Skip that if an input is another artifact, since an embedded kernel may have no ELF header to
    # find it by.
    if is_linked and all(stamp.artifact == own.artifact for stamp in audit.input_stamps()):
        found = found or chips.with_no_code(audit.pins, families, own.platforms)
    audit.enforce(one._replace(file=audit.name) for one in found)


def examine(
    audit: Audit,
    vouched: Sequence[str],
    candidates: Iterable[str] = (),
    is_whole: bool = True,
    go_past_caches: Callable[[], None] | None = None,
) -> Judged:
    """Judges the device code in the step's output, and returns what that alone tells of the step.

    `vouched` are the binaries that went in: the step's judged inputs, and those of the toolchain and of third parties.
    `is_whole` is false if more binaries may have gone in. `candidates` are the files that the images may have been
    taken from. An image that equals no known file may be an old one out of a cache. `go_past_caches` is then called,
    and raises `RunAgain` if a cache may have answered.
    """
    with ExitStack() as stack:  # the images are read from the output for as long as it is open
        try:
            view = stack.enter_context(reader.Opened(audit.output)).view
            images, own = _signed_images(audit, view, vouched, is_whole)
            is_linked = bool(images) and reader.describe(view).role in LOADABLE
        except Unreadable:
            return Judged(compiles=False)  # stamping it will say what is wrong
        read = [image for image in images if not image.is_compilers]
        known = _origins(read, (path for group in (audit.project.command_outputs(), candidates) for path in group))
        if len(known) < len(read) and go_past_caches:
            go_past_caches()
        if images:
            _take_images(audit, images, known, vouched, is_linked)
    _take_chips(audit, {own} if own else {image.chip for image in images}, is_linked)
    return Judged(
        compiles=False,
        has_unknowns=len(known) < len(read),
        embedded=list(dict.fromkeys(known.values())),
        has_own_device_code=len(known) < len(images),
    )
