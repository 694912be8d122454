"""The kinds of pin. A new one is a subclass of `kind.Kind` and a line in this table."""

from collections.abc import Container

from pinguard.pins.kinds import cann, checkout, package, ptoas
from pinguard.pins.kinds.kind import Kind, Pin

_TABLE: tuple[Kind, ...] = (
    *(checkout.Checkout(), cann.Cann(), ptoas.Ptoas(), cann.Driver(), cann.Nnal()),
    *(package.PackageAtACommit(), package.Package()),
)
KINDS = {kind.name: kind for kind in _TABLE}

# The pins that have a meaning even where pins.toml lacks them.
VERSIONED = ("cann", "ptoas", "driver", "nnal")
KNOWN = {checkout.PTO_ISA: KINDS["git"], **{name: KINDS[name] for name in VERSIONED}}
PROVIDERS = {checkout.PTO_ISA: "cann"}  # by pin: another pin that ships a copy of it, and may be named as its value
RESERVED = tuple(name for name in VERSIONED if KINDS[name].is_reserved)
OWNERS = {program: kind for kind in KINDS.values() for program in kind.programs}
ROLES = {program: kind.role for program, kind in OWNERS.items()}
ROLES_IN_RULES = {kind.programs[0]: kind.role for kind in OWNERS.values()}  # rules call a program by its first name


def of(name: str) -> Kind:
    """The kind of a pin by its name alone, for a pin that pins.toml need not have."""
    return KNOWN.get(name, KINDS["git"])


def candidates(name: str, keys: Container[str]) -> list[Kind]:
    """The kinds that a pin can be of, given the `keys` of its table. The first that can read the table is its kind."""
    by_its_keys = [kind for kind in KINDS.values() if kind.key and kind.key in keys] or [KINDS["git"]]
    if name not in KNOWN:
        return by_its_keys
    return [KNOWN[name]] if KNOWN[name].is_reserved else [*by_its_keys, KNOWN[name]]


def default_pin(name: str) -> Pin:
    """The settings that a pin has before pins.toml gives it any."""
    return of(name).default_pin(name)
