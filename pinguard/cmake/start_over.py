"""What `pinguard_init` does to CMake's cache and variables, so that a configure gives what it would in a new folder.

To *start over* is to drop every entry but the user's (user_settings.py). That is due when a pin has moved, or when the
record of the configure says so (configure_record.py).

If the toolchain did not stand still during a configure, the cache may hold results from either side of the move. The
configure then saves no survey, so the next probe asks for another, which starts over.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pinguard.base import files, state
from pinguard.base.digest import digest, of_file
from pinguard.base.identity import Observation
from pinguard.cmake import cmake_cache, invocation, user_settings
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.cmake_cache import CacheEntry, OldToolkit
from pinguard.cmake.declared import Declared
from pinguard.cmake.invocation import Invocation
from pinguard.cmake.protocol import call, message
from pinguard.cmake.user_settings import Settings
from pinguard.freshness.reasons import Reason
from pinguard.pins.baseline import Baseline, has_moved


class _ToolchainAtInit(NamedTuple):
    """The toolchain as a configure found it when it began."""

    token: str  # also in CMake's cache until the configure ends well, to tell which configure saved that cache
    baselines: list[Baseline]
    is_second_try: bool


def toolchain_stood_still(folder: Folder, token: str, places: dict[str, Observation]) -> bool:
    """Whether the toolchain, which is now `places`, stayed the same during the configure. If not, removes its file."""
    first = state.load(folder.toolchain_at_init, _ToolchainAtInit)
    if first and first.token == token:
        then = {one.seen.name: (one.seen.root, one.seen.identity) for one in first.baselines}
        is_same = then == {name: (seen.root, seen.identity) for name, seen in places.items()}
        # A project that rewrites the same headers in every configure must still come to an end.
        if is_same and (first.is_second_try or not any(map(has_moved, first.baselines))):
            return True
    files.remove(folder.toolchain_at_init)
    return False


def _without_the_old_toolkit(value: str, old: OldToolkit) -> str:
    """A list of folders or of options, less those that point into the old toolkit."""
    if not old.holds(value):
        return value
    if value.startswith("-"):
        return " ".join(
            word for word in re.findall(r"(?:-(?:[ILB]|i\w+|-sysroot)\s+)?\S+", value) if not old.holds(word)
        )
    separator = ";" if ";" in value else ":"
    return separator.join(part for part in value.split(separator) if not old.holds(part))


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
        """`is_late`: project() has used CMake's own entries before pinguard_init, and would not make them again."""
        self._cached, self._declared, self._run = cached, declared, run
        self._baselines, self._is_late = baselines, is_late
        self._saved, kept = cmake_cache.saved(declared.build_dir), user_settings.kept_in(cached)
        self._now = cmake_cache.places(baselines)
        self._old = OldToolkit(kept.toolchain if kept else {}, self._now, declared.project)
        self._moves = cmake_cache.moves(kept.toolchain, self._now) if kept else {}
        top_file = files.read_listing(f"{declared.source_dir}/CMakeLists.txt", missing_ok=True)
        self._first_lines = top_file.rsplit("pinguard_init", 1)[0]
        self._is_adopted = kept is None and bool(self._saved)
        self._kept = kept or user_settings.adopted(self._saved, self._now, self._old)

    def _users_entries(self) -> tuple[Settings, set[str]]:
        """Adds the entries that the user has set since the last configure. Also returns those that are to be unset."""
        settings, run = self._kept, self._run
        if not self._is_adopted:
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
            )  # so no tool is lost
        elif last:
            own = {name: own[name] for name in own.keys() & settings.variables_of_the_pins()}
        else:  # an earlier release configured the folder, and remembered only the flags
            own = {name: value for name, value in own.items() if name not in settings.variables and "FLAGS" not in name}
        return {name: value for name, value in {**settings.variables, **own}.items() if value}

    def _follow_the_move(self, settings: Settings) -> tuple[Settings, dict[str, CacheEntry]]:
        """Hands each language its toolkit's new compiler, and leaves out what else points into the old toolkit.

        Also returns the entries of those compilers. PATH serves whoever names a compiler without a folder.
        """
        holds, variables = self._old.holds, dict(settings.variables)
        found = (one.seen for one in self._baselines if one.seen.identity and not self._is_late)
        moved = {one.name: one for one in found if one.name in self._moves or self._is_adopted}
        in_use = cmake_cache.compilers_in_use(self._declared.build_dir)
        successors = cmake_cache.successors([*self._cached, *in_use], holds, moved)

        def follow(value: str) -> str:
            return re.sub(r"[^\s;]+", lambda word: successors.get(word[0], word[0]), value)

        for name, value in settings.variables.items():
            variables[name] = _without_the_old_toolkit(follow(value), self._old) or _without_the_old_toolkit(
                os.environ.get(name, ""), self._old
            )
        variables["PATH"] = _joined_path(*map(os.path.dirname, successors.values()), variables.get("PATH", ""))
        compilers = (one._replace(value=follow(one.value)) for one in self._cached if cmake_cache.is_a_compiler(one))
        followed = {one.name: one for one in compilers if one not in self._cached}
        given = {name: followed[name].value if name in followed else value for name, value in settings.given.items()}
        return settings._replace(given=given, variables={name: one for name, one in variables.items() if one}), followed

    def _script_that_sets_variables(self, settings: Settings) -> str:
        """Gives CMake the remembered variables in place of the shell's. An empty one is unset."""
        wanted, shell, script = dict(settings.variables), self._run.environment, ""
        if "PATH" in wanted:
            wanted["PATH"] = _joined_path(wanted["PATH"], os.environ.get("PATH", ""))
        for name in sorted({*wanted, *invocation.precious(os.environ, settings.named)}):
            now, value = os.environ.get(name), wanted.get(name)
            is_set_by_the_project = now != shell.get(name)  # in its first lines
            if now != value and not is_set_by_the_project:
                script += call("_pinguard_set_variable", name, value or "")
        return script

    def _refusal(self, settings: Settings, followed: Mapping[str, CacheEntry]) -> str:
        """Why the configure cannot give what it would in a new folder, if that is so."""
        if problem := user_settings.outdated_by_an_edit(settings, *self._declared.project):
            return problem
        build = shlex.quote(self._declared.build_dir)
        if self._is_late and self._kept.toolchain_file not in ("", settings.toolchain_file):
            fix = f"call pinguard_init before project(), or remove {build}/{cmake_cache.FILE_NAME} and configure again"
            return f"the toolchain file has changed, and project() has used what the old one cached\n  fix: {fix}"
        for entry in self._cached if self._moves or self._is_adopted else ():
            is_a_compiler = cmake_cache.is_a_compiler(entry)  # if it were dropped, CMake would take the machine's own
            value = entry.value if is_a_compiler else settings.given.get(entry.name, "")
            if entry.name not in followed and self._old.holds(value):
                problem = f"{entry.name} still points into a toolkit that is no longer in use: {value}"
                fix = f"give it a new value with -D{entry.name}=..." + (
                    "" if is_a_compiler else f", or drop it with -U{entry.name}"
                )
                return "\n  ".join((problem, *self._moves.values(), f"fix: {fix}"))
        return ""

    def _script_that_drops_entries(self, settings: Settings, followed: Mapping[str, CacheEntry], is_whole: bool) -> str:
        """It also undoes what the project forced into the user's entries. `is_whole`: the compilers' entries go too."""
        if is_whole:
            cmake_cache.drop_compiler_checks(self._declared.build_dir)
        stale = cmake_cache.stale(self._cached, settings.given, settings.early, self._old, is_whole)
        script = "".join(call("unset", name, "CACHE") for name in stale)
        for entry in self._cached:
            value = settings.given.get(entry.name, entry.value)
            # CMake has made these absolute, from a folder or a PATH that it may not have now.
            is_resolved = (entry.type.endswith("PATH") and not os.path.isabs(value)) or cmake_cache.is_a_compiler(entry)
            if entry.name in followed:
                script += call("set", entry.name, followed[entry.name].value, "CACHE", "STRING", entry.help, "FORCE")
            elif value != entry.value and not is_resolved:
                script += call("set_property", "CACHE", entry.name, "PROPERTY", "VALUE", value)
        return script

    def _with_todays_digests(self, settings: Settings) -> Settings:
        """Of the toolchain file, and of the lines before pinguard_init."""
        source, build = self._declared.project
        name = settings.given.get("CMAKE_TOOLCHAIN_FILE", "")
        toolchain_file = next(filter(os.path.isfile, (os.path.join(build, name), os.path.join(source, name))), "")
        return settings._replace(
            early_digest=digest(self._first_lines), toolchain_file=toolchain_file and (of_file(toolchain_file) or "")
        )

    def begin(self, ask_the_record: Callable[[str], Reason | None]) -> InitAnswer:
        """`ask_the_record` is given the digest of today's settings."""
        folder, kept = Folder(self._declared.build_dir), self._kept
        settings, taken_back = self._users_entries()
        settings = self._with_todays_digests(settings._replace(variables=self._variables(settings)))
        is_second_try = bool(kept.token) and not os.path.exists(folder.toolchain_at_init)
        record_says = ask_the_record(settings.command())
        moves = " and ".join(self._moves.values())
        reason = moves or ("the last configure failed or was cut short" if kept.token else str(record_says or ""))

        followed: dict[str, CacheEntry] = {}
        if self._moves or self._is_adopted:
            settings, followed = self._follow_the_move(settings)
        script = "".join(call("unset", name, "CACHE") for name in sorted(taken_back))
        if problem := self._refusal(settings, followed):
            as_they_were = {name: getattr(kept, name) for name in ("variables", "early_digest", "toolchain_file")}
            saving = (
                "" if self._is_adopted else settings._replace(cache_digest="", start_id="", **as_they_were).script()
            )
            return InitAnswer(script + saving + message("FATAL_ERROR", problem))

        script += self._script_that_sets_variables(settings)
        if reason and self._saved:
            is_whole = bool(record_says or kept.token) or cmake_cache.moves_the_compilers(self._moves)
            script += call("message", "STATUS", f"pinguard: the build starts over, since {reason}")
            script += self._script_that_drops_entries(settings, followed, is_whole and not self._is_late)
        token = os.urandom(8).hex()
        state.save(folder.toolchain_at_init, _ToolchainAtInit(token, self._baselines, is_second_try))
        toolchain, start_id = {**kept.toolchain, **self._now}, token if reason else kept.start_id
        script += settings._replace(toolchain=toolchain, start_id=start_id, token=token, cache_digest="").script()
        has_other_first_lines = bool(settings.early) and kept.early_digest not in ("", settings.early_digest)
        return InitAnswer(script, reason, moves, bool(record_says), bool(taken_back) or has_other_first_lines)
