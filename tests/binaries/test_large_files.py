"""An output is searched and stamped piece by piece, since it may not fit into memory."""

import io
import tracemalloc

import pytest

from pinguard import build
from pinguard.binaries import device, elf, reader, writer
from pinguard.binaries.stamp import Stamp
from pinguard.binaries.view import of_bytes, of_stream

import standin
from support import KERNEL, run, write

SIZE = 16 << 20
LARGE = f'{KERNEL}asm(".pushsection .rodata\\n.zero {SIZE}\\n.popsection");\n'


def takes_little_memory(function, *args, **options):
    tracemalloc.start()
    try:
        result = function(*args, **options)
        assert tracemalloc.get_traced_memory()[1] < SIZE
    finally:
        tracemalloc.stop()
    return result


@pytest.mark.parametrize("offset", [0, 4090, 4095, 4096, 12285, (2 << 20) - 4098])
def test_a_search_finds_what_lies_across_two_chunks_once(offset):
    assert list(of_bytes(bytes(offset) + b"needle" + bytes(9)).find(b"needle")) == [offset]


def test_a_file_in_a_wheel_is_unpacked_once_for_a_search_and_for_reads_near_each_other():
    class OnlyForward(io.BytesIO):
        def seek(self, offset):
            assert offset >= self.tell()
            return super().seek(offset)

    start = SIZE - 3  # across two chunks
    data = bytes(start) + b"needle" + bytes(5000)
    view = of_stream(OnlyForward(data), len(data))
    assert takes_little_memory(list, view.find(b"needle")) == [start]
    assert [view.read(start + skipped, 3) for skipped in (3, 2, 0)] == [b"dle", b"edl", b"nee"]


@pytest.mark.parametrize(
    ("line", "is_one"),
    [
        (b"2026-01-13T09:46:36+08:00 clang version 15.0.5 (clang-5c68a1cb1231)", True),
        (b"BiSheng Compiler 202505 clang version 15.0.5", True),
        (b"BiSheng Compiler 2.1.0.B010 clang version 12.0.0", False),
        (b"Debian clang version 14.0.6", False),
    ],
)
def test_which_lines_are_signatures(line, is_one):
    for text in (line, bytes(4070) + line + b"\0Linker: LLD 15.0.5"):
        assert device.signatures(of_bytes(text)) == ({line} if is_one else set())


def test_stamps_are_added_taken_out_and_shortened(site):
    long, short = (Stamp(("a5",), "runtime", (), (), flags) for flags in (("-O2" * 99,), None))
    run(*site.ccec(source=write("k.cpp", LARGE)))
    takes_little_memory(writer.write_to_object, "k.o", [short], False)
    run("g++", "-shared", "k.o", "-o", "k.so")
    assert takes_little_memory(writer.take_out_of, "k.so", elf.OBJECT_SECTION) == [short.encode().encode()]
    takes_little_memory(writer.write, "k.so", [long])
    takes_little_memory(writer.shorten, "k.so", {long: short})
    assert reader.read_file("k.so").stamps == (short,) and standin.call("./k.so", "pto_isa") == [40]


def test_a_kernel_is_cached_restamped_and_embedded(site):
    write("k.cpp", LARGE)
    command = [site.cann / "bin/bisheng", "--cce-aicore-only", *site.ccec()[1:]]
    takes_little_memory(build.cached, site.guard(), command, cache="kernels")
    for version in ("0.58", "0.59"):
        site.move_ptoas(version)
        takes_little_memory(build.wrap, site.guard(), command, reuse=True, check=True)
    link = ["g++", "-shared", write("host.cpp", 'asm(".incbin \\"k.o\\"");'), "-o", "host.so"]
    takes_little_memory(build.wrap, site.guard(), link, artifact="runtime", check=True)
    assert {stamp.artifact for stamp in reader.read_file("host.so").stamps} == {"runtime", "kernel"}
