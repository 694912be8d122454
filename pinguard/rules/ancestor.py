"""require-ancestor: the pinned commit must contain a fix."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from pinguard.rules.action import Action, Breach
from pinguard.values.fields import Field
from pinguard.values.pin import VERSIONED, short


class RequireAncestor(Action):
    def __init__(self, field: Field, pins: Collection[str]) -> None:
        field.table(("pin", "commit"))
        self.pin = field["pin"].choice(pins, "pin")
        if self.pin in VERSIONED:
            raise field["pin"].error(f"{self.pin} is not a git pin")
        self.commit = field["commit"].commit()

    def on_history(self, repository: str, commit: str) -> Iterator[Breach]:
        from pinguard.system import cache
        from pinguard.system.git import Git, GitError
        from pinguard.system.watch import Watch

        key = ("ancestor", repository, commit, self.commit)  # history never changes, so nothing is watched
        try:
            contained = cache.remembered(key, Watch(), lambda _: (Git(repository).contains(commit, self.commit), True))
        except GitError as error:
            yield Breach(str(error), error.fix or "repair the checkout", certain=False)
            return
        if not contained:
            yield Breach(
                f"{self.pin} {short(commit)} does not contain {short(self.commit)}",
                f"pin a commit that does: pinguard bump {self.pin} REF",
            )
