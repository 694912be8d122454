"""The digest by which a record knows its command."""

from __future__ import annotations

from collections.abc import Mapping

from pinguard.base.digest import digest
from pinguard.command import include_path
from pinguard.command.flags import FORCED_FILES, PREFIX_MAPS, SEARCH_FOLDERS
from pinguard.command.line import CommandLine
from pinguard.freshness.record import Install

# These change what a compiler or a linker reads or writes.
VARIABLES = (
    *("LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "LD_RUN_PATH", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET"),
    *("SOURCE_DATE_EPOCH", "CCC_OVERRIDE_OPTIONS", "CCACHE_COMPILER", "CCACHE_CC", "CCACHE_PATH"),
    *(f"{mpi}_{name}" for mpi in ("OMPI", "MPICH", "I_MPI") for name in ("CC", "CXX")),
    *(f"OMPI_{name}" for name in ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS", "LIBS")),
)
_PLACES = (*SEARCH_FOLDERS, *FORCED_FILES, *PREFIX_MAPS)


def command_digest(line: CommandLine, base: Mapping[str, str], toolchain: Mapping[str, Install], more: object) -> str:
    """Stays the same when a checkout of `toolchain` moves to another folder. `more` is whatever else is to count."""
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
