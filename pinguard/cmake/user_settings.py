"""What the user has asked of a build folder: cache entries, variables and a preset.

With these settings, a configure can drop every other cache entry and give what it would give in a new folder. They are
stored in one entry of the cache, so CMake saves them together with the entries that they describe.

An entry is the user's if the command line names it, or if it has changed since the last configure ended.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pinguard.base import files
from pinguard.base.digest import digest, of_file
from pinguard.base.disk import lstat
from pinguard.base.errors import Unreadable
from pinguard.base.identity import Identity
from pinguard.cmake import cmake_cache, invocation
from pinguard.cmake.build_folder import WRITTEN_LAST
from pinguard.cmake.cmake_cache import CacheEntry, Moves, Place
from pinguard.cmake.declared import Declared
from pinguard.cmake.invocation import Invocation
from pinguard.cmake.protocol import call
from pinguard.pins import kinds

ENTRY = "_PINGUARD_MEMORY"
EXACT = "PINGUARD_EXACT"
_COMMAND_LINE = "No help, variable specified on the command line."
_OTHER_WAYS_TO_GIVE = ("-C", "--preset", "--toolchain", "--install-prefix")


class Settings(NamedTuple):
    given: dict[str, str] = {}  # the user's entries, as they were before any set(... FORCE) of the project
    defined: list[str] = []  # the names in `given` that came from a -D
    variables: dict[str, str] = {}
    named: list[str] = []  # the variables that the project's CMake files name, whether or not they are set
    preset: str = ""
    preset_digest: str = ""
    of_the_preset: list[str] = []  # the entries that the preset gave
    initial_caches: dict[str, list[str]] = {}  # for each script of a -C, its digest and then the entries that it gave
    early: list[str] = []  # the entries that the project makes before it calls pinguard_init
    early_digest: str = ""  # of the lines that come before that call
    toolchain_file: str = ""  # the digest of the toolchain file
    toolchain: dict[str, Place] = {}  # the pins, as they were when the cache's results were found
    start_id: str = ""  # a random text that is renewed when the build starts over. It ties this cache to the record
    cache_digest: str = ""  # of `Declared.cache`. Empty while a configure runs, and after one that did not end well

    @property
    def has_failed(self) -> bool:
        return bool(self.start_id) and not self.cache_digest

    def script(self) -> str:
        """The CMake code that stores these settings."""
        text = json.dumps(self._asdict(), sort_keys=True)
        return call("set", ENTRY, text, "CACHE", "INTERNAL", "What pinguard needs to start over")

    def files_with_entries(self, source_dir: str) -> list[str]:
        """The presets and scripts that gave entries. CMake does not watch them."""
        return [*(_preset_files(source_dir) if self.preset else ()), *self.initial_caches]

    def variables_of_the_pins(self) -> set[str]:
        return {variable for name in self.toolchain for variable in kinds.of(name).variables(name)}

    def command(self) -> str:
        """A digest that stands for the command in the record of the configure.

        It leaves out PATH, which pip changes for each build, and the pins' variables, since a move is noticed anyway.
        """
        left_out = {"PATH", EXACT, *self.variables_of_the_pins()}
        pairs = [
            sorted(pair for pair in one.items() if pair[0] not in left_out) for one in (self.given, self.variables)
        ]
        return digest(ascii((pairs, self.start_id)))

    def with_variables_named_in(self, cmake_files: Iterable[str], environment: Mapping[str, str]) -> Settings:
        """Remembers the variables that these files name. Which files a configure reads is known only at its end."""
        texts = (files.read_listing(path, missing_ok=True) for path in cmake_files)
        new = {name for text in texts for name in invocation.named_in(text, environment)}.difference(self.named)
        values = {name: value for name, value in invocation.precious(environment, new).items() if name in new and value}
        return self._replace(named=sorted({*self.named, *new}), variables={**values, **self.variables})


def _outside_the_pins(entry: CacheEntry, toolchain: Mapping[str, Place]) -> bool:
    homes = (path for _, paths in toolchain.values() for path in paths)
    return os.path.isabs(entry.value) and not any(files.is_under(os.path.realpath(entry.value), one) for one in homes)


def _of_an_earlier_release(data: dict[str, Any], toolchain: dict[str, Place], cached: list[CacheEntry]) -> Settings:
    """Converts the settings that an earlier release stored.

    Those have no PATH, so the compilers and the paths that were found outside the pins count as the user's.
    """
    users = {*data["users"], *data.get("from_variables", ())}
    found = (one for one in cached if one.type.endswith("PATH") and _outside_the_pins(one, toolchain))
    kept = (*found, *(one for one in cached if one.name in users or one.compiler))
    return Settings(
        given={one.name: data.get("given", {}).get(one.name, one.value) for one in kept},
        defined=data["users"],
        variables=invocation.precious(data.get("variables") or {}, data.get("variables") or ()),
        toolchain=toolchain,
        cache_digest=data.get("settled", ""),
    )


def kept_in(cached: list[CacheEntry]) -> Settings | None:
    try:
        data = json.loads(next((entry.value for entry in cached if entry.name == ENTRY), ""))
        toolchain = {name: Place(Identity(*one), paths) for name, (one, paths) in data["toolchain"].items()}
        if "users" in data:
            return _of_an_earlier_release(data, toolchain, cached)
        return Settings(**data)._replace(toolchain=toolchain)
    except (ValueError, TypeError, AttributeError, KeyError):
        return None


def adopted(saved: list[CacheEntry], moves: Moves) -> Settings:
    """The settings for a cache that was made without pinguard.

    Each entry counts as the user's, except a path into a toolkit.
    """
    entries = [entry for entry in saved if entry.is_for_users]
    paths = (entry for entry in entries if entry.type.endswith("PATH") and entry.help != _COMMAND_LINE)
    found = [entry for entry in paths if not _outside_the_pins(entry, moves.now) or moves.is_old(entry.value)]
    early = [entry.name for entry in found if os.path.isabs(entry.value)]  # so each stays until its toolkit moves
    return Settings({entry.name: entry.value for entry in entries if entry not in found}, early=early)


# Presets, and the scripts of -C


def _preset_files(source_dir: str) -> dict[str, list[Any]]:
    """The project's preset files and the files that they include, each with its configure presets."""
    found, paths = {}, [f"{source_dir}/CMakePresets.json", f"{source_dir}/CMakeUserPresets.json"]
    for path in paths:
        # The presets of a damaged file count as edited, and CMake will say what is wrong with it.
        with suppress(Unreadable, ValueError, TypeError, AttributeError):
            data = json.loads(files.read_listing(path).removeprefix("\ufeff"))
            found[path] = list(data.get("configurePresets", ()))
            for name in data.get("include", ()):
                name = re.sub(r"\$penv\{(\w+)\}", lambda match: os.environ.get(match[1], ""), name)
                other = os.path.normpath(os.path.join(os.path.dirname(path), re.sub(r"^\$\{\w+Dir\}/", "", name)))
                if other not in paths:
                    paths.append(other)
    return found


def read_preset(name: str, source_dir: str) -> tuple[str, list[str]]:
    """A digest of what the preset and those that it inherits set, and the names of their cache entries."""
    presets = {
        one.get("name"): one for some in _preset_files(source_dir).values() for one in some if isinstance(one, dict)
    }
    chain = [name]
    for link in chain:
        parents = presets.get(link, {}).get("inherits", [])
        chain += (one for one in ([parents] if isinstance(parents, str) else parents) if one not in chain)
    keys = ("cacheVariables", "environment", "toolchainFile", "installDir")
    values = [[presets.get(link, {}).get(key) for key in keys] for link in chain]
    names = {entry for entries, *_ in values for entry in entries or ()}
    names.update("CMAKE_TOOLCHAIN_FILE" for _, _, toolchain_file, _ in values if toolchain_file)
    return digest(json.dumps(values, sort_keys=True)), sorted(names)


def _words_in(text: str) -> set[str]:
    return set(re.findall(r"[\w.+-]+", text))


def _initial_caches(run: Invocation) -> dict[str, str]:
    """The path and the text of each script of a -C."""
    paths = (os.path.join(run.folder, name) for name in run.values("-C"))
    return {path: files.read_listing(path) for path in paths if os.path.isfile(path)}


def with_initial_caches(settings: Settings, run: Invocation) -> Settings:
    """Adds the digest and the entries of each script of a -C to the settings.

    Running a script again changes no entry, unless it has FORCE or comes with -U. Otherwise its old digest stays.
    """
    scripts = dict(settings.initial_caches)
    for path, text in _initial_caches(run).items():
        own = set(scripts.get(path, [""])[1:]).difference(settings.defined)
        if not own or "FORCE" in text or run.values("-U"):
            scripts[path] = [of_file(path) or "", *sorted(settings.given.keys() & _words_in(text))]
    return settings._replace(initial_caches=scripts)


def outdated_by_an_edit(settings: Settings, source_dir: str, build_dir: str) -> str:
    """The refusal, if a preset or the script of a -C has changed since it gave its entries."""
    cmake = ["cmake", "-S", source_dir, "-B", build_dir]
    if settings.preset and read_preset(settings.preset, source_dir)[0] != settings.preset_digest:
        return (
            f"the preset {settings.preset} has changed, and only CMake can apply it\n"
            f"  fix: {shlex.join([*cmake, '--preset', settings.preset])}\n"
            f"  if it is gone, name another, or remove {build_dir}/{cmake_cache.FILE_NAME} and configure again"
        )
    for path, (then, *names) in settings.initial_caches.items():
        if os.path.isfile(path) and of_file(path) != then:
            unset = (f"-U{name}" for name in names if name not in settings.defined)
            return f"{path} has changed, and only CMake can apply it\n  fix: {shlex.join([*cmake, *unset, '-C', path])}"
    return ""


# What the user has set since the last configure


def _cached_by_the_failed_configure(settings: Settings, saved: list[CacheEntry], declared: Declared) -> dict[str, str]:
    """The entries that the failed configure put into the cache.

    CMake stopped before it could tell us, so that configure is repeated in a temporary folder.
    """
    cache = {entry.name: entry.value for entry in saved}
    given = {**{name: value for name, value in cache.items() if name.startswith(cmake_cache.OURS)}, **settings.given}
    with tempfile.TemporaryDirectory(dir=os.path.join(declared.build_dir, "CMakeFiles")) as scratch:
        command = [cache["CMAKE_COMMAND"], "-S", declared.source_dir, "-B", scratch, "-G", cache["CMAKE_GENERATOR"]]
        command += (f"-D{name}={value}" for name, value in given.items() if name != ENTRY)
        subprocess.run(command, env={**os.environ, **settings.variables}, capture_output=True, check=False)
        return {one.name: one.value.replace(scratch, declared.build_dir) for one in cmake_cache.saved(scratch)}


def edited(settings: Settings, saved: list[CacheEntry], declared: Declared, by_ccmake: bool = False) -> set[str]:
    """The entries that someone has changed in CMakeCache.txt since the last configure."""
    last = declared.cache
    differing = [one for one in saved if one.is_for_users and one.value != last.get(one.name, "\0").partition("\n")[0]]
    if settings.cache_digest == cmake_cache.digest_of(last):
        return {entry.name for entry in differing}
    cache, mark = (lstat(f"{declared.build_dir}/{name}") for name in (cmake_cache.FILE_NAME, WRITTEN_LAST))
    if not (differing and (by_ccmake or (cache and mark and cache.mtime > mark.mtime))):
        return set()
    again = _cached_by_the_failed_configure(settings, saved, declared)
    return {entry.name for entry in differing if again.get(entry.name) != entry.value}


def with_the_command_line(
    settings: Settings, cached: list[CacheEntry], run: Invocation, source_dir: str
) -> tuple[Settings, set[str]]:
    """Returns the settings with the entries of -D and --preset added, and the names of the entries to unset.

    An entry is unset if the preset no longer gives it, or if a command line with PINGUARD_EXACT lacks it.
    """
    defined, taken_back = {re.split("[:=]", word)[0] for word in run.values("-D")}, set()
    of_the_preset: list[str] = []
    for name in run.values("--preset"):
        preset_digest, of_the_preset = read_preset(name, source_dir)
        taken_back = set(settings.of_the_preset).difference(settings.defined)
        settings = settings._replace(preset=name, preset_digest=preset_digest, of_the_preset=of_the_preset)
    values = {entry.name: entry.value for entry in cached}
    on_the_line = values.keys() & {*defined, *of_the_preset}
    if EXACT in on_the_line and values[EXACT].upper() in ("1", "ON", "YES", "TRUE", "Y"):
        taken_back = {*settings.defined, *settings.of_the_preset}
        if not run.values("--preset"):
            settings = settings._replace(preset="", of_the_preset=[])
    taken_back = {name for name in values.keys() & taken_back - on_the_line if not name.startswith(cmake_cache.OURS)}
    given = {name: value for name, value in settings.given.items() if name in values and name not in taken_back}
    given.update((name, values[name]) for name in on_the_line)
    defined, early = given.keys() & {*settings.defined, *defined}, set(settings.early) - given.keys() - taken_back
    return settings._replace(given=given, defined=sorted(defined), early=sorted(early)), taken_back


def _is_given(entry: CacheEntry, run: Invocation, is_late: bool, first_lines: str) -> bool:
    """Whether the user set an entry that is new when pinguard_init is called, and not the project's first lines."""
    if entry.help == _COMMAND_LINE or entry.name == "CMAKE_TOOLCHAIN_FILE":
        return True
    is_the_projects = entry.name in _words_in(first_lines) - _words_in(" ".join(_initial_caches(run).values()))
    if not run.words or (any(map(run.values, _OTHER_WAYS_TO_GIVE)) and not is_the_projects):
        is_a_result = entry.type == "INTERNAL" and not entry.name.startswith(("CMAKE_", *cmake_cache.OURS))
        is_a_lookup = is_late and entry.type in ("INTERNAL", "PATH", "FILEPATH")
        return (entry.is_for_users or is_a_result) and not is_a_lookup
    # The lines before pinguard_init do not get the remembered variables, so an entry that they took from one is kept.
    # A path is not, since it may lead into the toolchain.
    values = map(run.environment.get, invocation.named_in(first_lines, run.environment))
    is_from_a_variable = bool(entry.value) and "/" not in entry.value and entry.value in values
    return is_from_a_variable and entry.is_for_users and not entry.name.startswith("CMAKE_")


def with_new_entries(
    settings: Settings,
    cached: list[CacheEntry],
    saved: list[CacheEntry],
    run: Invocation,
    is_late: bool,
    first_lines: str,
) -> Settings:
    """Sorts the entries that are new in this configure into the user's, as from -C, and the project's early ones."""
    before = {entry.name: entry.value for entry in saved}
    new = [entry for entry in cached if before.get(entry.name) != entry.value.partition("\n")[0]]
    given = {**settings.given, **{one.name: one.value for one in new if _is_given(one, run, is_late, first_lines)}}
    others = (*cmake_cache.OURS, *(("CMAKE_",) if is_late else ()))
    early = (entry.name for entry in new if entry.is_for_users and not entry.name.startswith(others))
    return settings._replace(given=given, early=sorted({*settings.early, *early} - given.keys()))
