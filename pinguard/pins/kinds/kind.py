"""A pin, and what every kind of pin must be able to say. The defaults suit an installed tool that has a version."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Optional, Union

from pinguard.base import versions
from pinguard.base.disk import Disk
from pinguard.base.fields import Field
from pinguard.base.identity import Identity, Observation, short, variable_stem
from pinguard.base.targets import Target

# Where a location came from, if not from a variable
EXPLICIT, PATH_KEY, SYNCED, DEFAULT, ON_PATH = ("the given root", "pins.toml", "pinguard sync", "the default", "PATH")
INTERPRETER = "this interpreter's sys.path"
ABSENT = "absent"  # in place of a version: the package must not be installed
REMEMBERED = " (remembered by the build folder)"


class Pin(NamedTuple):
    """What pins.toml requires of one dependency, for some targets."""

    name: str
    kind: "Kind"
    accepts: tuple[str, ...] = ()  # one commit, or versions and ranges
    match: str = "release"
    builds: tuple[str, ...] = ()  # globs, of which the install's build must meet one
    package: str = ""
    provider: str = ""  # in place of a value: the pin whose own copy is used
    path: str = ""
    headers: tuple[str, ...] = ()  # empty: the whole tree
    remotes: tuple[str, ...] = ()
    digest: str = ""  # of the headers at its commit
    # Each commit of this pin, for any target, that has a `digest`; and that digest.
    digests: tuple[tuple[str, str], ...] = ()
    stamp: bool = True
    reason: str = ""  # why it must be absent
    allow_headers: tuple[str, ...] = ()
    # Where the value lives: a file, and its TOML key path, its KEY, or () for the whole file.
    file: str = ""
    key: tuple[Union[str, int], ...] = ()
    submodule: bool = False
    is_a_requirement: bool = False  # then `key` has the name of a package that `file` requires

    @property
    def is_absent(self) -> bool:
        return self.accepts == (ABSENT,)

    @property
    def is_stamped(self) -> bool:
        """Whether builds need it and stamps name it. If not, it is checked only on the machine that loads."""
        return self.kind.is_stamped and self.stamp and not self.is_absent

    @property
    def required(self) -> str:
        return " or ".join(self.accepts)

    @property
    def place(self) -> dict[str, Any]:
        """The fields that say what to observe."""
        return {key: getattr(self, key) for key in ("package", "path", "headers", "remotes", "digests")}

    def describe(self) -> str:
        builds = f" (build {' or '.join(self.builds)})" if self.builds else ""
        return " or ".join(map(short, self.accepts)) + builds

    def tell(self, identity: Identity) -> str:
        """Describes `identity` for a message, with its build if this pin requires one."""
        return identity.describe("build" if self.builds else "release")

    def allows(self, identity: Identity) -> Optional[bool]:
        answers = (self.kind.is_among(identity, self.accepts), identity.is_build(self.builds))
        if identity.edited or False in answers:
            return False
        return None if None in answers else True

    def agree(self, one: Identity, other: Identity) -> bool:
        """Whether binaries that were built with these two go together, at this pin's `match`."""
        if one.has_another_abi_than(other):
            return False
        if self.match in ("any", "at-least"):
            return True
        if self.match == "series":
            return versions.series(one.value) == versions.series(other.value)
        return (
            self.kind.order.same(one.alias or one.value, other.alias or other.value)
            and one.edited == other.edited
            and (self.match != "build" or one.build == other.build)
        )

    def runs_on(self, built: Identity, installed: Identity) -> bool:
        if self.match != "at-least" or built.has_another_abi_than(installed):
            return self.agree(built, installed)
        old, new = ((one.alias or one.value).partition("+")[0] for one in (built, installed))
        return bool(self.kind.order.same(old, new) or self.kind.order.precedence(old, new) == -1)


class Kind:
    name = ""
    title = ""  # as a sentence names it
    is_reserved = True  # False: a pin of this name may be of another kind, as in a pins.toml older than this kind

    # In pins.toml
    key = ""  # a pin of any other name is of this kind if its table has this key
    value_keys: tuple[str, ...] = ("version", "from")  # the first holds a literal value
    matches: tuple[str, ...] = ("release", "at-least", "series", "any")
    value_settings: tuple[str, ...] = ("match",)  # the keys that may stand beside a value, in an override too
    settings: tuple[str, ...] = ()  # the keys that hold for every target
    not_a_spec = 'neither a version ("9.1.0") nor a range (">=9.0,<9.2")'
    is_checkout = False
    order: ModuleType = versions  # or pep440. Each has `same`, `precedence` and `satisfies`

    # In builds and loads
    is_stamped = True  # False: no build needs it
    is_observed_at_load = False
    has_headers = False
    programs: tuple[str, ...] = ()
    role = ""  # of those programs: `command.COMPILER` or `GENERATOR`
    consults: dict[str, tuple[str, ...]] = {}  # pin: the variables through which a generator finds it
    markers: tuple[str, ...] = ()  # files whose presence shows that a folder is an install of this kind

    @property
    def keys(self) -> set[str]:
        return {*self.value_keys, *self.settings}

    def default_pin(self, name: str) -> Pin:
        return Pin(name, self)

    def is_used_by(self, target: Target) -> bool:
        return True

    # Comparing

    def is_spec(self, text: str) -> bool:
        return versions.is_spec(text)

    def read(self, field: Field) -> tuple[str, ...]:
        """The values that `field` accepts."""
        specs = tuple(map(versions.normalize, field.strings()))
        for spec in specs:
            if not self.is_spec(spec):
                raise field.error(f"{spec[:80]!r} is {self.not_a_spec}; several versions go in a list")
        return specs

    def is_among(self, identity: Identity, specs: Iterable[str]) -> Optional[bool]:
        answers = [self.order.satisfies(name, spec) for spec in specs for name in identity.names]
        if True in answers:
            return True
        return None if None in answers else False

    def overlap(self, accepts: Sequence[str], specs: Sequence[str]) -> bool:
        """Whether some value may meet both `accepts` and `specs`.

        If two ranges overlap, they do so at one of their bounds or just above it, so only those values are tried.
        """
        points = [spec for spec in (*accepts, *specs) if not versions.is_range(spec)]
        for value in (*points, *versions.around_bounds((*accepts, *specs))):
            answers = [self.is_among(Identity(value), accepts), self.is_among(Identity(value), specs)]
            # An undecided answer counts for a version that was named, but not for one made up from a bound.
            if all(answers) or (value in points and False not in answers):
                return True
        return False

    # Locating and observing

    def variables(self, name: str) -> tuple[str, ...]:
        return (f"{variable_stem(name)}_ROOT",)

    def defaults(self, pin: Pin, disk: Disk) -> Iterator[tuple[str, str]]:
        """The places to try if no setting gives the pin's location, each with its origin."""
        raise NotImplementedError

    def not_found(self, pin: Pin, unset: str) -> tuple[str, str]:
        """The problem and the fix for a pin that was not found. `unset` is a phrase that names the unset variables."""
        raise NotImplementedError

    def observe(self, place: Observation, pin: Pin, disk: Disk, ask_again: bool) -> Observation:
        """Returns `place` with the identity of what is installed there, or with a problem.

        `disk` watches all that the answer rests on. With `ask_again`, no cached answer is used.
        """
        raise NotImplementedError

    def failed(self, place: Observation, problem: str, fix: str = "") -> Observation:
        variables, origin = self.variables(place.name), place.origin.removesuffix(REMEMBERED)
        setting = {EXPLICIT: "the root", PATH_KEY: "`path` in pins.toml"}.get(origin)
        setting = setting or (origin if origin in variables else variables[0])
        problem = f"{place.location} (from {place.origin}) {problem}"
        return place._replace(problem=problem, fix=fix or f"point {setting} at a working {place.name}")

    def remedy(self, pin: Pin, seen: Observation, identity: Identity, pins: Collection[Pin]) -> str:
        """The fix for an install that is off its pin, or that should be absent. It must not break the other `pins`."""
        return f"install {pin.name} {pin.describe()} and point {self.variables(pin.name)[0]} at it"

    # What belongs to an install

    def namespaces(self, seen: Observation) -> tuple[str, ...]:
        """The include folders whose names mark a header as this pin's."""
        return ()

    def paths(self, seen: Observation) -> list[str]:
        """The files and folders that belong to this install."""
        return [seen.root, *seen.folders]

    def namesakes(self, seen: Observation, name: str, found: str, by_rpath: bool) -> list[str]:
        """The paths at which this install may have a library called `name`.

        If it has one, the file `found` must be that library or a copy of it. `by_rpath` says that the binary's own
        RPATH or RUNPATH has led to `found`.
        """
        return []

    def program(self, seen: Observation, name: str) -> str:
        """Where this install has one of `programs`."""
        return os.path.join(seen.root, "bin", name)

    def owns_program(self, seen: Observation, path: str) -> bool:
        places = (os.path.realpath(path) + "/", os.path.realpath(os.path.dirname(path)) + "/")
        return any(place.startswith(folder + "/") for place in places for folder in seen.folders)
