"""What `doctor` finds out about this machine, whatever is to run on it. Each function examines one topic.

The topics are the installs, the chips, the libascend_hal.so that the dynamic loader would take, other installs of a
toolkit on the loader's path, and the vendor folders. npu-smi names a chip's model. It is missing on some boards, and
then sysfs has the series.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from pinguard.base import devices, files, process, text, versions
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding, first_few
from pinguard.base.identity import Observation, identities
from pinguard.base.targets import DEFAULT_SOCS, SOME_A3, Chip, Target, is_simulator, onboard
from pinguard.binaries import library, loader, manifest
from pinguard.binaries.stamp import SHARED, Binary, Linkage, identity_to_dict
from pinguard.judge import vendors
from pinguard.judge.installed import other_install
from pinguard.judge.scope import Scope
from pinguard.pins import kinds
from pinguard.pins.kinds.cann import Cann, Driver, Nnal, component_versions, components
from pinguard.pins.kinds.kind import Pin
from pinguard.pins.model import Pins
from pinguard.pins.toolchain import Toolchain, other_install_around

_HAL = "libascend_hal.so"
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


class Topic(NamedTuple):
    facts: dict[str, Any]  # what it adds to the JSON output
    rows: Sequence[tuple[str, ...]]  # table rows. The machine's have a name, what was found, a status and the source
    findings: Sequence[Finding] = ()


def platform_of(chip: Chip, pins: Pins) -> str | None:
    """The first platform that has this chip."""
    return next(
        (name for name in onboard((*pins.platforms, *DEFAULT_SOCS)) if chip.is_among(pins.chips_of(name))), None
    )


def can_be(platform: str, chips: Sequence[Chip], pins: Pins) -> bool:
    """Whether a machine with these chips can be that platform. True where the chips of either are unknown."""
    globs = () if is_simulator(platform) else pins.chips_of(platform)
    return not (globs and chips) or any(chip.is_among(globs) for chip in chips)


def _ask_npu_smi(*args: str) -> str:
    status, output = process.ask(["npu-smi", "info", *args])
    if status:
        raise Unreadable(f"it exited with status {status}")
    return text.decode(output)


def _model_of_an_a3(card: str) -> str:
    """The model of the A3 on this card, which only `npu-smi info -t board` shows."""
    for chip in (["-c", "0"], []):  # with the number of a chip on the card, and then without
        with suppress(Unreadable):
            page = _ask_npu_smi("-t", "board", "-i", card, *chip)
            fields = dict(re.findall(r"^\s*(Chip Name|NPU Name)\s*:\s*(\S+)", page, re.MULTILINE))
            return "_".join(fields[key] for key in sorted(fields)) or SOME_A3
    return SOME_A3


def _from_npu_smi() -> list[str]:
    """The names in the table of `npu-smi info`, whose layout differs between chips."""
    table = _ask_npu_smi().partition("Process id")[0]
    first_cards: dict[str, str] = {}
    for card, name in re.findall(r"^\|\s*(\d+)[\s|]+(\w*[A-Za-z][\w-]*|910)\s*\|", table, re.MULTILINE):
        first_cards.setdefault(name, card)
    return [_model_of_an_a3(card) if name == SOME_A3 else name for name, card in first_cards.items()]


def _observe_chips(soc: str) -> tuple[dict[str, Chip], str, str | None]:
    """The chips by the names that their source shows, that source, and why npu-smi named none."""
    try:
        names, problem = [soc] if soc else _from_npu_smi(), "lists no chip"
    except Unreadable as error:
        names, problem = [], f"did not answer: {error}"
    if names:
        return {name: Chip.named(name) for name in names}, "--soc" if soc else "npu-smi info", None
    return {chip.name: chip for chip in devices.chips()}, "sysfs", f"npu-smi {problem}"


def _chips(scope: Scope) -> tuple[Topic, list[Chip]]:
    chips, source, problem = _observe_chips(scope.soc)
    platforms = {name: platform_of(chip, scope.pins) for name, chip in chips.items()}
    findings, names = [], ", ".join(chips)
    for asked in scope.platforms:
        if not can_be(asked, list(chips.values()), scope.pins):
            instead = next((name for name in (*platforms.values(), f"{asked}sim") if name in scope.pins.platforms), "")
            fix = f"use {instead} here" if instead else f"run it on a machine for {asked}"
            reason = f"this machine has {names}, which is not {asked}"
            findings.append(Finding("wrong-target", "wrong-target", reason, fix, None, asked, names))
    listed = [{"name": name, "platform": platform} for name, platform in platforms.items()]
    rows = [("chip", f"{name} ({one or 'neither a2a3 nor a5'})", "-", source) for name, one in platforms.items()]
    facts = {"npu": {"chips": listed, "source": source, "problem": problem}}
    return Topic(facts, rows or [("chip", "unknown", "-", str(problem))], findings), list(chips.values())


def needed_here(roots: Iterable[library.Library | None]) -> Iterator[loader.Needed]:
    """What this interpreter would load for each of those libraries that suits its processor."""
    ours = library.read(sys.executable)
    host = loader.new_process()._replace(rpath=loader.links_of_program(sys.executable).rpath)
    for root in roots:
        if root and ours and root.abi == ours.abi:
            yield from loader.needed(root, host)


def _hal(scope: Scope) -> Topic:
    ours = library.read(sys.executable)
    asker = ours and ours._replace(binary=Binary(SHARED, links=Linkage(needed=(_HAL,))))
    hal = next((one for one in needed_here([asker]) if os.path.basename(one.name) == _HAL), None)
    if not (hal and hal.library):
        return Topic({"hal": None}, [(_HAL, "none", "-", "the loader would find none")])
    path = os.path.abspath(hal.library.path)
    source = "the interpreter's RPATH" if hal.route == loader.RPATH else hal.route
    is_stub = not {"devlib", "stub"}.isdisjoint(os.path.realpath(path).split("/")[-5:])
    facts, place = {"hal": {"path": path, "source": source, "stub": is_stub}}, f"{path} (from {source})"
    if not is_stub:
        return Topic(facts, [(_HAL, "not the stub", "ok", place)])
    reason = f"the loader would take the stub {place}; aclInit fails with 500000"
    fix = f"put the driver's lib64/driver before {os.path.dirname(path)}, or take that out"
    only_simulates = scope.platforms and all(map(is_simulator, scope.platforms))
    findings = [] if only_simulates else [Finding("shadowed", Driver.name, reason, fix, found=path)]
    return Topic(facts, [(_HAL, "the stub", "shadowed", place)], findings)


def off_the_path(name: str, toolchain: Toolchain) -> tuple[str, str] | None:
    """For a library that the loader would not find: the pin whose install has it, and the fix. None if none has it."""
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


def _other_installs(pin: Pin, in_use: Observation) -> list[tuple[bool, str, Observation]]:
    """For each other install on the loader's path: whether it wins, one of its folders there, and the install.

    An install wins if the loader would take some library from it in place of the install in use. Only LD_LIBRARY_PATH
    can cause that for every binary, since it comes before any RUNPATH.
    """
    named = [(folder, loader.VARIABLE) for folder in loader.new_process().variable]
    cached = [(folder, loader.CACHE) for folder in dict.fromkeys(map(os.path.dirname, loader.in_ld_cache()))]
    found: dict[str, tuple[bool, str, Observation]] = {}
    offers = {folder: {name for name in files.list_folder(folder) if ".so" in name} for folder, _ in (*named, *cached)}
    own = [path for path in offers if any(files.is_under(os.path.realpath(path), one) for one in in_use.folders)]
    ours, taken = set[str]().union(*(offers[folder] for folder in own)), set[str]()
    for folder, route in (*named, *cached):
        other = other_install_around(os.path.realpath(folder), pin, in_use, route) if offers[folder] else None
        wins = route == loader.VARIABLE and (ours.isdisjoint(taken) or not ours.isdisjoint(offers[folder] - taken))
        if other and (other.location not in found or (wins and not found[other.location][0])):
            found[other.location] = wins, folder, other
        taken |= offers[folder]
    return [(wins, folder, other) for wins, folder, other in found.values() if other.identity != in_use.identity]


def _other_canns(pins: Pins, pin: Pin, in_use: Observation, targets: tuple[Target, ...]) -> Topic:
    """The other installs on the loader's path, as a binary that is built now would meet them."""
    built = identities({pin.name: in_use})
    listed, rows, findings = [], [], []
    for wins, folder, other in _other_installs(pin, in_use):
        found = [one for target in targets for one in other_install(pins, target, built, other)] if wins else []
        version, place = other.identity and other.identity.describe("build"), f"{folder} (from {other.origin})"
        listed.append({"folder": folder, "source": other.origin, "version": version, "shadows": bool(found)})
        rows.append(("another CANN", version or "unknown", "shadowed" if found else "warning", place))
        reason = (
            f"{other.origin} has {folder}, of {pin.kind.title} {version or 'of an unknown version'}, so binaries would"
            f" run on that and not on {in_use.root or 'the pinned one'}"
        )
        fix = f"take it out of {other.origin}, as in a new shell that has sourced only the set_env.sh that you mean"
        findings += [Finding("shadowed", pin.name, reason, fix, found=folder, platform=one.platform) for one in found]
    return Topic({"other_canns": listed}, rows, findings)


def installed(pin: Pin, seen: Observation) -> dict[str, Any]:
    """An observation as the JSON gives it."""
    identity = {**identity_to_dict(seen.identity), "described": seen.identity.describe()} if seen.identity else {}
    details = {key: getattr(seen, key) for key in ("root", "source", "origin", "edits", "problem")}
    return {pin.kind.value_keys[0]: None, **identity, **{key: value for key, value in details.items() if value}}


def with_its_build(seen: Observation) -> str:
    return f"{seen.identity.describe()} {seen.identity.build}".rstrip() if seen.identity else "none"


def _installs(pins: dict[str, Pin], toolchain: Toolchain) -> Topic:
    seen = {name: toolchain.observe(pin) for name, pin in pins.items()}
    rows = [
        (name, with_its_build(one), "-", f"{one.source} (from {one.origin})" if one.identity else one.problem)
        for name, one in seen.items()
    ]
    return Topic({"toolchain": {name: installed(pins[name], one) for name, one in seen.items()}}, rows)


def _cann_parts(cann: Observation) -> Topic:
    parts = components(cann.root) if cann.root else {}
    by_release: dict[str, list[str]] = {}
    for name, release in parts.items():
        by_release.setdefault(release or "unknown", []).append(name)
    status = "warning" if len(by_release) > 1 else "-"
    rows = [("CANN's parts", release, status, first_few(names, 5)) for release, names in by_release.items()]
    return Topic({"cann_components": parts}, rows)


def _cann_variables() -> Topic:
    pin, installs, values, rows = kinds.default_pin(Cann.name), set(), {}, []
    for name in filter(os.environ.get, pin.kind.variables(pin.name)):
        seen = Toolchain({pin.name: os.path.abspath(os.path.expanduser(os.environ[name]))}).observe(pin)
        version = seen.identity and seen.identity.describe()
        installs.add((seen.identity, seen.folders[-1:]))
        values[name] = {"path": os.environ[name], "version": version}
        rows.append((name, version or "no CANN", "warning", f"{os.environ[name]} (the two variables disagree)"))
    disagree = len(installs) > 1
    return Topic({"cann_variables": {"disagree": disagree, "values": values}}, rows if disagree else [])


def _is_newer(version: str, cann: Observation) -> bool:
    """Whether a vendor folder that names `version` was built for a newer CANN than the installed one.

    Up to 8.3, a vendor folder names the compiler's own number, which cannot be ordered against a release.
    """
    if cann.identity is None:
        return False
    ours = component_versions(cann.root) if version.count(".") >= 4 else [cann.identity.value]
    if not ours:
        return versions.series(version) > versions.series(cann.identity.value)
    return all(versions.precedence(version, one) == 1 for one in ours)


def _vendors(shipped: Iterable[str], cann: Observation) -> Topic:
    everything = (*(vendors.Vendor(folder, "the package") for folder in shipped), *vendors.searched())
    listed, rows = [], []
    for number, (folder, source) in enumerate(dict(everything).items(), 1):
        built_with, exists, stamped = vendors.built_with(folder), os.path.isdir(folder), manifest.is_stamped(folder)
        named, newer = ", ".join(built_with) or None, any(_is_newer(version, cann) for version in built_with)
        listed.append(
            {"folder": folder, "source": source, "exists": exists, "stamped": stamped, "cann": named, "newer": newer}
        )
        found = f"CANN {named or 'unknown'}, {'stamped' if stamped else 'no stamp'}" if exists else "missing"
        rows.append((f"vendor {number}", found, "for a newer CANN" if newer else "-", f"{folder} (from {source})"))
    return Topic({"vendors": listed}, rows)


def examine(
    scope: Scope, toolchain: Toolchain, targets: Sequence[Target], shipped: Iterable[str]
) -> tuple[Topic, list[Chip]]:
    """All topics as one, and the chips.

    `shipped` are the vendor folders in a package. They are listed first, since the package puts them first in CANN's
    search when it is imported.
    """
    pins = {name: kinds.default_pin(name) for name in kinds.KNOWN}
    pins.update({name: scope.pins.declared(name) for name in scope.pins.entries})
    cann, (npu, chips) = toolchain.observe(pins[Cann.name]), _chips(scope)
    topics = (
        _installs(pins, toolchain),
        _cann_parts(cann),
        _cann_variables(),
        _other_canns(scope.pins, pins[Cann.name], cann, tuple(targets)),
        _vendors(shipped, cann),
        npu,
        _hal(scope),
    )
    facts = {key: value for topic in topics for key, value in topic.facts.items()}
    rows, findings = chain(*(topic.rows for topic in topics)), chain(*(topic.findings for topic in topics))
    return Topic(facts, list(rows), list(findings)), chips
