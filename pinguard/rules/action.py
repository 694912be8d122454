"""What every action has in common."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from pinguard.values.fields import Field
from pinguard.values.findings import Finding
from pinguard.values.pin import Identity, Observation, Pin
from pinguard.values.targets import Target, When

if TYPE_CHECKING:
    from pinguard.stamps.linkage import Linkage


class Breach(NamedTuple):
    found: str
    fix: str
    certain: bool = True  # False: the rule could not be judged, and `found` says why
    file: str | None = None
    line: int | None = None


class Action:
    """An action overrides the `on_` methods for the facts that it judges; that decides its stages."""

    pin = ""  # the pin that it is about
    paths: tuple[str, ...] = ()  # globs of the repository's files that it reads

    def __init__(self, field: Field, pins: Collection[str]) -> None:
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

    def on_flags(self, flags: tuple[str, ...]) -> Iterable[Breach]:
        """Build and load: the flags of one compile."""
        return ()

    def on_install(self, seen: Observation) -> Iterable[Breach]:
        """Build and deep load: the installed files of `pin`."""
        return ()

    def on_linkage(self, linkage: Linkage) -> Iterable[Breach]:
        """Build and deep load: a binary's dynamic section."""
        return ()

    def on_history(self, repository: str, commit: str) -> Iterable[Breach]:
        """Check and build: a commit of `pin`, and a repository that may hold it."""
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

    def findings(self, breaches: Iterable[Breach]) -> list[Finding]:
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
