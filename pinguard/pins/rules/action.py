"""A rule, and what every action has in common. An action yields breaches, which its rule turns into findings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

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

    def look(self, root: str, value: str) -> Iterable[Breach]:
        """Build and deep load: the install of `pin`, which has `value` and lies in `root`.

        This is the one method that may read files or run a program.
        """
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

    def look(self, root: str, value: str) -> list[Finding]:
        return self.findings(self.action.look(root, value))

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
