"""From the options that every verb shares to the objects that they describe."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterable

from pinguard.base import files
from pinguard.base.errors import PinsError, warn
from pinguard.base.folders import nearest
from pinguard.judge.scope import Scope, names, parse_roots
from pinguard.pins import load
from pinguard.pins.model import Pins


def roots(args: Namespace) -> dict[str, str]:
    return parse_roots(args.root, ".")


def has_pins(args: Namespace) -> bool:
    return bool(args.pins or nearest(os.getcwd(), load.NAME))


def scope(args: Namespace, pins: Pins | None = None) -> Scope:
    pins = pins or load.load(args.pins or load.find())
    pins.check_names("artifact", [args.artifact] if args.artifact else [])
    platforms, features = names(args.platform), frozenset(args.feature)
    return Scope(pins, platforms, features, roots(args), (), args.strict, args.soc or "").checked()


def scope_for_stamps(args: Namespace, paths: Iterable[str]) -> Scope:
    """The scope for `verify` and `run`, which also work with no pins.toml, for someone who has only a binary."""
    if has_pins(args) or args.no_installed or args.strict:
        return scope(args)
    for path in paths:
        if home := nearest(os.path.abspath(os.path.expanduser(path)), load.NAME):
            own = files.shown(os.path.join(home, load.NAME))
            raise PinsError(f"no {load.NAME} in {os.getcwd()} or above, but {path} has one: add --pins {own}")
    warn(f"no {load.NAME} was found, so no pins or rules applied: stamps are only compared with this machine")
    pins, artifacts = Pins("", {}, features=names(args.feature)), names(args.artifact)
    return scope(args, pins._replace(platforms=names((*pins.platforms, *names(args.platform))), artifacts=artifacts))
