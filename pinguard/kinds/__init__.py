"""The kinds of pin. A new one is a subclass of `kind.Kind` in a module of its own, and a line in this table."""

from collections.abc import Container

from pinguard.command import GENERATOR
from pinguard.kinds import cann, driver, git, package, ptoas
from pinguard.kinds.kind import Kind, Pin

KINDS = {kind.name: kind for kind in (git.Git(), cann.Cann(), ptoas.Ptoas(), driver.Driver(), package.Package())}

# The pins that have a meaning even where pins.toml lacks them.
KNOWN = {name: kind for kind in KINDS.values() for name in kind.pins}
RESERVED = tuple(name for name in KNOWN if name in KINDS)
OWNERS = {program: kind for kind in KINDS.values() for program in kind.programs}
ROLES = {program: kind.role for program, kind in OWNERS.items()}
GENERATORS = tuple(kind.name for kind in KINDS.values() if kind.role == GENERATOR)


def of(name: str, keys: Container[str] = ()) -> Kind:
    """`keys` are those of the pin's table in pins.toml."""
    return KNOWN.get(name) or next((kind for kind in KINDS.values() if kind.key and kind.key in keys), KINDS["git"])


def default_pin(name: str) -> Pin:
    """The settings that a pin has before pins.toml gives it any."""
    return of(name).default_pin(name)
