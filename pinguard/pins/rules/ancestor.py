"""require-ancestor: the pinned commit must contain a fix."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pinguard.base import answers
from pinguard.base.disk import Disk
from pinguard.base.fields import Field
from pinguard.base.identity import short
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.rules.action import Action, Breach


class History(NamedTuple):
    commit: str
    contains: bool | None
    problem: str = ""
    fix: str = ""


class RequireAncestor(Action):
    needs_history = True

    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "commit"))
        self.pin = field["pin"].choice(pins, "pin")
        if not pins[self.pin].is_checkout:
            raise field["pin"].error(f"{self.pin} is not a git pin")
        self.commit = field["commit"].commit()

    def look(self, root: str, value: str) -> History:
        from pinguard.base.git import Git, GitError  # a load must not pay for subprocess

        key = ("ancestor", root, value, self.commit)  # history never changes, so nothing is watched
        try:
            return History(value, answers.cached(key, Disk(), lambda _: (Git(root).contains(value, self.commit), True)))
        except GitError as error:
            return History(value, None, str(error), error.fix or "repair the checkout")

    def on_fact(self, fact: History) -> Iterator[Breach]:
        if fact.contains is None:
            yield Breach(fact.problem, fact.fix, certain=False)
        elif not fact.contains:
            yield Breach(
                f"{self.pin} {short(fact.commit)} does not contain {short(self.commit)}",
                f"pin a commit that does: pinguard bump {self.pin} REF",
            )
