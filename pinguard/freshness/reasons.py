"""Why a step runs, or why it cannot be skipped or restamped. This is the one place that puts those into words."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from pinguard.base.findings import printable
from pinguard.binaries.facts import APPEARED, CHANGED, GONE

EXPLAIN = "PINGUARD_EXPLAIN"


class Why(Enum):
    # About the record
    NOT_RECORDED = "no record is kept of this command"
    NO_RECORD = "there is no record of an earlier run"
    UNFINISHED = "its last run failed or was cut short"
    OTHER_CHECKOUT = "its entry serves only {}"
    # About the pins and the command
    NEW_PIN = "{} is pinned for it now"
    MOVED = "{} moved from {} to {}"
    OTHER_BUILD = "{} is another build of {}"
    SETTINGS = "its targets or pins.toml changed"
    OTHER_PROJECT = "pins.toml moved to another folder"
    COMMAND = "its command changed"
    REJECTED = "its stamps no longer pass"
    # About a file
    CHANGED = "{} changed"
    APPEARED = "{} appeared"
    GONE = "{} is gone"
    WENT_MISSING = "{} went missing"
    RACED = "{} changed while it was read"
    BUILD_FILES = "a Makefile or another such file of `sources` changed"
    MISSING = "{} is missing"
    FOREIGN = "something else wrote it"
    DAMAGED = "its kernel is damaged"
    # About the request
    ASKED_BY_THE_TOOL = "the build tool asked for it"
    ASKED = "it was asked for"
    NOTHING_NEWER = "the build tool asked for it, though no file that it read is newer"
    # What keeps a step from being skipped
    LINK = "a link is never skipped"
    ARCHIVE = "an archive is never skipped"
    SEVERAL_COMMANDS = "it has several commands"
    IN_PLACE = "it edits its output in place"
    STANDARD_INPUT = "it may read its standard input"
    DEPENDS_ON_NO_FILE = "it depends on a target or a folder"
    UNKNOWN_INPUTS = "not all that it read is known"
    SCRIPT = "a script does not say what it reads"
    NO_SOURCES = "it does not say what it reads, and pins.toml has no `sources`"
    UNKNOWN_PRECOMPILED = "what went into {} is unknown"
    UNKNOWN_SEARCH = "it looks for headers in a way that pinguard does not follow"
    READING_OPTION = "{} reads files that the compiler does not list"
    ASSEMBLER_READS = "{} has the assembler read a file"
    TESTS_A_MACRO = "{} hands __has_include a macro"
    CLOCK = "{} uses the date or the time"
    EMBEDS = "it embeds a device image"
    # What keeps an output from being restamped
    NO_COMPILER = "only a compiler lists all that it reads"
    DEVICE_PASS = "it has device code inside host code"
    NO_LINKER_LIST = "the linker did not list what it read"
    HOLDS_PATHS = "a precompiled header holds the paths of what it read"
    COMPILED_IN = "its stamp is compiled in"


class Reason(NamedTuple):
    why: Why
    names: tuple[str, ...] = ()  # one for each {} in the text of `why`
    obstacle: Reason | None = None  # why the command has to run, if `why` alone would allow a skip or a restamp

    def __str__(self) -> str:
        words = self.why.value.format(*self.names)
        return f"{words}, and {self.obstacle}" if self.obstacle else words


def because(why: Why, *names: str) -> Reason:
    return Reason(why, names)


def of_the_first(changes: Mapping[str, str]) -> Reason | None:
    """The reason for the first by name of the project's changed files. `changes` says what happened to each."""
    whys = {CHANGED: Why.CHANGED, APPEARED: Why.APPEARED, GONE: Why.WENT_MISSING}
    return because(whys[changes[min(changes)]], min(changes)) if changes else None


def explain(output: str, verb: str, reason: Reason | None) -> None:
    if os.environ.get(EXPLAIN, "0") not in ("", "0"):
        print(printable(f"pinguard: {os.path.basename(output)}: {verb}, since {reason}"), file=sys.stderr, flush=True)
