"""A Python distribution that binaries are built against, as the interpreter that runs pinguard finds it."""

from __future__ import annotations

import json
import os
import site
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from pinguard.base import text, versions
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.fields import Field
from pinguard.base.findings import Finding, first_few
from pinguard.base.folders import is_installed, nearest
from pinguard.base.identity import Identity, Observation, is_commit, variable_stem
from pinguard.pins.kinds import pep440
from pinguard.pins.kinds.kind import ABSENT, INTERPRETER, Kind, Pin


def installed_in(package: str, folder: str) -> list[Any]:
    from importlib.metadata import distributions  # slow to import, so only a project that pins a package pays

    return list(distributions(name=package, path=[folder]))


def _specifier(spec: str) -> str:
    """As PEP 440 has it, ==2.5.1 also allows the local version 2.5.1+cpu."""
    return spec if versions.is_range(spec) else f"=={spec}"


def _pip(*words: str) -> str:
    import shlex  # late: every load imports this module, and only a message needs shlex

    return shlex.join([sys.executable, "-m", "pip", *words])


def _wanted(pin: Pin, url: str = "URL", folder: str = "") -> str:
    if is_commit(pin.required):
        return f"git+{url}@{pin.required}#egg={pin.package}" + (folder and f"&subdirectory={folder}")
    return pin.package + "".join(map(_specifier, pin.accepts[-1:]))


def _install(pin: Pin) -> str:
    return _pip("uninstall", pin.package) if pin.is_absent else _pip("install", _wanted(pin))


def _reinstall(*releases: str) -> str:
    return _pip("install", "--force-reinstall", "--no-deps", *releases)


def _pins_of(package: str, pins: Iterable[Pin]) -> list[Pin]:
    return [pin for pin in pins if variable_stem(pin.package) == variable_stem(package)]


def _release(package: str, version: str, pins: Iterable[Pin]) -> str:
    """The requirement with which to reinstall a package: its installed `version`, unless its pin requires another."""
    own = _pins_of(package, pins)
    may_stay = not is_commit(version) and any(pin.allows(Identity(version)) for pin in own)
    return _wanted(own[0]) if own and not may_stay else f"{package}=={version}"


def _is_wanted(package: str, pins: Iterable[Pin]) -> bool:
    return not any(pin.is_absent for pin in _pins_of(package, pins))


def _is_beyond_pip(folder: str) -> bool:
    on_path = map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    return folder in on_path and folder not in (*site.getsitepackages(), site.getusersitepackages())


def damage(pin: Pin, seen: Observation, pins: Collection[Pin]) -> Finding | None:
    """A finding if a package has lost files, or another distribution has overwritten some. Too slow for a load."""
    from pinguard.pins.kinds import distributions  # late: it imports packaging

    if not seen.identity:
        return None
    sharers = distributions.sharers(pin.package, seen.location)
    problems = [f"has lost {first_few(names)}"] if (names := distributions.lost(seen.source)) else []
    for one in sharers:
        if not one.is_an_overlay and (names := distributions.overwritten(seen.source, one)):
            problems.append(f"has {first_few(names)} overwritten by {one.name}")
    if not problems:
        return None
    overlays = [(one.name, one.version) for one in sharers if one.is_an_overlay and _is_wanted(one.name, pins)]
    reason = f"{pin.package} {seen.identity.value} in {seen.location} {' and '.join(problems)}"
    fix = " && ".join(_reinstall(_release(*one, pins)) for one in ((pin.package, seen.identity.value), *overlays))
    return Finding("off-pin", pin.name, reason, fix)


class Package(Kind):
    name = title = key = "package"
    value_keys: tuple[str, ...] = ("version", "from", ABSENT)
    value_settings: tuple[str, ...] = ("match", "reason")
    settings = (key, "stamp")
    not_a_spec = 'neither a version ("2.5.1") nor a range (">=2.5,<2.8") of PEP 440, nor a full commit id'
    order = pep440
    is_observed_at_load = has_headers = True

    def is_spec(self, text: str) -> bool:
        return self.is_among(Identity("0"), [text]) is not None

    def is_among(self, identity: Identity, specs: Iterable[str]) -> bool | None:
        is_plain = identity.value.replace(".", "").isdigit()
        return super().is_among(
            identity, [spec if is_plain and spec.replace(".", "").isdigit() else _specifier(spec) for spec in specs]
        )

    def variables(self, name: str) -> tuple[str, ...]:
        return ()

    def defaults(self, pin: Pin, disk: Disk) -> Iterator[tuple[str, str]]:
        disk.getenv("PYTHONPATH")
        for folder in map(os.path.abspath, sys.path):
            disk.note(folder)
            if installed_in(pin.package, folder):
                yield folder, INTERPRETER
                return

    def not_found(self, pin: Pin, unset: str) -> tuple[str, str]:
        fix = f"{_install(pin)}, or run pinguard with the interpreter that has it"
        return f"the package {pin.package} is not installed for {sys.executable}", fix

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        disk.note(place.location)
        found: dict[str, str] = {}
        for one in installed_in(pin.package, place.location):
            source = str(one._path)  # no public attribute names the folder of the metadata
            for name in ("", "/METADATA", "/PKG-INFO"):
                disk.note(source + name)
            try:
                if one.read_text("METADATA") or one.read_text("PKG-INFO") or one.read_text(""):
                    found.setdefault(one.metadata.get("Version") or "", source)
            except UnicodeDecodeError:
                found.setdefault("", source)
        if len(found) != 1 or "" in found:
            problem = f"has the metadata of {len(found)} versions" if len(found) > 1 else "has no readable version"
            fix = "".join(f"remove {source}; " for source in found.values()) + _install(pin)
            return place._replace(problem=f"{place.location} {problem} of {pin.package}", fix=fix)
        [(version, source)] = found.items()
        root = os.path.realpath(place.location)
        namespace = f"/{variable_stem(pin.package).lower()}/include"  # where torch, torch-npu and pybind11 have theirs
        headers = os.path.realpath(root + namespace)
        folders = (headers,) if headers.endswith(namespace) and disk.is_folder(headers) else ()
        return place._replace(identity=Identity(version), root=root, source=source, folders=folders)

    def remedy(self, pin: Pin, seen: Observation, identity: Identity, pins: Collection[Pin]) -> str:
        """The fix also reinstalls the distributions that share files with this one, since pip removes those files."""
        from pinguard.pins.kinds import distributions  # late: it imports packaging

        if _is_beyond_pip(seen.location):
            fix = f"take {seen.location} off PYTHONPATH, or remove {pin.package} from that folder"
            return fix if pin.is_absent else f"{fix}; then {_install(pin)}"
        sharers = [one for one in distributions.sharers(pin.package, seen.location) if _is_wanted(one.name, pins)]
        overlays = [one for one in sharers if one.is_an_overlay]
        if pin.is_absent and overlays:
            name = overlays[0].name
            return (
                f"leave it installed, since {name} {overlays[0].version} requires it and shares its files:"
                f" take `absent` out of pins.toml, or change to a release of {name} that does without {pin.package}"
            )
        if not sharers:
            return _install(pin)
        again = _reinstall(*(_release(one.name, one.version, pins) for one in sharers))
        # `again` runs first too, so nothing is removed unless pip can put it back.
        steps = [again, _install(pin), again]
        if not (pin.is_absent or overlays):
            steps.append(_reinstall(_wanted(pin)))  # the last to be installed has the shared files
        return " && ".join(steps)

    def namespaces(self, seen: Observation) -> tuple[str, ...]:
        return tuple("/{}/{}/".format(*folder.split("/")[-2:]) for folder in seen.folders)

    def paths(self, seen: Observation) -> list[str]:
        return [seen.source]  # the root is all of site-packages


class _Source(NamedTuple):
    """What pip recorded of where a distribution came from (PEP 610)."""

    url: str = "URL"
    commit: str = ""
    folder: str = ""  # of the package, in that repository
    editable: str = ""  # the folder that an editable install runs from


def _source_of(seen: Observation) -> _Source:
    from urllib.parse import unquote, urlsplit  # late: every load imports this module

    if seen.source.endswith(".egg-info") and not is_installed(seen.source):  # the metadata lies among the sources
        return _Source(editable=seen.root)
    try:
        record = json.loads(text.read(os.path.join(seen.source, "direct_url.json")))
        if "vcs_info" in record:
            return _Source(str(record["url"]), record["vcs_info"]["commit_id"].lower(), record.get("subdirectory", ""))
        return _Source(editable=unquote(urlsplit(record["url"]).path) if record["dir_info"]["editable"] else "")
    except (Unreadable, ValueError, LookupError, TypeError, AttributeError):
        return _Source()


class PackageAtACommit(Package):
    """For a package whose version does not tell its commits apart, as when a project follows another's main branch."""

    name = "package at a commit"
    value_keys = ("commit", "from")
    matches = value_settings = ()
    order = versions

    def read(self, field: Field) -> tuple[str, ...]:
        return (field.commit(),)

    def is_among(self, identity: Identity, specs: Iterable[str]) -> bool | None:
        return identity.value in specs

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        seen = super().observe(place, pin, disk, ask_again)
        if seen.identity is None:
            return seen
        disk.note(os.path.join(seen.source, "direct_url.json"))
        source = _source_of(seen)
        if is_commit(source.commit):
            return seen._replace(identity=Identity(source.commit))
        problem = f"pip recorded no commit for {pin.package} {seen.identity.value} in {seen.location}"
        fix = f"install it from its repository: {_reinstall(_wanted(pin))}; or from a clone, with pip install -e"
        if source.editable and (clone := nearest(os.path.realpath(source.editable), ".git")):
            from pinguard.base.git import GitError  # late: a load must not pay for subprocess
            from pinguard.pins.kinds import worktree

            try:
                tree = worktree.examine(clone, (), disk, counts_new_files=False)  # pip and Python write there
                return seen._replace(identity=Identity(tree.commit, tree.edited), edits=tree.edits)
            except (GitError, OSError) as error:
                problem = f"{pin.package} is installed from {clone}, which cannot be read: {error}"
        return seen._replace(identity=None, problem=problem, fix=fix)

    def remedy(self, pin: Pin, seen: Observation, identity: Identity, pins: Collection[Pin]) -> str:
        from shlex import join  # late: every load imports this module, and only a message needs shlex

        source = _source_of(seen)
        if not source.editable:
            return _reinstall(_wanted(pin, source.url, source.folder))
        git = join(["git", "-C", source.editable])
        if identity.value in pin.accepts:
            return f"put the edits aside ({git} stash), or work with them under PINGUARD_WAIVE={pin.name}"
        return f"{git} checkout {pin.required} && {_pip('install', '--no-deps', '-e', source.editable)}"
