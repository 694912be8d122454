"""What `pinguard_init` does to CMake's cache and variables, so that a configure gives what it would in a new folder.

To *start over* is to drop every entry but the user's (user_settings.py). That is due when a pin has moved, or when the
record of the configure says so (configure_record.py), or when the last configure did not end well.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from pinguard.base import files
from pinguard.base.digest import digest, of_file
from pinguard.cmake import cmake_cache, invocation, user_settings
from pinguard.cmake.cmake_cache import CacheEntry, Moves
from pinguard.cmake.declared import Declared
from pinguard.cmake.invocation import Invocation
from pinguard.cmake.protocol import call, message
from pinguard.cmake.user_settings import Settings
from pinguard.freshness.reasons import Reason
from pinguard.pins.baseline import Baseline


def _without_the_old_toolkit(value: str, moves: Moves) -> str:
    """A list of folders or of options, less those that point into the old toolkit."""
    if not moves.is_old(value):
        return value
    if value.startswith("-"):
        return " ".join(
            word for word in re.findall(r"(?:-(?:[ILB]|i\w+|-sysroot)\s+)?\S+", value) if not moves.is_old(word)
        )
    separator = ";" if ";" in value else ":"
    return separator.join(part for part in value.split(separator) if not moves.is_old(part))


def _followed(value: str, successors: Mapping[str, str]) -> str:
    return re.sub(r"[^\s;]+", lambda word: successors.get(word[0], word[0]), value)


def _joined_path(*parts: str) -> str:
    return ":".join(dict.fromkeys(filter(None, ":".join(parts).split(":"))))


class InitAnswer(NamedTuple):
    script: str
    reason: str = ""  # why the build starts over, if it does
    moves: str = ""  # which pins have moved
    has_other_inputs: bool = False  # a file or a setting has changed
    needs_a_second_configure: bool = False  # the lines before pinguard_init have used an entry that is dropped


class Configure:
    """The beginning of one configure. `declared.cache` is the cache as the last good one left it."""

    def __init__(
        self, cached: list[CacheEntry], declared: Declared, baselines: list[Baseline], run: Invocation, is_late: bool
    ) -> None:
        """`is_late` says that project() came before pinguard_init.

        It has then used CMake's own entries already, and would not make them again.
        """
        self._cached, self._declared, self._run, self._is_late = cached, declared, run, is_late
        self._saved, kept = cmake_cache.saved(declared.build_dir), user_settings.kept_in(cached)
        self._moves = Moves(kept.toolchain if kept else {}, baselines, declared.project)
        top_file = files.read_listing(f"{declared.source_dir}/CMakeLists.txt", missing_ok=True)
        self._first_lines = top_file.rsplit("pinguard_init", 1)[0]
        self._is_known = kept is not None  # False for a new cache, and for one that was made without pinguard
        self._may_hold_old_paths = bool((kept or self._saved) and self._moves.reasons)
        self._kept = kept or user_settings.adopted(self._saved, self._moves)

    def _users_entries(self) -> tuple[Settings, set[str]]:
        """The settings with the entries that the user has set since the last configure, and the names to unset."""
        settings, run = self._kept, self._run
        if self._is_known:
            by_ccmake = bool(run.words) and os.path.basename(run.words[0]) in ("ccmake", "cmake-gui")
            names = user_settings.edited(settings, self._saved, self._declared, by_ccmake)
            edits = {one.name: one.value for one in self._cached if one.name in names}
            settings = settings._replace(
                given={**settings.given, **edits}, defined=sorted(set(settings.defined) - names)
            )
        settings = user_settings.with_new_entries(
            settings, self._cached, self._saved, run, self._is_late, self._first_lines
        )
        settings = user_settings.with_initial_caches(settings, run)
        return user_settings.with_the_command_line(settings, self._cached, run, self._declared.source_dir)

    def _variables(self, settings: Settings) -> dict[str, str]:
        """The variables to remember. A configure that the build starts renews only those that locate a pin."""
        own = self._run.precious(settings.named)
        last = settings.variables.get("PATH", "")
        if not self._run.is_started_by_the_build(self._declared.build_dir):
            own["PATH"] = _joined_path(
                own.get("PATH", ""), *filter(os.path.isdir, last.split(":"))
            )  # the remembered folders stay on PATH, so that no tool is lost
        elif last:
            own = {name: own[name] for name in own.keys() & settings.variables_of_the_pins()}
        else:  # an earlier release configured the folder, and remembered only the flags
            own = {name: value for name, value in own.items() if name not in settings.variables and "FLAGS" not in name}
        return {name: value for name, value in {**settings.variables, **own}.items() if value}

    def _successors(self) -> dict[str, str]:
        """For each compiler that lay in a toolkit which has moved, the new toolkit's."""
        compilers = (*(one.compiler for one in self._cached), *cmake_cache.compilers_in_use(self._declared.build_dir))
        may_follow = filter(None, compilers) if self._may_hold_old_paths and not self._is_late else ()
        return {compiler: new for compiler in may_follow if (new := self._moves.successor(compiler))}

    def _variables_after_the_move(self, before: Mapping[str, str], successors: Mapping[str, str]) -> dict[str, str]:
        """The remembered variables, without what points into the old toolkit.

        The new compilers' folders go first on PATH, for a project that names a compiler without a folder.
        """
        variables = {
            name: _without_the_old_toolkit(_followed(value, successors), self._moves)
            or _without_the_old_toolkit(os.environ.get(name, ""), self._moves)
            for name, value in before.items()
        }
        variables["PATH"] = _joined_path(*map(os.path.dirname, successors.values()), variables.get("PATH", ""))
        return {name: value for name, value in variables.items() if value}

    def _script_that_sets_variables(self, settings: Settings) -> str:
        """The script that gives CMake the remembered variables in place of the shell's. An empty value unsets one."""
        wanted, shell, script = dict(settings.variables), self._run.environment, ""
        if "PATH" in wanted:
            wanted["PATH"] = _joined_path(wanted["PATH"], os.environ.get("PATH", ""))
        for name in sorted({*wanted, *invocation.precious(os.environ, settings.named)}):
            now, value = os.environ.get(name), wanted.get(name)
            is_set_by_the_project = now != shell.get(name)  # by the lines before pinguard_init
            if now != value and not is_set_by_the_project:
                script += call("_pinguard_set_variable", name, value or "")
        return script

    def _refusal(self, settings: Settings, successors: Container[str], toolchain_file: str) -> str:
        """Why the configure cannot give what it would in a new folder, if that is so."""
        if problem := user_settings.outdated_by_an_edit(settings, *self._declared.project):
            return problem
        if self._is_late and settings.toolchain_file not in ("", toolchain_file):
            cache = shlex.quote(f"{self._declared.build_dir}/{cmake_cache.FILE_NAME}")
            fix = f"call pinguard_init before project(), or remove {cache} and configure again"
            return f"the toolchain file has changed, and project() has used what the old one cached\n  fix: {fix}"
        for entry in self._cached if self._may_hold_old_paths else ():
            # If a compiler were dropped, CMake would take the machine's own.
            value = entry.value if entry.compiler else settings.given.get(entry.name, "")
            if entry.compiler not in successors and self._moves.is_old(value):
                problem = f"{entry.name} still points into a toolkit that is no longer in use: {value}"
                or_drop_it = "" if entry.compiler else f", or drop it with -U{entry.name}"
                fix = f"fix: give it a new value with -D{entry.name}=...{or_drop_it}"
                return "\n  ".join((problem, *self._moves.reasons, fix))
        return ""

    def _script_that_drops_entries(self, settings: Settings, followed: Mapping[str, str], is_whole: bool) -> str:
        """The script that drops the stale entries, and undoes what the project forced into the user's entries.

        With `is_whole`, CMake's own settings and its compiler checks are dropped too.
        """
        if is_whole:
            cmake_cache.drop_compiler_checks(self._declared.build_dir)
        stale = (one for one in self._cached if self._moves.is_stale(one, settings.early, is_whole))
        script = "".join(call("unset", one.name, "CACHE") for one in stale if one.name not in settings.given)
        for entry in self._cached:
            value = settings.given.get(entry.name, entry.value)
            # CMake has made these absolute, from a folder or a PATH that it may not have now.
            is_resolved = (entry.type.endswith("PATH") and not os.path.isabs(value)) or entry.compiler
            if entry.name in followed:
                script += call("set", entry.name, followed[entry.name], "CACHE", "STRING", entry.help, "FORCE")
            elif value != entry.value and not is_resolved:
                script += call("set_property", "CACHE", entry.name, "PROPERTY", "VALUE", value)
        return script

    def _digest_of_the_toolchain_file(self, settings: Settings) -> str:
        (source, build), name = self._declared.project, settings.given.get("CMAKE_TOOLCHAIN_FILE", "")
        return of_file(os.path.join(build, name)) or of_file(os.path.join(source, name)) or ""

    def begin(self, ask_the_record: Callable[[str], Reason | None]) -> InitAnswer:
        """Decides whether the build starts over, and returns the answer for CMake.

        `ask_the_record` is given the digest of today's settings, and returns the record's reason to start over, if any.
        """
        kept, successors = self._kept, self._successors()
        settings, taken_back = self._users_entries()
        script = "".join(call("unset", name, "CACHE") for name in sorted(taken_back))
        toolchain_file = self._digest_of_the_toolchain_file(settings)
        if problem := self._refusal(settings, successors, toolchain_file):
            saving = settings._replace(cache_digest="").script() if self._is_known else ""
            return InitAnswer(script + saving + message("FATAL_ERROR", problem))

        settings = settings._replace(variables=self._variables(settings))
        record_says = ask_the_record(settings.command())
        moves = " and ".join(self._moves.reasons) if self._is_known else ""
        reason = moves or ("the last configure failed or was cut short" if kept.has_failed else str(record_says or ""))
        followed = {one.name: _followed(one.value, successors) for one in self._cached if one.compiler in successors}
        if self._may_hold_old_paths:
            given = {name: followed.get(name, value) for name, value in settings.given.items()}
            variables = self._variables_after_the_move(settings.variables, successors)
            settings = settings._replace(given=given, variables=variables)
        script += self._script_that_sets_variables(settings)
        if reason and self._saved:
            is_whole = bool(record_says or kept.has_failed or self._moves.of_compilers)
            script += call("message", "STATUS", f"pinguard: the build starts over, since {reason}")
            script += self._script_that_drops_entries(settings, followed, is_whole and not self._is_late)
        settings = settings._replace(
            early_digest=digest(self._first_lines),
            toolchain_file=toolchain_file,
            toolchain={**kept.toolchain, **self._moves.now},
            start_id=os.urandom(8).hex() if reason else kept.start_id,
            cache_digest="",
        )
        has_other_first_lines = bool(settings.early) and kept.early_digest not in ("", settings.early_digest)
        needs_a_second_configure = bool(taken_back) or has_other_first_lines
        return InitAnswer(script + settings.script(), reason, moves, bool(record_says), needs_a_second_configure)
