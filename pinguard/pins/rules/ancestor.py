"""require-ancestor: the pinned commit must contain a fix."""

from collections.abc import Iterator, Mapping

from pinguard.base import answers
from pinguard.base.disk import Disk
from pinguard.base.fields import Field
from pinguard.base.identity import short
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.rules.action import Action, Breach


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
