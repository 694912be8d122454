"""A rule, and what every action has in common. An action yields breaches, which its rule turns into findings."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Optional

from pinguard.base.fields import Field
from pinguard.base.findings import Finding
from pinguard.base.identity import Identity
from pinguard.base.targets import Target, When
from pinguard.binaries.stamp import Linkage, Stamp
from pinguard.command import COMPILER, GENERATOR
from pinguard.pins.kinds import ROLES_IN_RULES
from pinguard.pins.kinds.kind import Kind, Pin

_DEVICE_OPTIONS = ("--cce-", "-cce-", "--asc-", "--npu-", "--aicore-only", "-xcce", "-xasc")


class Breach(NamedTuple):
    found: str
    fix: str
    certain: bool = True  # False: the rule could not be judged, and `found` says why
    file: Optional[str] = None
    line: Optional[int] = None


class Action:
    """What a rule demands. A subclass overrides the methods for the facts that it judges.

    That decides when the rule runs, which the docstring of each method says first.
    """

    pin = ""  # the pin that it is about
    needs_history = False  # `look` needs only a repository that has the commit, so `check` and `bump` run it too
    paths: tuple[str, ...] = ()  # globs of the repository's files that it reads

    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        """Reads the action's value, or raises `field.error`."""
        raise NotImplementedError

    def handles(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Action, hook)

    def on_target(self, target: Target) -> Iterable[Breach]:
        """In a build and a load: judges the target itself."""
        return ()

    def on_identity(self, identity: Identity) -> Iterable[Breach]:
        """In a build and a load: judges the identity of `pin`, as installed or as stamped."""
        return ()

    def on_flags(self, flags: tuple[str, ...], program: str) -> Iterable[Breach]:
        """In a build and a load: judges the flags of one compile, or of one run of the rule's `program`."""
        return ()

    def look(self, root: str, value: str) -> Iterable[Breach]:
        """In a build and a deep load: judges the install of `pin`, which has `value` and lies in `root`.

        This is the one method that may read files or run a program.
        """
        return ()

    def on_linkage(self, linkage: Linkage) -> Iterable[Breach]:
        """In a build and a deep load: judges a binary's dynamic section."""
        return ()

    def applies_to(self, texts: Iterable[str]) -> bool:
        """False if the files under `paths` hold nothing that the action could ever object to."""
        return True

    def on_file(self, name: str, text: str, pins: list[Pin]) -> Iterable[Breach]:
        """In `check`: judges one file under `paths`. `pins` are the values of `pin` for the rule's targets."""
        return ()


def _is_from(program: str, stamp: Stamp) -> bool:
    """Whether the device compiler `program` ran the stamp's step.

    A stamp of an earlier release, or of a compiler behind a script, names no program. Its options then decide.
    """
    words = stamp.flags or ()
    options = (first + second if first == "-x" else second for first, second in zip(("", *words), words))
    return stamp.program == program or any(option.startswith(_DEVICE_OPTIONS) for option in options)


def _options_of(program: str, stamps: Iterable[Stamp]) -> tuple[list[tuple[str, ...]], str]:
    """The options of each run of `program`, or of any compiler if it is empty; and why some may be missing.

    A link or an extraction has no options to judge. Every run of a generator should have recorded some, and so should
    every step that made device code.
    """
    role = ROLES_IN_RULES.get(program)
    steps = [stamp for stamp in stamps if stamp.generator == (program if role == GENERATOR else "")]
    silent = [stamp for stamp in steps if stamp.flags is None]
    judged = [stamp for stamp in steps if role != COMPILER or _is_from(program, stamp)]
    runs = [stamp.flags for stamp in judged if stamp.flags is not None]
    if role == GENERATOR and silent:
        return runs, f"a stamp of {program} records no options"
    if silent and silent == steps:
        return runs, "none of its stamps is from a compile"
    # A link names chips only if a compile before it wrote no ELF header that would tell them.
    if role == COMPILER and all(stamp.chips for stamp in judged) and any(stamp.chips for stamp in silent):
        return runs, "some of its device code is from no compile that pinguard saw"
    return runs, ""


class Rule(NamedTuple):
    id: str
    reason: str
    when: When
    key: str
    action: Action
    value: object  # the action's value as written
    program: str = ""  # whose options a flag rule judges; empty for every compiler
    needs: tuple[tuple[str, tuple[str, ...]], ...] = ()  # `when.pins`: each pin, and its values that the rule is for
    origin: str = ""  # the set or the file (relative to pins.toml) that it was taken from, if any
    doubt: str = ""  # why it is not known whether `needs` are met

    def look(self, root: str, value: str) -> list[Finding]:
        return self.findings(self.action.look(root, value))

    def on_steps(self, stamps: Iterable[Stamp], building: bool) -> list[Finding]:
        """Judges the flags in the stamps of one target. While `building`, a later step may still compile."""
        if not self.action.handles("on_flags"):
            return []
        runs, unknown = _options_of(self.program, stamps)
        breaches = [breach for flags in runs for breach in self.action.on_flags(flags, self.program)]
        if unknown and not building:
            fix = f"run {self.program or 'the compile'} itself through pinguard and rebuild"
            fix += f", or set PINGUARD_WAIVE={self.id}"
            breaches.append(Breach(f"{unknown}, so its flags are unknown", fix, certain=False))
        return self.findings(breaches)

    def findings(self, breaches: Iterable[Breach]) -> list[Finding]:
        if self.doubt:
            breaches = (one._replace(found=f"{one.found}, and {self.doubt}", certain=False) for one in breaches)
        skip = f'; or, if this rule from {self.origin} does not hold here, add "{self.id}" to skip-rules in pins.toml'
        return [
            Finding(
                "rule" if breach.certain else "unverified",
                self.id,
                self.reason if breach.certain else f"{breach.found} (the rule: {self.reason})",
                breach.fix + skip if self.origin else breach.fix,
                breach.file,
                found=breach.found,
                line=breach.line,
            )
            for breach in breaches
        ]
