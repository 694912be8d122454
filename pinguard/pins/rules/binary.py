"""The actions that judge a binary, or the toolchain that it is built with.

They share one module because a load imports them all for the shipped sets, and each module costs it time.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from pinguard.base import answers
from pinguard.base.disk import Disk
from pinguard.base.errors import Unreadable
from pinguard.base.fields import Field
from pinguard.base.identity import Identity, short
from pinguard.base.targets import Target
from pinguard.binaries.library import Linkage
from pinguard.command.flags import recorded
from pinguard.command.settings import in_effect
from pinguard.pins.kinds import KNOWN
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.rules.action import Action, Breach


class Deny(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "version", "build"))
        self.pin = field["pin"].choice(pins, "pin")
        self.kind = pins[self.pin]
        self.builds = field["build"].strings() if "build" in field else ()
        if self.builds and "build" not in self.kind.matches:
            raise field["build"].error(
                f"only {', '.join(name for name, kind in KNOWN.items() if 'build' in kind.matches)} has builds"
            )
        self.versions = self.kind.read(field["version"]) if "version" in field or not self.builds else ()

    def on_identity(self, identity: Identity) -> Iterator[Breach]:
        denied = self.kind.is_among(identity, self.versions) if self.versions else True
        if denied is False:
            return
        found = f"{self.pin} {identity.describe('build' if self.builds else 'release')}"
        fix = f"use another {'build' if self.builds else 'version'} of {self.pin}, and rebuild"
        if self.builds and not identity.build:
            yield Breach(f"{found} does not say which build it is", fix, certain=False)
        elif not identity.is_build(self.builds):
            return
        elif denied is None:
            yield Breach(f"{found} cannot be ordered against {' or '.join(self.versions)}", fix, certain=False)
        else:
            yield Breach(found, fix)


class Unsupported(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        if field.value is not True:
            raise field.error("must be true")

    def on_target(self, target: Target) -> Iterator[Breach]:
        yield Breach(f"{target} is unsupported", "choose another platform, or turn the feature off")


def _ran(program: str) -> str:
    return f"{program} ran" if program else "compiled"


def _command(program: str) -> str:
    return f"the {program} command" if program else "the compile"


class _FlagAction(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.flags = [tuple(flag.split()) for flag in field.strings()]
        for flag in self.flags:
            if recorded(flag) != flag:
                raise field.error(f"{' '.join(flag)!r} names a file or holds a path, and stamps record neither")


class RequireFlag(_FlagAction):
    def on_flags(self, flags: tuple[str, ...], program: str) -> Iterator[Breach]:
        if not any(in_effect(flag, flags) for flag in self.flags):
            wanted = " or ".join(" ".join(flag) for flag in self.flags)
            yield Breach(
                f"{_ran(program)} without {wanted}",
                f"add {' '.join(self.flags[0])} to {_command(program)}, and rebuild",
            )


class ForbidFlag(_FlagAction):
    def on_flags(self, flags: tuple[str, ...], program: str) -> Iterator[Breach]:
        for flag in self.flags:
            if in_effect(flag, flags) or in_effect(flag, flags, on_host=True):
                text = " ".join(flag)
                yield Breach(f"{_ran(program)} with {text}", f"take {text} out of {_command(program)}, and rebuild")


def _matches(globs: Iterable[str], *spellings: str) -> bool:
    return any(fnmatchcase(spelling, glob) for spelling in spellings for glob in globs)


def _has_folder(globs: Iterable[str], entry: str) -> bool:
    return _matches(globs, entry, os.path.normpath(entry), os.path.normpath(entry) + "/")


class ForbidRpath(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        is_a_table = isinstance(field.value, dict)
        self.globs = (field.table(("paths", "unless"))["paths"] if is_a_table else field).strings()
        self.unless = field.optional_strings("unless") if is_a_table else ()

    def on_linkage(self, linkage: Linkage) -> Iterator[Breach]:
        entries = (*linkage.rpath, *(linkage.runpath or ()))
        if any(_has_folder(self.unless, entry) for entry in entries):
            return
        for entry in entries:
            if _has_folder(self.globs, entry):
                yield Breach(
                    f"its RPATH or RUNPATH has {entry}",
                    "keep that folder out of it (name it with -L or -rpath-link instead), and relink",
                )


class ForbidNeeded(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.globs = field.strings()

    def on_linkage(self, linkage: Linkage) -> Iterator[Breach]:
        for name in linkage.needed:
            if _matches(self.globs, name, os.path.basename(name)):
                yield Breach(f"it needs {name}", f"link it without {name}")


class RequireAncestor(Action):
    needs_history = True

    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "commit"))
        self.pin = field["pin"].choice(pins, "pin")
        if not pins[self.pin].is_checkout:
            raise field["pin"].error(f"{self.pin} is not a git pin")
        self.commit = field["commit"].commit()

    def look(self, root: str, value: str) -> Iterator[Breach]:
        from pinguard.base.git import Git, GitError  # a load must not pay for subprocess

        key = ("ancestor", root, value, self.commit)  # history never changes, so nothing is watched
        try:
            contains = answers.cached(key, Disk(), lambda _: (Git(root).contains(value, self.commit), True))
        except GitError as error:
            yield Breach(str(error), error.fix or "repair the checkout", certain=False)
            return
        if not contains:
            found = f"{self.pin} {short(value)} does not contain {short(self.commit)}"
            yield Breach(found, f"pin a commit that does: pinguard bump {self.pin} REF")


class RequireSymbol(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "library", "name"))
        self.pin = field["pin"].choice(pins, "pin")
        self.library = field["library"].string()
        self.name = field["name"].string()
        if os.path.isabs(self.library) or os.path.normpath(self.library).startswith(".."):
            raise field["library"].error(f"must be a path under the root of {self.pin}")

    def look(self, root: str, value: str) -> list[Breach]:
        from pinguard.binaries.symbols import lookup  # late: it imports the loader, and few targets have this rule

        path = os.path.join(root, self.library)
        fix = f"use a {self.pin} that has {self.name}, or turn the feature off"
        if not os.path.exists(path):
            return [Breach(f"{path} does not exist, so nothing defines {self.name}", fix)]
        try:
            defined, unsearched = lookup(path, self.name)
        except Unreadable as error:
            return [Breach(f"{path} cannot be searched for {self.name}: {error}", fix, certain=False)]
        but = f", but {', '.join(unsearched)} could not be found" if unsearched else ""
        found = f"neither {path} nor what it needs defines {self.name}{but}"
        return [] if defined else [Breach(found, fix, certain=not unsearched)]
