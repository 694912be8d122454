"""Round trips, damage and limits, and the files of format 1 that every version must read."""

import contextlib
import io
import json
import os
import shutil
import struct

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

import pinguard
from pinguard.base.errors import Unreadable
from pinguard.base.identity import Identity
from pinguard.binaries import reader
from pinguard.binaries.reader import parse_sidecar, render_sidecar
from pinguard.binaries.stamp import MAX_STAMP, Stamp, decode, pack_notes, unpack_notes
from pinguard.binaries.view import of_bytes
from pinguard.binaries.writer import append_note
from pinguard.steps import stamp_header

import standin
from support import ROOT, cli, codes, need, rejection, run, write

FROZEN = ROOT / "tests/fixtures/format-1"
ADDITIONS = ROOT / "tests/fixtures/release-0.2"
FOLDERS_AND_FACTS = ROOT / "tests/fixtures/release-0.3"
RULES_AND_LISTINGS = ROOT / "tests/fixtures/release-0.4"
EXPECTED = json.loads((FROZEN / "stamps.json").read_text())

text = st.text(max_size=12) | st.sampled_from(['],"format":', "??/", "*/", "\\", "@C@"])
texts = st.lists(text, max_size=3).map(tuple)
pins = st.dictionaries(st.sampled_from(["cann", "ptoas", "pto-isa"]), st.builds(Identity, *[text] * 5, st.booleans()))
stamps = st.builds(
    Stamp,
    st.lists(text, min_size=1, max_size=2).map(tuple),
    text,
    texts,
    pins.map(lambda found: tuple(sorted(found.items()))),
    st.none() | texts,
    st.lists(st.tuples(text, text), max_size=2).map(tuple),
    text,
    st.none() | st.dictionaries(text, text, max_size=3).map(lambda found: frozenset(found.items())),
)


def read(data):
    return list(reader.describe(of_bytes(data)).stamps)


@given(stamps)
def test_a_stamp_survives_json(stamp):
    assert decode(stamp.encode().encode()) == stamp


@given(st.lists(stamps, min_size=1, max_size=3, unique=True), st.binary(max_size=20))
def test_stamps_survive_an_appended_note_and_a_sidecar(found, data):
    assert read(append_note((FROZEN / "appended.o").read_bytes(), [stamp.encode() for stamp in found])) == found
    assert list(parse_sidecar(render_sidecar(found, of_bytes(data)), of_bytes(data))) == found


@settings(max_examples=15)
@given(stamps)
def test_a_stamp_survives_the_compiler(tmp_path_factory, stamp):
    folder = tmp_path_factory.mktemp("header")
    include = stamp_header.write(str(folder), [stamp])
    strict = ("-std=c99", "-Wall", "-Wpedantic", "-Werror")
    run("cc", *strict, "-include", include, "-c", write(folder / "a.c", "int a;\n"), "-o", folder / "a.o")
    assert read((folder / "a.o").read_bytes()) == [stamp]


@pytest.mark.parametrize("target", ["armv7-linux-gnueabi", "aarch64_be-linux-gnu"])
def test_other_classes_and_byte_orders(target, tmp_path):
    need("clang")
    run("clang", "-target", target, "-c", write("a.c", "int a;"), "-o", "a.o")
    stamp = Stamp(("a5",), "kernel", (), ())
    data = append_note((tmp_path / "a.o").read_bytes(), [stamp.encode()])
    [note] = ELFFile(io.BytesIO(data)).get_section_by_name(".note.pinguard").iter_notes()
    assert read(data) == [stamp] and json.loads(note["n_descdata"]) == stamp.to_dict()


def test_more_sections_than_the_header_can_count(tmp_path):
    run("cc", "-c", write("a.s", "".join(f'.section .s{n},"a"\n' for n in range(0xFF10))), "-o", "a.o")
    stamp = Stamp(("a5",), "kernel", (), ())
    assert read(append_note((tmp_path / "a.o").read_bytes(), [stamp.encode()])) == [stamp]


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_reads_whole_and_verifies(name):
    assert pinguard.read_stamps(FROZEN / name) == EXPECTED[name]
    report = pinguard.Guard(FROZEN / "pins.toml", installed=False).verify(FROZEN / name, deep=True)
    assert codes(report) == ({("stale", "pto-isa"), ("shadowed", "pto-isa")} if name == "waived.bin" else set())


@pytest.mark.parametrize("folder", [FROZEN, ADDITIONS, FOLDERS_AND_FACTS], ids=os.path.basename)
def test_frozen_pins_read_whole(folder):
    exported = cli("export", "--format", "toml", "--pins", folder / "pins.toml").stdout
    assert exported == (folder / "exported.toml").read_text().replace("\n", "\nsources = false\n", 1)


@pytest.mark.parametrize("name", ["runtime.o", "kernel.o", "kernel.bin"])
def test_what_release_0_2_added_reads_whole_and_its_records_hold(name, tmp_path):
    assert pinguard.read_stamps(ADDITIONS / name) == json.loads((ADDITIONS / "stamps.json").read_text())[name]
    folder = shutil.copytree(ADDITIONS, tmp_path / "copy")
    standin.make_cann(tmp_path / "cann", "9.1.0", 910)
    write(tmp_path / "torch_npu-2.5.1.dist-info/METADATA", "Name: torch-npu\nVersion: 2.5.1\n")
    env = {**os.environ, "ASCEND_HOME_PATH": str(tmp_path / "cann"), "PYTHONPATH": str(tmp_path)}
    cli("verify", "--strict", name, cwd=folder, env=env)
    write(folder / "src/own.h", "#define OWN 2\n")
    text = cli("verify", name, cwd=folder, env=env, status=1).text
    assert "src/own.h changed" in text and "(pip install -e .)" in text


@pytest.mark.parametrize(
    ("name", "edited", "advice"),
    [
        ("runtime.o", "src/Makefile", "make runtime"),
        ("runtime.o", "src/new.cpp", "make runtime"),
        ("vendor", "ops/new.json", "make operators"),
    ],
)
def test_what_release_0_3_added_reads_whole_and_its_facts_hold(name, edited, advice, tmp_path):
    folder = shutil.copytree(FOLDERS_AND_FACTS, tmp_path / "copy")
    assert pinguard.read_stamps(folder / name) == json.loads((folder / "stamps.json").read_text())[name]
    standin.make_cann(tmp_path / "cann", "9.1.1", 911)
    write(tmp_path / "atb/version.info", "Ascend-cann-atb : 9.1.1")
    write(tmp_path / "torch_npu-2.11.0.dist-info/METADATA", "Name: torch-npu\nVersion: 2.11.0\n")
    homes = {"ASCEND_HOME_PATH": tmp_path / "cann", "ATB_HOME_PATH": tmp_path / "atb", "PYTHONPATH": tmp_path}
    env = {**os.environ, **{variable: str(path) for variable, path in homes.items()}}
    cli("verify", "--strict", name, cwd=folder, env=env)
    write(folder / edited, "edited")
    assert advice in cli("verify", name, cwd=folder, env=env, status=1).text


@pytest.mark.parametrize(
    ("name", "edited", "finding"),
    [
        ("runtime.so", "include/tile.h", ("stale", "sources")),
        ("runtime.so", "src/tile.h", ("stale", "sources")),
        ("runtime.so", "src/Makefile", ("stale", "sources")),
        ("kernel.o", "ops/add.cpp", ("stale", "sources")),
        ("kernel.o", "lessons.toml", ("rule", "optimised")),
        ("vendor", "ops/new.json", ("stale", "sources")),
    ],
)
def test_what_release_0_4_added_reads_whole_and_its_facts_hold(name, edited, finding, tmp_path):
    folder = shutil.copytree(RULES_AND_LISTINGS, tmp_path / "copy")
    assert pinguard.read_stamps(folder / name) == json.loads((folder / "stamps.json").read_text())[name]
    origin = {"url": "file:///vllm", "vcs_info": {"vcs": "git", "commit_id": "0123456789abcdef" * 2 + "01234567"}}
    write("vllm-0.23.0.dist-info/METADATA", "Name: vllm\nVersion: 0.23.0\n")
    write("vllm-0.23.0.dist-info/direct_url.json", json.dumps(origin))
    roots = {"cann": standin.make_cann(tmp_path / "cann", "9.1.0", 910), "vllm": tmp_path}
    guard = pinguard.Guard(folder / "pins.toml", roots=roots, strict=True)
    guard.require(folder / name)
    write(folder / edited, (folder / "lessons.toml").read_text().replace("-O3", "-O2"))
    assert codes(guard.verify(folder / name)) == {finding}


def test_the_pins_of_release_0_4_read_whole():
    exported = cli("export", "--format", "toml", "--pins", RULES_AND_LISTINGS / "pins.toml").stdout
    assert exported == (RULES_AND_LISTINGS / "exported.toml").read_text()


@given(
    st.sampled_from(sorted(EXPECTED)), st.lists(st.tuples(st.integers(0, 1 << 16), st.binary(min_size=1, max_size=8)))
)
def test_damage_gives_stamps_or_unreadable_and_nothing_else(name, patches):
    data = bytearray((FROZEN / name).read_bytes())
    for offset, patch in patches:
        data[offset % len(data) : offset % len(data) + len(patch)] = patch
    with contextlib.suppress(Unreadable):
        assert all(isinstance(stamp, Stamp) for stamp in read(data))


@pytest.mark.parametrize("name", ["appended.o", "header.o", "macho.o"])
def test_no_truncation_passes_for_whole(name):
    data = (FROZEN / name).read_bytes()
    end = len(data) if name != "macho.o" else data.rindex(b"}")  # its symbol table follows the last segment
    for size in range(end):
        with contextlib.suppress(Unreadable):
            assert read(data[:size]) == []


def cause(path):
    [finding] = rejection(pinguard.read_stamps, path).findings
    assert finding.code == "unreadable"
    return finding.reason


def test_what_is_unreadable_says_why(tmp_path):
    data = (FROZEN / "appended.o").read_bytes()
    assert "upgrade pinguard" in cause(data.replace(b'"format":1', b'"format":2'))
    assert "damaged" in cause(data.replace(b'"platforms"', b'"plutforms"'))
    assert "damaged" in cause(data.replace(b"pinguard\0\0\0\0{", b"pinguarx\0\0\0\0{"))
    assert "empty" in cause(write("empty.so", ""))
    assert "no such file" in cause("gone.so")
    assert "folder" in cause(tmp_path)
    os.mkfifo("fifo")
    assert "not a regular file" in cause("fifo") and "not a regular file" in cause("/dev/zero")
    write("raw.bin", "other bytes")
    write("raw.bin.pinguard.json", (FROZEN / "raw.bin.pinguard.json").read_text())
    assert "belongs to other bytes" in cause("raw.bin")
    write("raw.bin.pinguard.json", "[" * 100_000)
    assert "not JSON" in cause("raw.bin")
    write("raw.bin.pinguard.json", "x" * (33 << 20))
    assert "limit" in cause("raw.bin")


def test_the_limit_on_a_stamp_holds_both_ways():
    with pytest.raises(pinguard.PinguardError, match="limit of 64 KiB"):
        pack_notes(["x" * (MAX_STAMP + 1)], "little")
    with pytest.raises(Unreadable, match="limit of 64 KiB"):
        unpack_notes(struct.pack("<III", 9, 1 << 17, 1) + b"pinguard\0\0\0\0" + bytes(1 << 17), "little")


def test_thin_and_bsd_archives(site):
    need("llvm-ar")
    site.kernel("a-kernel-with-a-long-name.o")
    for command in (["ar", "rcT"], ["llvm-ar", "--format=bsd", "rc"], ["ar", "rc"]):
        run(*command, "lib.a", "a-kernel-with-a-long-name.o")
        assert pinguard.read_stamps("lib.a") == pinguard.read_stamps("a-kernel-with-a-long-name.o")
        os.remove("lib.a")
