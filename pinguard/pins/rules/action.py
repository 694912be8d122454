"""What every action has in common, and the regexes and globs of those that read the repository's files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pinguard.base.fields import Field
from pinguard.base.findings import Finding
from pinguard.base.identity import Identity
from pinguard.base.targets import Target, When
from pinguard.pins.kinds.kind import Kind, Pin

if TYPE_CHECKING:
    from pinguard.binaries.library import Linkage


class Breach(NamedTuple):
    found: str
    fix: str
    certain: bool = True  # False: the rule could not be judged, and `found` says why
    file: str | None = None
    line: int | None = None


class Action:
    """An action overrides the `on_` methods for the facts that it judges; that decides its stages."""

    pin = ""  # the pin that it is about
    needs_history = False  # `look` needs only a repository that has the commit, so `check` and `bump` run it too
    paths: tuple[str, ...] = ()  # globs of the repository's files that it reads

    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        """Reads the action's value, or raises `field.error`."""
        raise NotImplementedError

    def handles(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Action, hook)

    def on_target(self, target: Target) -> Iterable[Breach]:
        """Build and load."""
        return ()

    def on_identity(self, identity: Identity) -> Iterable[Breach]:
        """Build and load: `pin`, as installed or as stamped."""
        return ()

    def on_flags(self, flags: tuple[str, ...], program: str) -> Iterable[Breach]:
        """Build and load: the flags of one compile, or of one run of the rule's `program`."""
        return ()

    def look(self, root: str, value: str) -> object:
        """Build and deep load: gathers a fact about `pin`, which has `value` and lies in `root`.

        This is the one method that may read files or run a program. `on_fact` judges what it returns.
        """
        raise NotImplementedError

    def on_fact(self, fact: Any) -> Iterable[Breach]:
        return ()

    def on_linkage(self, linkage: Linkage) -> Iterable[Breach]:
        """Build and deep load: a binary's dynamic section."""
        return ()

    def applies_to(self, texts: Iterable[str]) -> bool:
        """False if the files under `paths` hold nothing that the action could ever object to."""
        return True

    def on_file(self, name: str, text: str, pins: list[Pin]) -> Iterable[Breach]:
        """Check: one file under `paths`, and what `pin` resolves to for the rule's targets."""
        return ()


class Rule(NamedTuple):
    id: str
    reason: str
    when: When
    key: str
    action: Action
    value: object  # the action's value as written
    program: str = ""  # the generator whose options a flag rule judges; empty for the compiler
    needs: tuple[tuple[str, tuple[str, ...]], ...] = ()  # `when.pins`: each pin, and its values that the rule is for
    doubt: str = ""  # why it is not known whether they are met

    def in_history(self, repository: str, commit: str) -> list[Finding]:
        return self.findings(self.action.on_fact(self.action.look(repository, commit)))

    def findings(self, breaches: Iterable[Breach]) -> list[Finding]:
        if self.doubt:
            breaches = (one._replace(found=f"{one.found}, and {self.doubt}", certain=False) for one in breaches)
        return [
            Finding(
                "rule" if breach.certain else "unverified",
                self.id,
                self.reason if breach.certain else f"{breach.found} (the rule: {self.reason})",
                breach.fix,
                breach.file,
                found=breach.found,
                line=breach.line,
            )
            for breach in breaches
        ]


def read_regex(field: Field) -> re.Pattern[str]:
    try:
        return re.compile(field.string(), re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise field.error(f"invalid regex: {error}") from None


def read_globs(field: Field) -> tuple[str, ...]:
    paths = tuple(os.path.normpath(path) for path in field.strings())
    if any(os.path.isabs(path) for path in paths):
        raise field.error("must be relative to pins.toml")
    return paths


def source_globs(field: Field) -> tuple[str, ...]:
    """In `sources`, a glob that begins with ! leaves files out."""
    split = [("!", glob[1:]) if glob.startswith("!") else ("", glob) for glob in field.strings()]
    if any(os.path.isabs(glob) for _, glob in split):
        raise field.error("must be relative to pins.toml")
    if split and all(sign for sign, _ in split):
        raise field.error('a glob with ! only leaves files out; add one that takes files in, such as "src"')
    if ("!", "") in split:
        raise field.error("a ! needs a glob after it")
    return tuple(sign + os.path.normpath(glob) for sign, glob in split)


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
