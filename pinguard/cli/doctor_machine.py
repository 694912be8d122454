"""What `doctor` finds out about this machine, as the plain data that --json prints.

Beside the pins, those are the chips, the libascend_hal.so that the dynamic loader would take, and other installs of a
toolkit on the loader's path. npu-smi names a chip's model. It is missing on some boards, and then sysfs has the series.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from pinguard.base import devices, files, process, text, versions
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding, Report
from pinguard.base.identity import Observation
from pinguard.base.targets import DEFAULT_SOCS, SOME_A3, Chip, Target, is_simulator, onboard
from pinguard.binaries import library, loader, manifest
from pinguard.binaries.stamp import identity_to_dict
from pinguard.judge import installed, machine, needed_library, vendors
from pinguard.judge.scope import Scope
from pinguard.judge.stamped import Use, Verdict
from pinguard.pins import kinds
from pinguard.pins.kinds.cann import Cann, Driver, Nnal, component_versions, components
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.kinds.package import Package, damage
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain, other_install_around

HAL = "libascend_hal.so"
# For each install: its script that sets LD_LIBRARY_PATH, as seen from its root, and the folders that it puts there.
# The driver comes first, since CANN ships some of the same names.
_PATH_SCRIPTS = {
    Driver.name: ("bin/setenv.bash", ("lib64", "lib64/common", "lib64/driver")),
    Cann.name: (
        "set_env.sh",
        ("lib64", "*-linux/lib64", "lib64/plugin/*", "tools/aml/lib64", "opp/*/*/*/*/op_tiling/lib/*/*"),
    ),
    Nnal.name: ("set_env.sh", ("lib", "atb/cxx_abi_*/lib")),
}


def platform_of(chip: Chip, pins: Pins) -> str | None:
    """The first platform that has this chip."""
    return next(
        (name for name in onboard((*pins.platforms, *DEFAULT_SOCS)) if chip.is_among(pins.chips_of(name))), None
    )


def can_be(platform: str, chips: Sequence[Chip], pins: Pins) -> bool:
    """Whether a machine with these chips can be that platform. True where the chips of either are unknown."""
    globs = () if is_simulator(platform) else pins.chips_of(platform)
    return not (globs and chips) or any(chip.is_among(globs) for chip in chips)


def _cards(listing: str) -> dict[str, str]:
    """The id of the first card of each name in `npu-smi info`, whose layout differs between chips."""
    table = re.split(r"Process id", listing)[0]
    found: dict[str, str] = {}
    for card, name in re.findall(r"^\|\s*(\d+)[\s|]+(\w*[A-Za-z][\w-]*|910)\s*\|", table, re.MULTILINE):
        found.setdefault(name, card)
    return found


def _board_name(board: str) -> str | None:
    fields = dict(re.findall(r"^\s*(Chip Name|NPU Name)\s*:\s*(\S+)", board, re.MULTILINE))
    return "_".join(fields[key] for key in ("Chip Name", "NPU Name") if key in fields) or None


def _ask_npu_smi(*args: str) -> str:
    status, output = process.ask(["npu-smi", "info", *args])
    if status:
        raise Unreadable(f"it exited with status {status}")
    return text.decode(output)


def _full_name(name: str, card: str) -> str:
    if name != SOME_A3:  # the board's page tells which
        return name
    for extra in (["-c", "0"], []):  # with the number of a chip on the card, and then without
        try:
            return _board_name(_ask_npu_smi("-t", "board", "-i", card, *extra)) or name
        except Unreadable:
            continue
    return name


class Chips(NamedTuple):
    by_name: dict[str, Chip]  # as their source shows them
    source: str
    problem: str | None = None  # why npu-smi named none


def observe_chips(soc: str) -> Chips:
    if soc:
        return Chips({soc: Chip.named(soc)}, "--soc")
    try:
        names, problem = [_full_name(name, card) for name, card in _cards(_ask_npu_smi()).items()], "lists no chip"
    except Unreadable as error:
        names, problem = [], f"did not answer: {error}"
    if names:
        return Chips({name: Chip.named(name) for name in names}, "npu-smi info")
    return Chips({chip.name: chip for chip in devices.chips()}, "sysfs", f"npu-smi {problem}")


def this_interpreter() -> loader.Host:
    return loader.new_process()._replace(rpath=loader.program_rpath(library.read(sys.executable)))


def _observe_hal() -> dict[str, Any] | None:
    ours, host = library.read(sys.executable), this_interpreter()
    preloaded = ((path, "LD_PRELOAD") for path in host.preload if path.endswith(f"/{HAL}"))
    for path, route in chain(preloaded, loader.candidates(HAL, host)):
        # The loader passes over another architecture's library, but stops at a file that is no library.
        if (found := library.read(path)) and found.abi in (ours and ours.abi, b""):
            is_stub = not {"devlib", "stub"}.isdisjoint(os.path.realpath(path).split("/")[-5:])
            source = "the interpreter's RPATH" if route == loader.RPATH else route
            return {"path": os.path.abspath(path), "source": source, "stub": is_stub}
    return None


def off_the_path(name: str, toolchain: Toolchain) -> tuple[str, str] | None:
    """For a library that the loader would not find: the install that has it, and the fix."""
    for pin, (script, folders) in _PATH_SCRIPTS.items():
        root = toolchain.observe(kinds.default_pin(pin)).root
        patterns = (f"{glob.escape(root)}/{folder}/{glob.escape(name)}" for folder in folders)
        if found := root and next(chain.from_iterable(map(glob.glob, patterns)), None):
            # The script of NNAL, and of CANN before 8.5, lies above the folder of the release.
            scripts = (os.path.normpath(f"{root}{'/..' * up}/{script}") for up in range(4))
            path = next(filter(os.path.isfile, scripts), None)
            fix = f"add {os.path.dirname(found)} to {loader.VARIABLE}, as the install's {script} would"
            return pin, f"run `source {shlex.quote(path)}`, which sets {loader.VARIABLE}" if path else fix
    return None


class _OnPath(NamedTuple):
    folder: str
    install: Observation
    wins: bool  # some library is found there before the install in use offers it, and before any RUNPATH


def _other_installs(pin: Pin, in_use: Observation) -> list[_OnPath]:
    named = [(folder, loader.VARIABLE) for folder in loader.new_process().variable]
    cached = [(folder, loader.CACHE) for folder in dict.fromkeys(map(os.path.dirname, loader.in_ld_cache()))]
    found: dict[str, _OnPath] = {}
    offers = {folder: {name for name in files.list_folder(folder) if ".so" in name} for folder, _ in (*named, *cached)}
    own = [path for path in offers if any(files.is_under(os.path.realpath(path), one) for one in in_use.folders)]
    ours, taken = set[str]().union(*(offers[folder] for folder in own)), set[str]()
    for folder, route in (*named, *cached):
        other = other_install_around(os.path.realpath(folder), pin, in_use, route) if offers[folder] else None
        wins = route == loader.VARIABLE and (ours.isdisjoint(taken) or not ours.isdisjoint(offers[folder] - taken))
        if other and (other.location not in found or (wins and not found[other.location].wins)):
            found[other.location] = _OnPath(folder, other, wins)
        taken |= offers[folder]
    return [one for one in found.values() if one.install.identity != in_use.identity]


def _installs_on_the_path(
    pins: Pins, pin: Pin, in_use: Observation, targets: tuple[Target, ...]
) -> tuple[list[dict[str, Any]], list[Finding]]:
    """The rows and findings about other installs on the loader's path, as a binary built now would meet them."""
    built = Verdict((), targets, tuple(Use(one.platform, pin, in_use.identity) for one in targets if in_use.identity))
    rows, findings = [], []
    for folder, other, wins in _other_installs(pin, in_use):
        found = needed_library.other_install(pins, built, other) if wins else []
        version = other.identity and other.identity.describe("build")
        rows.append({"folder": folder, "source": other.origin, "version": version, "shadows": bool(found)})
        reason = (
            f"{other.origin} has {folder}, of {pin.kind.title} {version or 'of an unknown version'}, so binaries would"
            f" run on that and not on {in_use.root or 'the pinned one'}"
        )
        fix = f"take it out of {other.origin}, as in a new shell that has sourced only the set_env.sh that you mean"
        findings += [Finding("shadowed", pin.name, reason, fix, found=folder, platform=one.platform) for one in found]
    return rows, findings


def _installed(pin: Pin, toolchain: Toolchain) -> dict[str, Any]:
    seen = toolchain.observe(pin)
    facts: dict[str, Any] = {pin.kind.value_keys[0]: None}
    if seen.identity:
        facts.update(identity_to_dict(seen.identity), described=seen.identity.describe())
    details = {key: getattr(seen, key) for key in ("root", "source", "origin", "edits", "problem")}
    return {**facts, **{key: value for key, value in details.items() if value}}


def _status(report: Report, subject: str) -> str:
    for finding in report.findings:
        if finding.subject == subject:
            return f"{finding.code} (waived)" if finding.waived else finding.code
    return "ok"


def _damaged_packages(scope: Scope, toolchain: Toolchain, targets: Iterable[Target]) -> list[Finding]:
    used = scope.pins.used_by(targets)
    pins = {pin.name: pin for pin in used if isinstance(pin.kind, Package) and not pin.is_absent}
    return list(filter(None, (damage(pin, toolchain.observe(pin), used) for pin in pins.values())))


def _platform(
    scope: Scope, toolchain: Toolchain, targets: list[Target], damaged: list[Finding]
) -> tuple[dict[str, Any], Report]:
    used = scope.pins.used_by(targets)
    damaged = [one for one in damaged if any(pin.name == one.subject for pin in used)]
    report = scope.report([*machine.for_targets(scope.pins, toolchain, targets), *damaged])
    pins = [
        {
            "name": pin.name,
            "pinned": list(pin.accepts),
            **({"builds": list(pin.builds)} if pin.builds else {}),
            "pinned_in": files.shown(pin.file),
            "only_for_builds": not pin.kind.is_observed_at_load,
            "status": _status(scope.report([*installed.judge_pin(pin, toolchain.observe(pin)), *damaged]), pin.name),
            "installed": _installed(pin, toolchain),
        }
        for pin in used
    ]
    features = {}
    for feature in scope.pins.features:
        extended = [target._replace(features=target.features | {feature}) for target in targets]
        obstacles = scope.report(machine.for_targets(scope.pins, toolchain, extended, lambda pin: pin.is_stamped))
        # A feature's own obstacles come before those of the whole platform.
        blocking = [finding for finding in obstacles.findings if not finding.waived]
        blocking.sort(key=lambda finding: finding in report.findings)
        features[feature] = {"ok": obstacles.ok, "reasons": [finding.detail() for finding in blocking]}
    return {"ok": report.ok, "pins": pins, "features": features}, report


def _cann_variables() -> dict[str, Any]:
    pin = kinds.default_pin(Cann.name)
    seen = {
        name: Toolchain({pin.name: os.path.abspath(os.path.expanduser(os.environ[name]))}).observe(pin)
        for name in pin.kind.variables(pin.name)
        if os.environ.get(name)
    }
    installs = {(one.identity, one.folders[-1:]) for one in seen.values()}
    values = {
        name: {"path": os.environ[name], "version": one.identity and one.identity.describe()}
        for name, one in seen.items()
    }
    return {"disagree": len(installs) > 1, "values": values}


def _is_newer(version: str, cann: Observation) -> bool:
    """Up to 8.3, a vendor folder names the compiler's own number, which cannot be ordered against a release."""
    if cann.identity is None:
        return False
    ours = component_versions(cann.root) if version.count(".") >= 4 else [cann.identity.value]
    if not ours:
        return versions.series(version) > versions.series(cann.identity.value)
    return all(versions.precedence(version, one) == 1 for one in ours)


def _vendor(vendor: vendors.Vendor, cann: Observation) -> dict[str, Any]:
    built_with = vendors.built_with(vendor.folder)
    return {
        **vendor._asdict(),
        "exists": os.path.isdir(vendor.folder),
        "stamped": manifest.is_stamped(vendor.folder),
        "cann": ", ".join(built_with) or None,
        "newer": any(_is_newer(version, cann) for version in built_with),
    }


def _hardware_findings(scope: Scope, chips: Chips, hal: dict[str, Any] | None) -> list[Finding]:
    findings = []
    names, here = ", ".join(chips.by_name), list(chips.by_name.values())
    for platform in scope.platforms:
        if not can_be(platform, here, scope.pins):
            reason = f"this machine has {names}, which is not {platform}"
            fitting = [*(platform_of(chip, scope.pins) for chip in here), f"{platform}sim"]
            instead = next((name for name in fitting if name in scope.pins.platforms), None)
            fix = f"use {instead} here" if instead else f"run it on a machine for {platform}"
            findings.append(Finding("wrong-target", "wrong-target", reason, fix, None, platform, names))
    if hal and hal["stub"] and not (scope.platforms and all(map(is_simulator, scope.platforms))):
        reason = f"the loader would take the stub {hal['path']} (from {hal['source']}); aclInit fails with 500000"
        fix = f"put the driver's lib64/driver before {os.path.dirname(hal['path'])}, or take that out"
        findings.append(Finding("shadowed", Driver.name, reason, fix, found=hal["path"]))
    return findings


def examine(
    scope: Scope, artifact: str | None, chips: Chips, shipped: Iterable[str] = (), judges_pins: bool = True
) -> tuple[dict[str, Any], Report]:
    """Without `judges_pins`, the report has only what is wrong with the machine whatever runs on it.

    A package puts the vendor folders that it has `shipped` first in the search when it is imported.
    """
    pins, toolchain = scope.pins, Toolchain(scope.roots, ask_again=True)
    platforms = {}
    findings: list[Finding] = []
    asked = (scope.platforms or pins.platforms) if pins.file else ()
    artifacts = [artifact] if artifact else pins.artifacts
    targets = {name: [Target(name, kind, scope.features) for kind in artifacts] for name in asked}
    every_target = tuple(chain(*targets.values()))
    damaged = _damaged_packages(scope, toolchain, every_target)
    for name in asked:
        platforms[name], report = _platform(scope, toolchain, targets[name], damaged)
        findings += report.findings if judges_pins else ()
    everything = {name: kinds.default_pin(name) for name in kinds.KNOWN}
    everything.update({name: pins.declared(name) for name in pins.entries})
    searched = {
        one.folder: one for one in (*(vendors.Vendor(path, "the package") for path in shipped), *vendors.searched())
    }
    named = [{"name": name, "platform": platform_of(chip, pins)} for name, chip in chips.by_name.items()]
    hal = _observe_hal()
    cann = everything[Cann.name]
    others, shadows = _installs_on_the_path(pins, cann, toolchain.observe(cann), every_target)
    facts = {
        "pins_file": pins.file or None,
        "toolchain": {name: _installed(pin, toolchain) for name, pin in everything.items()},
        "platforms": platforms,
        "cann_components": components(home) if (home := toolchain.observe(cann).root) else {},
        "cann_variables": _cann_variables(),
        "other_canns": others,
        "npu": {"chips": named, "source": chips.source, "problem": chips.problem},
        "vendors": [_vendor(one, toolchain.observe(cann)) for one in searched.values()],
        "hal": hal,
    }
    return facts, scope.report([*findings, *damaged, *shadows, *_hardware_findings(scope, chips, hal)])
