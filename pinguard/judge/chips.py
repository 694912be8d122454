"""Judging which chip a binary is for: its device code against its platforms, and its platforms against a SoC."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pinguard.command import settings
from pinguard.pins.model import Pins
from pinguard.stamps.binary import Binary
from pinguard.stamps.stamp import Stamp
from pinguard.values import chips
from pinguard.values.findings import Finding
from pinguard.values.targets import onboard


def wrong_target(reason: str, expected: Iterable[str], found: Iterable[str]) -> Finding:
    wanted = ", ".join(expected)
    fix = f"use the binary that was built for {wanted}, or build it"
    return Finding("wrong-target", "wrong-target", reason, fix, expected=wanted, found=", ".join(found))


def _series(pins: Pins, platforms: Iterable[str]) -> dict[str, list[chips.Series]]:
    """For each platform whose chips are known."""
    found = ((platform, chips.series_matching(pins.chips_of(platform))) for platform in platforms)
    return {platform: series for platform, series in found if series}


def of_code(
    pins: Pins, family: str, platforms: Iterable[str], witness: str = "its ELF header (e_flags)"
) -> list[Finding]:
    known = _series(pins, platforms) if family else {}
    if not known or any(one.family == family for series in known.values() for one in series):
        return []
    return [wrong_target(f"{witness} says that it is code for {family}, not {next(iter(known))}", known, [family])]


def of_options(pins: Pins, stamp: Stamp) -> list[Finding]:
    asked = settings.chip(stamp.flags or ())
    return of_code(pins, asked.family, stamp.platforms, asked.option) if asked else []


def of_kernel_folders(pins: Pins, folders: Sequence[str], platforms: Iterable[str]) -> list[Finding]:
    """`folders` are the short names under which an operator package has kernels."""
    known = _series(pins, platforms) if folders else {}
    names = {platform: {name for one in series for name in one.short_names} for platform, series in known.items()}
    foreign = [name for name in folders if name in chips.SHORT_NAMES and not any(name in one for one in names.values())]
    is_all_known = chips.SHORT_NAMES.issuperset(folders)
    unserved = [platform for platform in names if is_all_known and names[platform].isdisjoint(folders)]
    if known and foreign:
        reason = f"it has kernels for {', '.join(foreign)}, which is not {' or '.join(known)}"
        return [wrong_target(reason, known, foreign)]
    if unserved:
        reason = f"it has kernels for {', '.join(folders)}, and none for {unserved[0]}"
        return [wrong_target(reason, unserved, folders)]
    return []


def against_a_soc(pins: Pins, binary: Binary, platforms: Iterable[str], soc: str) -> list[Finding]:
    """`platforms` are those that the binary serves. A simulator's runs on any machine."""
    served, series = onboard(platforms), chips.series_of(soc)
    if not served:
        return []
    if not any(map(pins.chips_of, served)):
        reason = f"pins.toml does not say which chips {served[0]} is for, so whether {soc} is one is unknown"
        return [Finding("unverified", "chips", reason, f"add {served[0]} to [chips] in pins.toml")]
    if not any(chips.matches(soc, pins.chips_of(platform)) for platform in served):
        fitting = [platform for platform in onboard(pins.platforms) if chips.matches(soc, pins.chips_of(platform))]
        reason = f"it was built for {', '.join(served)}, and this chip is {soc}"
        return [wrong_target(reason, fitting or [soc], served)]
    if series and binary.socs and set(series.short_names).isdisjoint(binary.socs):
        reason = f"it has kernels for {', '.join(binary.socs)}, and this chip is {soc}"
        return [wrong_target(reason, [soc], binary.socs)]
    return []


def against_the_processor(binary: Binary, processor: str) -> list[Finding]:
    """For what is about to run here. The loader would say of such a library that it does not exist."""
    if not (binary.processor and processor) or binary.processor == processor:
        return []
    reason = f"it is code for {binary.processor}, and this machine is {processor}"
    return [wrong_target(reason, [processor], [binary.processor])]
