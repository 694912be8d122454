"""What a file turned out to be, and the stamps in it."""

from typing import NamedTuple

from pinguard.stamps.stamp import Stamp

# Roles
OBJECT = "object"  # compiled code that a later step takes in: object files, linked kernels
LTO = "lto"  # an object whose note appears only after the link
SHARED = "shared"
PROGRAM = "program"
ARCHIVE = "archive"
DATA = "data"
LOADABLE = (SHARED, PROGRAM)

AICORE = "AICore"  # the processor of device code
UNKNOWN_CHIP = "unknown"  # the family of an image whose header we do not know


class Binary(NamedTuple):
    role: str
    stamps: tuple[Stamp, ...] = ()
    mapped: tuple[Stamp, ...] = ()  # those of the stamps that the loader maps into memory
    chips: tuple[str, ...] = ()  # by the header of an AICore file, or of images whose chips no stamp names
    bare: tuple[str, ...] = ()  # an archive's object members that have no stamp
    in_objects: tuple[Stamp, ...] = ()  # those of the stamps that lie in the section `elf.OBJECT_SECTION`
    processor: str = ""  # of an ELF file, where it is one that users have
    socs: tuple[str, ...] = ()  # the short names under which an operator package has kernels
