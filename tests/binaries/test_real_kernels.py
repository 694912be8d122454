"""The 630 AICore kernels of the wheel fbgemm-ascend 1.5.0, which .ci/run downloads."""

import io
import json
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import pinguard
from pinguard import build

import standin
from support import codes, named_by, rejection, write

SIGNATURE = "2026-03-04T11:53:02+08:00 clang version 15.0.5 (clang-5c68a1cb1231 flang-5c68a1cb1231)"


@pytest.fixture
def kernels(site):
    site.pin(pto_isa=None)  # since the stand-in for the compiler reports no headers
    standin.make_cann(site.top / "cann-9.0.0", "9.0.0", 900, signature=SIGNATURE)
    with zipfile.ZipFile(named_by("PINGUARD_TEST_KERNELS", "the fbgemm-ascend wheel")) as wheel:
        names = [name for name in wheel.namelist() if name.endswith(".o")]
        assert len(names) == 630
        yield [("a5" if "/ascend950/" in n else "a2a3", wheel.read(n), wheel.read(n[:-2] + ".json")) for n in names]


def stamp(guard, data):
    """Through a stand-in for the compiler, which writes the real kernel."""
    return build.wrap(guard, ["sh", "-c", "cat > k.o"], output="k.o", input=data, check=True)


def test_stamping_changes_no_byte_but_e_shoff_and_e_shnum(site, kernels):
    guards = {platform: site.guard(platform) for platform in ("a2a3", "a5")}
    moved = pinguard.Guard(write("moved.toml", site.pins.read_text().replace("0.57", "0.58")))
    for platform, before, _ in kernels:
        stamp(guards[platform], before)
        after = Path("k.o").read_bytes()
        assert (after[:40], after[48:60], after[62 : len(before)]) == (before[:40], before[48:60], before[62:])
        [note] = ELFFile(io.BytesIO(after)).get_section_by_name(".note.pinguard").iter_notes()
        assert [json.loads(note["n_descdata"])] == pinguard.read_stamps(after)
        guards[platform].require(after, deep=True)
        assert codes(moved.verify(after)) == {("stale", "ptoas")}


def test_a_kernel_whose_hash_is_recorded_beside_it_gets_a_sidecar(site, kernels):
    for platform, data, description in kernels[::30]:
        Path("k.json").write_bytes(description)
        stamp(site.guard(platform), data)
        assert Path("k.o").read_bytes() == data
        site.guard(platform).require("k.o")


def test_the_other_platforms_kernel_is_wrong_target_by_its_header_alone(site, kernels):
    others = {"a5": site.guard("a2a3"), "a2a3": site.guard("a5")}
    for platform, data, _ in kernels:
        assert ("wrong-target", "wrong-target") in codes(others[platform].verify(data))
    for platform, data, _ in (kernels[0], kernels[-1]):
        assert codes(rejection(stamp, others[platform], data)) == {("wrong-target", "wrong-target")}


def test_each_names_its_compiler_so_a_cann_of_another_date_refuses_it(site, kernels):
    standin.make_cann(site.top / "cann-9.1.0", "9.1.0", 910, signature=SIGNATURE.replace("03-04", "03-21"))
    site.link_cann("9.1.0")
    guards = {platform: site.guard(platform) for platform in ("a2a3", "a5")}
    for platform, data, _ in kernels:
        [finding] = rejection(stamp, guards[platform], data).findings
        assert (finding.code, finding.subject, finding.found) == ("shadowed", "cann", SIGNATURE)
    assert not Path("k.o").exists()
