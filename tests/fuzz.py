"""Fuzzes the parsers that pinguard has of its own: `make fuzz`. Takes libFuzzer's options; needs Python 3.11.

The first byte of an input picks the parser. Any exception but a refusal, an input that takes more than
two seconds, or an allocation above 256 MB stops the run.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pinguard"]):
    from pinguard.base.disk import Disk
    from pinguard.base.errors import PinguardError, Unreadable
    from pinguard.base.identity import Observation
    from pinguard.binaries import elf, manifest, reader, stamp, writer
    from pinguard.binaries.reader import parse_sidecar
    from pinguard.binaries.stamp import pack_notes, unpack_notes
    from pinguard.binaries.view import of_bytes
    from pinguard.command import depfile, response
    from pinguard.judge.stamped import Judge
    from pinguard.pins import requirements
    from pinguard.pins.kinds import default_pin, ptoas
    from pinguard.pins.load import load

FROZEN = Path(__file__).parent / "fixtures/format-1"
JUDGE = Judge(load(str(FROZEN / "pins.toml")))
RAW = of_bytes((FROZEN / "raw.bin").read_bytes())
CANN = default_pin("cann")
CANN_FILES = ("aarch64-linux/ascend_toolkit_install.info", "version.cfg", "opp/version.info")
SCRATCH = tempfile.TemporaryDirectory()


def binary(data):
    found = reader.describe(of_bytes(data))
    JUDGE.binary(found)
    if data.startswith(elf.MAGIC) and elf.Elf(of_bytes(data)).names:
        writer.append_note(data, [stamp.Stamp(("a5",), "kernel", (), ()).encode()])


def note(data):
    for shared in (True, False):
        for text in unpack_notes(data, "little", shared):
            stamp.decode(text)


def cann_file(data):
    for index, name in enumerate(CANN_FILES):
        path = Path(SCRATCH.name, str(index), name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        CANN.kind.observe(Observation("cann", f"{SCRATCH.name}/{index}"), CANN, Disk(), False)


def text(data):
    depfile.parse(data.decode("latin-1"))
    response.split(data.decode("latin-1"))
    ptoas.version_in(data)


def requirement(data):
    requirements.value(data.decode("latin-1"), "torch", "requirements.txt")
    with contextlib.suppress(PinguardError):  # as when the new version is outside a range in the file
        requirements.with_value(data.decode("latin-1"), "torch", "requirements.txt", "2.11.0")


PARSERS = (binary, note, lambda data: parse_sidecar(data, RAW), cann_file, text, manifest.parse, requirement)


def one(data):
    with contextlib.suppress(Unreadable):
        PARSERS[sum(data[:1]) % len(PARSERS)](data[1:])


def seeds():
    objects = [(FROZEN / name).read_bytes() for name in ("appended.o", "header.o", "macho.o")]
    member = b"%-48s%-10d`\n" % (b"a.o/", len(objects[1]))
    fat = b"\xca\xfe\xba\xbe\0\0\0\1" + bytes(8) + (28).to_bytes(4, "big") + len(objects[2]).to_bytes(4, "big")
    yield from (b"\0" + data for data in (*objects, b"!<arch>\n" + member + objects[1], fat + bytes(4) + objects[2]))
    yield b"\1" + pack_notes([found.encode() for found in reader.describe(of_bytes(objects[0])).stamps], "little")
    yield b"\2" + (FROZEN / "raw.bin.pinguard.json").read_bytes()
    yield b"\3version=9.1.T500\ntoolkit_running_version=[7.7:8.1.RC1]\nVersion=9.2.0-beta.2\nversion_dir=cann\n"
    yield b"\4ptoas 0.57\nk.o: a\\ b.h \\\n 'c'\n"
    yield b"\5" + (FROZEN.parent / "release-0.3/vendor/pinguard.json").read_bytes()
    yield b"\6torch[a] >=2.5,==2.10.0+cpu ; python_version > '3' \\\n --hash=x # y\n-r other.txt\n"


if __name__ == "__main__":
    corpus = Path(SCRATCH.name, "corpus")
    corpus.mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([*sys.argv, "-seed=1", "-timeout=2", "-malloc_limit_mb=256", "-max_len=4096", str(corpus)], one)
    atheris.Fuzz()
