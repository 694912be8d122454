"""The values that a step works with: its command, the build that it is part of, its findings and its outcome."""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pinguard.base.digest import digest
from pinguard.binaries.stamp import Stamp
from pinguard.command import include_path
from pinguard.command.flags import FORCED_FILES, PREFIX_MAPS, SEARCH_FOLDERS
from pinguard.command.line import CommandLine
from pinguard.freshness.check import Conditions
from pinguard.freshness.record import File, Install, Record
from pinguard.freshness.sources import Sources
from pinguard.freshness.store import Store
from pinguard.pins.baseline import Baseline
from pinguard.steps import runner
from pinguard.steps.output import ASIDE, STAGED, staged
from pinguard.steps.pin_headers import PinHeaders

if TYPE_CHECKING:  # it imports the judge
    from pinguard.steps.audit import Context

UNDER_A_BUILD_TOOL = {"close_fds": False}  # the keywords of subprocess.run that let make's job server through
# The environment variables that change what a compiler or a linker reads or writes
VARIABLES = (
    *("LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "LD_RUN_PATH", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET"),
    *("SOURCE_DATE_EPOCH", "CCC_OVERRIDE_OPTIONS", "CCACHE_COMPILER", "CCACHE_CC", "CCACHE_PATH"),
    *(f"{mpi}_{name}" for mpi in ("OMPI", "MPICH", "I_MPI") for name in ("CC", "CXX")),
    *(f"OMPI_{name}" for name in ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS", "LIBS")),
)
_PLACES = (*SEARCH_FOLDERS, *FORCED_FILES, *PREFIX_MAPS)


class Job(NamedTuple):
    line: CommandLine
    options: Mapping[str, Any]  # the keywords of subprocess.run, without `check`
    output: str = ""
    inputs: Sequence[str] = ()  # files that the caller says that it reads
    input_folders: Sequence[str] = ()  # if there are any, a script reads these and not all of `sources`
    sidecar: bool = False
    reuse: bool = False
    protection: str = ASIDE
    is_shared: bool = False  # other processes may ask for the same output at the same time

    # From a build tool
    target_set: str = ""
    depends: Sequence[str] = ()  # files that count as if the command named them
    is_part: bool = False  # one of several commands for the output: it is never skipped, and need not write it
    decided_by: Sequence[File] = ()  # files that the build read to decide on the command, as it saw them
    dated_by: tuple[str, ...] = ()  # any other files whose dates make the build tool ask for the step

    # From the kernel cache
    key: str = ""  # stands for the command in its record
    contents: Mapping[str, str] = {}  # the digests that went into the key, by path

    @property
    def environment(self) -> Mapping[str, str]:
        return runner.environment_of(self.options)

    @property
    def written(self) -> str:
        """Where the command writes its output."""
        return staged(self.output) if self.protection == STAGED else self.output


def command_digest(line: CommandLine, base: Mapping[str, str], toolchain: Mapping[str, Install], more: object) -> str:
    """The digest by which a record knows its command. `more` is whatever else is to count.

    It stays the same when a checkout of `toolchain` moves to another folder.
    """
    checkouts = {name: one for name, one in toolchain.items() if one.is_checkout and one.location}
    tops = {top: name for name, one in checkouts.items() for top in (one.location, one.root) if top}

    def relative(word: str) -> str:
        for top in sorted(tops, key=len, reverse=True):
            for ending in "/:=":
                word = (word + ending).replace(top + ending, f"<{tops[top]}>{ending}")[:-1]
        return word

    options = []
    for option in line.options:
        only_says_where = option.is_operand or option.word.startswith(_PLACES)
        options.append(tuple(map(relative, option.words)) if only_says_where else option.words)
    environment = line.environment(base)
    variables = [environment.get(name) for name in VARIABLES]
    variables += [relative(environment.get(name, "")) for name in include_path.VARIABLES]
    return digest(ascii((line.launchers, line.program, options, line.cwd, variables, more)))


class CompilePlan(NamedTuple):
    """What the configure has judged once for all the compiles of some targets."""

    stamp: Stamp  # without flags
    now: Conditions
    sources: Sources | None
    baselines: list[Baseline]
    pin_headers: list[PinHeaders]
    project_folders: tuple[str, ...]
    flag_rules: str  # a digest of the rules about flags; empty if there is none


class Build(NamedTuple):
    store: Store | None
    sources: Sources | None
    scratch: str  # empty for the one in the user's cache folder
    context: Callable[[], Context]  # calling it imports the judge, which most compiles in CMake can do without


class Judged(NamedTuple):
    """What the audit has learned from one run of a job's command."""

    compiles: bool
    inputs: Sequence[str] = ()  # the inputs that no compiler or linker listed
    is_unlisted: bool = False  # it may have read files that nothing names, as a script does
    has_unknowns: bool = False  # some evidence is lacking
    embedded: Sequence[str] = ()  # the files that device images were taken from, or that the assembler read
    has_own_device_code: bool = False  # the output has a device image that came from no known file


class Outcome(NamedTuple):
    result: subprocess.CompletedProcess[Any]
    record: Record | None = None  # None if the command failed or wrote nothing, or if nobody would keep one
    named: Sequence[str] = ()  # the files that the command names, and the headers that it read

    @property
    def status(self) -> int:
        return self.result.returncode
