"""Judging which chip a binary is for: its device code against its platforms, and its platforms against a chip."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from pinguard.base.findings import Finding
from pinguard.base.targets import FAMILIES, KERNEL, Chip, Series, is_simulator, onboard, series_matching, soc_matches
from pinguard.binaries.stamp import AICORE, LOADABLE, UNKNOWN_CHIP, Binary, Stamp
from pinguard.command import settings
from pinguard.pins.model import Pins


def wrong_target(reason: str, expected: Iterable[str], found: Iterable[str]) -> Finding:
    wanted = ", ".join(expected)
    fix = f"use the binary that was built for {wanted}, or build it"
    return Finding("wrong-target", "wrong-target", reason, fix, expected=wanted, found=", ".join(found))


def _series(pins: Pins, platforms: Iterable[str]) -> dict[str, list[Series]]:
    """The series of each platform whose chips are known."""
    found = ((platform, series_matching(pins.chips_of(platform))) for platform in platforms)
    return {platform: series for platform, series in found if series}


def of_code(
    pins: Pins, families: Collection[str], platforms: Iterable[str], witness: str = "an ELF header (e_flags)"
) -> list[Finding]:
    """A finding unless one of the chip `families` is unknown or suits one of the platforms.

    `witness` names where the families were read from, for the message.
    """
    known = _series(pins, platforms) if families and UNKNOWN_CHIP not in families else {}
    if not known or any(one.family in families for series in known.values() for one in series):
        return []
    found = sorted(families)
    reason = f"{witness} says that its device code is for {' and '.join(found)}, not {' or '.join(known)}"
    return [wrong_target(reason, known, found)]


def of_step(pins: Pins, stamp: Stamp) -> list[Finding]:
    """The findings if a step's options, or the device code that it wrote, are for a chip of none of its platforms."""
    asked = settings.chips(stamp.flags or ())
    findings = [found for one in asked for found in of_code(pins, one.families, stamp.platforms, one.option)]
    return findings or of_code(pins, stamp.chips, stamp.platforms)


def _unless_unknown(families: Iterable[str]) -> set[str]:
    """The families as a set. It is empty if all of them are unknown."""
    found = set(families)
    return set() if found == {UNKNOWN_CHIP} else found


def _families(stamp: Stamp) -> set[str]:
    """The chip families of a step's device code: by its ELF headers, or by its options where the headers do not say."""
    asked = {family for one in settings.chips(stamp.flags or ()) for family in one.families}
    return _unless_unknown(stamp.chips) or asked or set(stamp.chips)


def _platforms_taken_on_trust(stamps: Iterable[Stamp]) -> set[str]:
    """The platforms of the embedded kernels whose stamps do not tell their chip."""
    kernels = [stamp for stamp in stamps if stamp.artifact == KERNEL and not stamp.generator]
    told = {name for stamp in kernels if _unless_unknown(_families(stamp)) for name in stamp.platforms}
    return {name for stamp in kernels for name in stamp.platforms} - told


def with_no_code(
    pins: Pins, families: Collection[str], platforms: Sequence[str], chip: Chip | None = None
) -> list[Finding]:
    """A finding if the device code of these `families` leaves one of the platforms without code for its chip.

    A simulator needs none, since it runs on the host. A platform that has `chip` needs code for that very chip.
    """
    here = {
        name: (chip.series.socs,) for name in platforms if chip and chip.series and chip.is_among(pins.chips_of(name))
    }
    pins = pins._replace(chips={**pins.chips, **here})
    lacking = [platform for platform in onboard(platforms) if of_code(pins, families, [platform])]
    if not lacking:
        return []
    found = sorted(families)
    reason = f"it has device code for {' and '.join(found)}, and none for {lacking[0]}"
    if chip and lacking[0] in here:
        reason += f" on {chip.name}"
    fix = f"build the device code for {lacking[0]} too, in a step for that platform alone; or leave that platform out"
    return [wrong_target(reason, lacking, found)._replace(fix=fix)]


def of_binary(pins: Pins, binary: Binary, artifact: str, platforms: Sequence[str], chip: Chip | None) -> list[Finding]:
    """The findings about the chips of a binary's device code. `platforms` are those that the binary must serve."""
    findings = [found for stamp in binary.stamps for found in of_step(pins, stamp)]
    if binary.processor == AICORE:
        findings = findings or of_code(pins, binary.chips, platforms)
    families = _unless_unknown(binary.chips).union(*map(_families, binary.stamps))
    if findings or not families:
        return findings
    if artifact == KERNEL or binary.processor == AICORE:
        return with_no_code(pins, families, platforms, chip)
    trusted = _platforms_taken_on_trust(binary.stamps)
    has_some = bool(trusted.intersection(platforms)) or not of_code(pins, families, platforms)
    if has_some and binary.role not in LOADABLE:
        return []  # a part of a host library, whose link may add the code for the other chips
    return with_no_code(pins, families, [name for name in platforms if name not in trusted], chip)


def of_a_kernel_in(folder: str, family: str) -> list[Finding]:
    """A finding if a kernel for `family` lies in an operator package's `folder` for a SoC of another family."""
    if family == UNKNOWN_CHIP or FAMILIES.get(folder, family) == family:
        return []
    return [wrong_target(f"it is code for {family}, and lies among the kernels for {folder}", [folder], [family])]


def of_kernel_folders(pins: Pins, folders: Sequence[str], platforms: Iterable[str]) -> list[Finding]:
    """A finding if an operator package has kernels for a SoC of none of the platforms, or none for one of them.

    `folders` are the short names of the SoCs under which it has kernels.
    """
    known = _series(pins, platforms) if folders else {}
    names = {platform: {name for one in series for name in one.short_names} for platform, series in known.items()}
    foreign = [name for name in folders if name in FAMILIES and not any(name in one for one in names.values())]
    is_all_known = all(name in FAMILIES for name in folders)
    unserved = [platform for platform in names if is_all_known and names[platform].isdisjoint(folders)]
    if known and foreign:
        reason = f"it has kernels for {', '.join(foreign)}, which is not {' or '.join(known)}"
        return [wrong_target(reason, known, foreign)]
    if unserved:
        reason = f"it has kernels for {', '.join(folders)}, and none for {unserved[0]}"
        return [wrong_target(reason, unserved, folders)]
    return []


def the_one_to_judge(pins: Pins, chips: Sequence[Chip], served: Sequence[str], wanted: Iterable[str]) -> Chip | None:
    """The chip to judge a binary against, if any.

    That is the model that the caller has named, or else the machine's series that suits the `served` platforms best. A
    series decides nothing for a binary that may run in a simulator, or on a platform whose series are not known.
    """
    if not chips or chips[0].is_a_model:
        return chips[0] if chips else None
    if any(map(is_simulator, wanted)) or len(_series(pins, served)) < len(served):
        return None
    return next((chip for chip in chips for name in served if chip.is_among(pins.chips_of(name))), chips[0])


def against_a_chip(pins: Pins, binary: Binary, platforms: Iterable[str], chip: Chip) -> list[Finding]:
    """A finding unless the binary, which serves `platforms`, suits `chip`. A build for a simulator suits any chip."""
    served, soc = onboard(platforms), chip.name
    if not served:
        return []
    if not any(map(pins.chips_of, served)):
        reason = f"pins.toml does not say which chips {served[0]} is for, so whether {soc} is one is unknown"
        return [Finding("unverified", "chips", reason, f"add {served[0]} to [chips] in pins.toml")]
    if not any(chip.is_among(pins.chips_of(platform)) for platform in served):
        fitting = [platform for platform in onboard(pins.platforms) if chip.is_among(pins.chips_of(platform))]
        reason = f"it was built for {', '.join(served)}, and this chip is {soc}"
        if not chip.is_a_model:
            reason += " by its PCI id (`verify` checks a binary for another machine)"
        elif soc_matches(soc, ["Ascend910B"]):
            reason += ", the first 910; for an A2, name one of Ascend910B1 to Ascend910B4"
        return [wrong_target(reason, fitting or [soc], served)]
    if chip.series and binary.socs and set(chip.series.short_names).isdisjoint(binary.socs):
        reason = f"it has kernels for {', '.join(binary.socs)}, and this chip is {soc}"
        return [wrong_target(reason, [soc], binary.socs)]
    return []


def against_the_processor(binary: Binary, processor: str) -> list[Finding]:
    """A finding if the binary is for another processor. The loader would say that such a library does not exist."""
    if not (binary.processor and processor) or binary.processor == processor:
        return []
    reason = f"it is code for {binary.processor}, and this machine is {processor}"
    return [wrong_target(reason, [processor], [binary.processor])]
