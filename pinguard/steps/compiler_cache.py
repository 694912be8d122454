"""What a step tells ccache and sccache, so that a hit is always the code that the compiler would give.

The key.  CANN and ptoas are known by their versions and not by their files, so those go into the key of both caches. A
git pin stays out of ccache's key, which is why ccache still hits after a bump. That is safe only if ccache compares
every header, so the settings that let it skip one are turned off. Where they cannot be, because ccache may be hidden in
a script, it is kept to its preprocessor mode. A compile that may read more than it lists has the git pins in its key.

A hit.  ccache's direct mode does not notice a header that would now be found first. If the step finds that there may
be one, it asks again in preprocessor mode. sccache is always kept to its preprocessor mode, and the list of headers
is the one that its preprocessor wrote.

Storing.  A compile during which the toolchain moved must not be stored under the key of the earlier toolchain. ccache
asks pinguard before it stores anything (`Veto`). sccache has no such hook, so it has every pin in its key, and a
refused step leaves a file behind that makes the next compile on this machine replace the entry. Nor must a compile be
stored during which one of its files was edited. `Veto` covers that too, and sccache is given another key (spoiled.py).
"""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial

from pinguard.base import files, process
from pinguard.base.digest import digest
from pinguard.base.disk import is_newer
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SUSPECT, cache_folder, hooks_folder
from pinguard.command import depfile
from pinguard.command.line import CommandLine, is_assignment, is_cache, is_ccache, is_interpreter
from pinguard.freshness.directives import Directives
from pinguard.freshness.record import Install
from pinguard.pins.baseline import Baseline, has_moved
from pinguard.steps import spoiled
from pinguard.steps.output import RunAgain

_SCCACHE_KEY = "SCCACHE_C_CUSTOM_CACHE_BUSTER"
_ONLY_IN_THE_DIRECT_KEY = "OBJCPLUS_INCLUDE_PATH"
_PAST_THE_CACHE = {"CCACHE_RECACHE": "1", "SCCACHE_RECACHE": "1"}

# The variable of each setting of ccache that pinguard may overrule
_VARIABLES = {
    "extra_files_to_hash": "CCACHE_EXTRAFILES",
    "sloppiness": "CCACHE_SLOPPINESS",
    "ignore_headers_in_manifest": "CCACHE_IGNOREHEADERS",
    "ignore_options": "CCACHE_IGNOREOPTIONS",
    "prefix_command": "CCACHE_PREFIX",
    "direct_mode": "CCACHE_NODIRECT",
    "read_only": "CCACHE_READONLY",
    "recache": "CCACHE_RECACHE",
    "stats_log": "CCACHE_STATSLOG",
}
_SETTING = re.compile(r"(?m)^\(.*?\) (\w+) = *(.*)")  # a line of `ccache -p`: "(origin) name = value"
_UNSAFE_SLOPPINESS = ("system_headers", "file_stat_matches_ctime")
_OPTIONS_THAT_COUNT = ("-I", "-isystem", "-iquote", "-idirafter", "-include", "-D", "-U")

_FIFOS = (".questions", ".answers")
_QUESTION, _END = b"\n", b"."


def _ignores_what_counts(pattern: str) -> bool:
    """Whether an item of ccache's ignore_options hides an option that can change the headers or the macros.

    An item is an option, or the start of one followed by a star.
    """
    is_a_start = pattern.endswith("*") and any(option.startswith(pattern[:-1]) for option in _OPTIONS_THAT_COUNT)
    return is_a_start or pattern.startswith(_OPTIONS_THAT_COUNT)


class Ccache:
    """The ccache that a command may run, and the user's settings for it."""

    def __init__(self, line: CommandLine, base: Mapping[str, str]) -> None:
        environment = line.environment(base)
        programs = (line.find_program(word, base) for word in (*line.launchers, line.program))
        named = next((os.path.realpath(path) for path in programs if path and is_ccache(path)), "")
        self.is_named = bool(named)  # the command names ccache, or a compiler that is a link to it
        self.path = named or line.find_program("ccache", base)  # a script would take the one on PATH
        # From ccache 4.8 on, `ccache KEY=VALUE compiler` outranks any variable.
        pairs = (word.split("=", 1) for word in line.launchers if is_assignment(word))
        self._on_the_command_line = {key: value for key, value in pairs if key in _VARIABLES}
        # The user's settings, from the environment, ccache's files and the command line. A variable that pinguard sets
        # would hide them, so pinguard's values build on these.
        self.settings = {key: environment.get(variable, "") for key, variable in _VARIABLES.items()}
        with suppress(Unreadable):  # the command itself will report a ccache that cannot run
            _, said = process.ask([self.path, "-p"], environment) if self.path else (0, b"")
            self.settings.update(_SETTING.findall(os.fsdecode(said)))
        self.settings.update(self._on_the_command_line)

    def variables(self, key_file: str, stats_log: str) -> dict[str, str]:
        """The environment variables that add `key_file` to ccache's key, and make ccache compare every header.

        If a script may hide ccache, they also make it write `stats_log`, which shows whether it ran.
        """
        settings = self.settings
        key = {"CCACHE_EXTRAFILES": os.pathsep.join(filter(None, (settings["extra_files_to_hash"], key_file)))}
        if not self.is_named:
            return {**key, "CCACHE_NODIRECT": "1", "CCACHE_STATSLOG": settings["stats_log"] or stats_log}
        sloppiness, ignored = settings["sloppiness"].replace(",", " ").split(), settings["ignore_options"].split()
        return {
            **key,
            "CCACHE_SLOPPINESS": ",".join(word for word in sloppiness if word not in _UNSAFE_SLOPPINESS),
            "CCACHE_IGNOREOPTIONS": " ".join(pattern for pattern in ignored if not _ignores_what_counts(pattern)),
            "CCACHE_IGNOREHEADERS": "",
        }

    def words_that_outrank(self, variables: Container[str]) -> list[str]:
        return [f"{key}={value}" for key, value in self._on_the_command_line.items() if _VARIABLES[key] in variables]


class Veto:
    """Decides whether ccache may store the result of one run of the command. Without FIFOs, it may store nothing.

    After the compiler, hooks/ccache-prefix.sh asks whether ccache may store the result. It writes to one FIFO and reads
    another. A line means yes, and the end of the file means no, so a step that has died says no. On a no, the script
    removes the object. ccache then stores nothing and runs the compiler once more by itself. So the command ends as it
    would have without pinguard, and the step gives the verdict.

    ccache's depend mode would make this unnecessary. But it has no hits by preprocessed text, and only those survive a
    bump that moves the checkout to another folder.
    """

    def __init__(self, baselines: list[Baseline], was_edited: Callable[[], bool], earlier_prefix: str) -> None:
        """`earlier_prefix` is ccache's prefix_command, from the user or from an outer step. It is still run."""
        # The FIFOs lie in the temporary folder, since a build folder's file system may not support them. Their path
        # must have no space and no $, because ccache splits its prefix at spaces and expands variables in it.
        folder = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
        self._path = path = files.temporary_in("/tmp" if re.search(r"[\s$]", folder) else folder)
        self.was_asked = False  # if ccache has asked, the compiler really ran
        self.variables, self._questions = {"CCACHE_READONLY": "1"}, 0
        with suppress(OSError):
            os.symlink(os.path.join(hooks_folder(), "ccache-prefix.sh"), path + ".sh")
            for ending in _FIFOS:
                os.mkfifo(path + ending, 0o600)
            self._questions, self._answers = (os.open(path + ending, os.O_RDWR) for ending in _FIFOS)
            threading.Thread(target=self._serve, args=(baselines, was_edited), daemon=True).start()
            self.variables = {"CCACHE_PREFIX": f"/bin/sh {path}.sh {earlier_prefix}".rstrip()}

    def _serve(self, baselines: list[Baseline], was_edited: Callable[[], bool]) -> None:
        try:
            while (question := os.read(self._questions, 1)) == _QUESTION:
                self.was_asked = True
                if any(map(has_moved, baselines)) or was_edited():
                    break
                os.write(self._answers, b"\n")
        finally:
            os.close(self._answers)
        while question == _QUESTION:
            question = os.read(self._questions, 1)
        os.close(self._questions)

    def has_taken_the_output(self) -> bool:
        """Whether an object was taken away and not made again."""
        return os.path.exists(self._path + ".taken")

    def close(self) -> None:
        if self._questions:
            os.write(self._questions, _END)
        for ending in (*_FIFOS, ".sh", ".taken"):
            with suppress(OSError):
                os.unlink(self._path + ending)


def _sccache_variables(line: CommandLine, base: Mapping[str, str], key: str) -> dict[str, str]:
    """The environment variables that add `key` to sccache's own key, and keep its direct mode from answering.

    Before 0.9, a running server ignores SCCACHE_DIRECT. But it hashes the include paths of the environment for its
    direct mode alone. So the path for Objective-C++ gets a folder that does not exist, with a new name each time.
    """
    theirs = line.environment(base)
    folders = theirs.get(_ONLY_IN_THE_DIRECT_KEY), f"/nonexistent/{os.urandom(8).hex()}"
    return {
        _SCCACHE_KEY: f"{theirs.get(_SCCACHE_KEY, '')}{key}-{spoiled.times(line)}",
        "SCCACHE_DIRECT": "false",
        _ONLY_IN_THE_DIRECT_KEY: os.pathsep.join(filter(None, folders)),
    }


@contextmanager
def _keeping_the_compilers_list(listing: str) -> Iterator[None]:
    """Keeps sccache from replacing the dependency file `listing`, which its preprocessor has written.

    On a hit, sccache 0.9 replaces it with that of the stored compile. That compile may have read other headers, since
    the key has only the preprocessed text. The preprocessor writes into the existing file, whereas sccache renames
    another over it. So the file that is held open here has the true list, which is written back afterwards.
    """
    with ExitStack() as stack:
        held = None
        with suppress(OSError):  # the compiler will say why it cannot write there
            held = stack.enter_context(open(listing, "w+b"))
        yield
        if held and (listed := held.read()):
            files.write_if_changed(listing, listed)
        elif os.path.isfile(listing) and not os.path.getsize(listing):
            files.remove(listing)


def _is_plain_compiler(line: CommandLine, base: Mapping[str, str]) -> bool:
    """Whether the command runs a host compiler directly, with no launcher, script or link that could hide a cache."""
    path = line.find_program(line.program, base)
    is_alone = bool(path) and line.is_host_compiler and not line.launchers
    return is_alone and not (is_cache(os.path.realpath(path)) or files.is_script(path))


def _key(toolchain: Mapping[str, Install], with_checkouts: bool) -> str:
    builds = {name: one.fingerprint for name, one in toolchain.items() if with_checkouts or not one.is_checkout}
    return digest(ascii(sorted(builds.items())))


class CompilerCache:
    """One step's use of ccache and sccache. Run the command inside `running` each time, and `close` at the end."""

    def __init__(
        self,
        line: CommandLine,
        base: Mapping[str, str],
        scratch: str,
        toolchain: Mapping[str, Install],
        baselines: list[Baseline],
        lists_all: bool,
    ) -> None:
        """`lists_all`: as far as the command tells, the compiler will list every file that it reads."""
        self._line, self._base, self._scratch, self._baselines = line, dict(base), scratch, baselines
        self._whole_key = _key(toolchain, with_checkouts=True)
        self._ccache_key = _key(toolchain, with_checkouts=not lists_all)
        self._suspect = os.path.join(scratch, digest(self._whole_key + line.output_path) + SUSPECT)
        self._refused = os.path.join(cache_folder(), "refused", digest(self._whole_key + spoiled.name_of(line)))
        self._was_suspect = os.path.exists(self._suspect) or os.path.exists(self._refused)
        self._variables = dict(_PAST_THE_CACHE) if self._was_suspect else {}  # for all further runs
        self._has_run = False
        self.may_have_answered = False  # whether the result of the last run may have come from a cache

    @cached_property
    def _ccache(self) -> Ccache:
        return Ccache(self._line, self._base)

    def _has_read_an_edited_file(self, listing: str, report: str, began: int) -> bool:
        checkouts = [folder + "/" for one in self._baselines if one.seen.files for folder in one.seen.folders]
        watched = (*checkouts, os.path.relpath(self._scratch, self._line.cwd), self._scratch)
        read = (*(depfile.read(listing) or ()), *(depfile.read_report(report) or ()))
        return any(is_newer(os.path.join(self._line.cwd, name), began) for name in read if not name.startswith(watched))

    def _with_variables(self, args: list[str], variables: Mapping[str, str]) -> list[str]:
        """Adds the variables to the command right before the cache, where no `env` or script in it can undo them."""
        launchers = self._line.launchers
        if any(word.startswith(("-S", "--split")) for word in launchers):  # `env -S` splits a word of its own
            return args
        before = [word for word in launchers if word not in self._ccache.words_that_outrank(variables)]
        at = next((index for index, word in enumerate(before) if is_cache(word)), None)
        envs = [index for index, word in enumerate(before) if os.path.basename(word) == "env"]
        if at is None and envs:  # go before an interpreter, which would take the added `env` for its script
            at = next((index for index in range(envs[-1], len(before)) if is_interpreter(before[index])), len(before))
        if at:
            before[at:at] = ["/usr/bin/env", *(f"{name}={value}" for name, value in variables.items())]
        return [*before, *args[len(launchers) :]]

    def _command(self, args: list[str], variables: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        writes_a_gch = not self._line.output or self._line.output_path.endswith(".gch")
        if self._line.precompiles and writes_a_gch and "clang" not in self._line.name:
            args = [*args, "-dD"]  # or a change of a macro alone would not show in the preprocessed text
        environment = {**self._base, **variables}
        if "CCACHE_NODIRECT" in variables:
            environment.pop("CCACHE_DIRECT", None)
        return self._with_variables(args, variables), environment

    @contextmanager
    def running(self, args: list[str], listing: str, report: str) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Yields the arguments and the environment for one run. The compiler lists what it read in the two files."""
        line = self._line
        if _is_plain_compiler(line, self._base) or (line.is_known_tool and line.links and not line.sources):
            yield args, self._base
            return
        ccache, self._has_run = self._ccache, True
        key_file, stats_log = os.path.join(self._scratch, self._ccache_key), files.temporary_in(self._scratch)
        files.write_if_changed(self._suspect, b"")
        files.write_if_changed(key_file, self._ccache_key.encode())
        variables = {**ccache.variables(key_file, stats_log), **self._variables}
        was_edited = partial(self._has_read_an_edited_file, listing, report, time.time_ns())
        # A script may hide an sccache, and the compiler behind an sccache may be a link to ccache.
        has_sccache = not ccache.is_named or any(os.path.basename(one).startswith("sccache") for one in line.launchers)
        with ExitStack() as stack:
            stack.callback(files.remove, stats_log)
            veto = None
            if ccache.path and "CCACHE_READONLY" not in variables:
                veto = Veto(self._baselines, was_edited, ccache.settings["prefix_command"])
                variables.update(stack.enter_context(closing(veto)).variables)
            if has_sccache:
                variables.update(_sccache_variables(line, self._base, self._whole_key))
                stack.enter_context(_keeping_the_compilers_list(listing))
            yield self._command(args, variables)
            is_named = ccache.is_named or any(map(is_cache, line.launchers))
            has_compiled = "CCACHE_RECACHE" in variables or bool(veto and veto.was_asked)
            was_used = is_named or bool(ccache.settings["stats_log"]) or os.path.exists(stats_log)
            self.may_have_answered = was_used and not has_compiled
            is_lost = veto and veto.has_taken_the_output()
        if has_sccache and was_edited():
            spoiled.add(line)
        if is_lost:  # ccache does not run a vetoed compile again if it would not have cached it anyway
            self._variables["CCACHE_READONLY"] = "1"
            raise RunAgain

    def avoid_direct_mode(self) -> None:
        """Makes ccache run the preprocessor even for a hit, in all further runs.

        Its direct mode would not notice that another header is found now, as when a rival of the last compile has gone.
        """
        self._variables["CCACHE_NODIRECT"] = "1"

    def distrust(self, code: list[Directives], has_rivals: bool) -> None:
        """Call after a possible hit.

        Raises `RunAgain` if the cache's key may lack something that the code depends on.
        """
        if any(one.has_assembler_read for one in code):
            self.go_past()
        may_find_others = has_rivals or any(one.tested or one.tests_by_macro for one in code)
        if may_find_others and self._ccache.is_named and "CCACHE_NODIRECT" not in self._variables:
            self.avoid_direct_mode()  # an earlier compile of the same files can have found other headers
            raise RunAgain

    def go_past(self) -> None:
        """Runs the compile again without the cache, by raising `RunAgain`, if the last run may have been a hit.

        This is for inputs that no cache has in its key, such as the files that `.incbin` reads.
        """
        if self.may_have_answered:
            self._variables.update(_PAST_THE_CACHE)
            raise RunAgain

    def close(self, status: int | None) -> None:
        """Ends the step. `status` is the command's exit status, or None if the step was refused.

        A refused step leaves files behind that make the next compile replace the cache's entry.
        """
        with suppress(OSError):  # the user's cache folder need not be writable
            if self._has_run and status is None:
                files.write_if_changed(self._refused, b"")  # unlike `_suspect`, this file outlives a build folder
            elif self._has_run and (status == 0 or not self._was_suspect):
                files.remove(self._suspect)
                files.remove(self._refused)
