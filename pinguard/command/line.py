"""What a command line runs, reads and writes.

A command is some launchers, such as `env` or `ccache`, then a program, then its options. The program is the first word
that starts a tool which we know, or else the first that is no launcher.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from pinguard.base import files
from pinguard.base.folders import HEADERS
from pinguard.command import COMPILER, GENERATOR, flags, response
from pinguard.command.flags import Option

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc", "buildcache", "env", "time", "nice", "nohup", "timeout", "xcrun")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_IN_PLACE = ("strip", "patchelf", "ranlib", "install_name_tool", "codesign")
_HOST_COMPILERS = frozenset(("cc", "c++", "gcc", "g++", "clang", "clang++"))
# MPI's wrappers, which pass their arguments on to a host compiler. Debian adds an ending, as in mpicxx.openmpi.
_WRAPPERS = (
    *("mpicc", "mpicxx", "mpic++", "mpiCC"),
    *("mpiicc", "mpiicpc", "mpiicx", "mpiicpx"),
    *("oshcc", "oshcxx", "oshc++"),
)
_COMPANIONS = frozenset(("ar", "nm", "ranlib", "tidy", "format", "scan"))  # as in gcc-ar and clang-tidy
_LINKERS = frozenset(("ld", "lld", "mold", "ld64"))
_WRITES_NO_CODE = ("-E", "-M", "-MM", "-fsyntax-only", "-###", "--version")
_STOPS_BEFORE_LINKING = ("-c", "-S", "--precompile", *_WRITES_NO_CODE)
NO_FILE = ("-", "/dev/null", "/dev/stdout")
_QUESTIONS = ("-dumpversion", "-dumpfullversion", "-dumpmachine", "-dumpspecs", "-print-", "--help")
_DEVICE_OPTIONS = ("--cce-", "--asc-", "--npu-", "--offload-", "--cuda-", "-fopenmp-targets", "-fsycl")
_DEVICE_LANGUAGES = ("cce", "asc", "hip", "cuda")
_MODULES = ("-fmodules-ts", "-fmodule-mapper", "-fmodule-output", "-fmodule-file", "-fprebuilt-module-path")


def is_host_compiler(name: str) -> bool:
    if name.partition(".")[0] in _WRAPPERS:
        return True
    return not _HOST_COMPILERS.isdisjoint(name.split("-")) and _COMPANIONS.isdisjoint(name.split("-"))


def _is_linker(name: str) -> bool:
    return any(part.partition(".")[0] in _LINKERS for part in name.split("-"))


def _is_tool(name: str) -> bool:
    return is_host_compiler(name) or _is_linker(name) or name.endswith((*_IN_PLACE, "objcopy"))


def tool_name(word: str) -> str:
    """The program's name without its folder and version: "ptoas" for /opt/bin/ptoas-0.56."""
    name = os.path.basename(word)
    stem, _, version = name.rpartition("-")
    return stem if stem and version.replace(".", "").isdigit() else name


def is_cache(word: str) -> bool:
    """Whether the word names ccache or sccache, also under a name such as ccache-4."""
    return os.path.basename(word).startswith(("ccache", "sccache"))


def is_ccache(path: str) -> bool:
    """Whether the file is ccache, or a link to ccache that has a compiler's name."""
    return os.path.basename(os.path.realpath(path)).startswith("ccache")


def is_assignment(word: str) -> bool:
    return "=" in word and word.partition("=")[0].isidentifier()


def script_index(words: list[str], index: int) -> int:
    """The index of the script's text, if `words[index]` is a shell or flock that is given one with -c. Else 0."""
    if os.path.basename(words[index]) == "flock" and words[-2:-1] == ["-c"] and len(words) - index <= 7:
        return len(words) - 1
    if os.path.basename(words[index]) in _SHELLS:
        for at in range(index + 1, len(words) - 1):
            if words[at][:1] == "-" and words[at][1:2] != "-" and "c" in words[at]:
                return at + 1
            if words[at][:1] != "-" and not words[at - 1].endswith("o"):  # as in `-o pipefail`
                break
    return 0


def _is_work_for_a_compiler(words: list[str]) -> bool:
    """Whether these words, which follow a compiler's name, give it code to compile or a question to answer.

    If not, the name is only an argument of a script, as in `build.sh g++ Release`.
    """
    options = ("-x", "-v", "-V", "-Wl,", "-shared", *_STOPS_BEFORE_LINKING, *_QUESTIONS)
    code = (*flags.SOURCES, *HEADERS, ".o", ".a", ".s", ".i", ".ii")
    return any(word.startswith(options) or word.endswith(code) for word in words)


def _known_program(words: list[str], cwd: str, roles: dict[str, str]) -> int | None:
    """The index of the first word that starts a known tool, whatever precedes it, such as taskset or a script."""
    for index, word in enumerate(words):
        name, path = tool_name(word), os.path.join(cwd, word)
        if index and words[index - 1] == "-o" and "time" not in map(os.path.basename, words[:index]):
            break  # the command's own options have begun
        is_tool = name in roles or _is_tool(name)
        if (is_host_compiler(name) or roles.get(name) == COMPILER) and _unknown_program(words) < index:
            is_tool = _is_work_for_a_compiler(words[index + 1 :])
        if (is_tool or script_index(words, index)) and word[:1] != "-" and not is_assignment(word):
            is_operand = not files.is_program(path) if "/" in word else os.path.isfile(path)
            if not index or not (is_operand or flags.takes_a_word(words[index - 1]) or index == len(words) - 1):
                return index
    return None


def is_interpreter(word: str) -> bool:
    name = os.path.basename(word)
    return not is_assignment(word) and (name in _SHELLS or name.startswith("python"))


def _unknown_program(words: list[str]) -> int:
    """The index of the first word that is not a launcher, an interpreter or an argument of one."""
    for index, word in enumerate(words):
        name = os.path.basename(word)
        if name == "cmake" and "--" in words[index:]:
            start = words.index("--", index) + 1
            return start + _unknown_program(words[start:]) if words[start:] else index
        is_cmake = name == "cmake" and words[index + 1 : index + 3] in (["-E", "env"], ["-E", "time"])
        is_launcher = is_cmake or name in _LAUNCHERS or is_interpreter(word)
        if not (is_launcher or is_assignment(word) or (index and (word[:1] == "-" or word[:1].isdigit()))):
            return index
    return len(words) - 1


def environment_after(words: list[str], base: Mapping[str, str]) -> dict[str, str]:
    """`base`, as `env`, `cmake -E env` and the assignments among `words` leave it."""
    environment, options_of_env = dict(base), False
    for previous, word in zip(["", *words], words):
        if options_of_env and word in ("-", "-i", "--ignore-environment"):
            environment.clear()
        elif options_of_env and (previous in ("-u", "--unset") or word.startswith(("-u", "--unset="))):
            environment.pop(word.removeprefix("--unset=").removeprefix("-u"), None)
        elif is_assignment(word):
            name, _, value = word.partition("=")
            environment[name] = value
        elif word[:1] != "-":
            options_of_env = os.path.basename(word) == "env"
    return environment


def find_on_path(word: str, cwd: str, environment: Mapping[str, str]) -> str:
    """The file that `word` would start, for a process with that working folder. Empty if there is none."""
    folders = [""] if "/" in word else environment.get("PATH", os.defpath).split(os.pathsep)
    return next(filter(files.is_program, (os.path.join(cwd, folder, word) for folder in folders)), "")


class CommandLine:
    """One command, with its response files read."""

    def __init__(self, args: list[str], cwd: str, roles: dict[str, str] | None = None) -> None:
        """`roles` has the role of each program that belongs to a pin."""
        self.args = args
        self.cwd = cwd
        self._roles = roles
        self.words, self.response_files = response.expand(args, cwd)
        known = _known_program(self.words, cwd, roles or {})
        length = (_unknown_program(self.words) if known is None else known) + 1
        self.program = self.words[length - 1]
        self.name = tool_name(self.program)
        self.role = (roles or {}).get(self.name, "")
        self.launchers = self.words[: length - 1]
        self.options = flags.group(self.words[length:])
        if self.is_host_compiler or self.is_linker or self.role == COMPILER:
            self.options = list(map(flags.with_separate_output, self.options))
        self.script = self.words[at] if (at := script_index(self.words, length - 1)) else ""
        outputs = [option.output for option in self.options if option.output]
        self.output = outputs[-1] if outputs else None
        self.operands = [option.word for option in self.options if option.is_operand]

    def with_args(self, args: list[str]) -> CommandLine:
        return self if args == self.args else CommandLine(args, self.cwd, self._roles)

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """The environment that the program gets: `base`, as changed by any `env` or assignment in the command."""
        return environment_after(self.launchers, base)

    def find_program(self, word: str, base: Mapping[str, str]) -> str:
        """The file that `word` would start. Empty if there is none."""
        found = find_on_path(word, self.cwd, self.environment(base))
        return self.path(found) if found else ""

    def path(self, name: str) -> str:
        """The absolute path of `name`. Its links stay unresolved, so that each later look follows them anew."""
        return files.folded(os.path.join(self.cwd, name))

    @property
    def output_path(self) -> str:
        return self.path(self.output) if self.output else ""

    @property
    def linker_reports(self) -> list[str]:
        """The map and the dependency file that the linker is told to write. They are named, but are not inputs."""
        words = ",".join(word for word in flags.words_of(self.options) if word != "-Xlinker")
        return list(map(self.path, re.findall(r"-(?:Map|dependency-file)[=,]([^,]+)", words)))

    def has(self, *names: str) -> bool:
        return any(option.word in names for option in self.options)

    def starting_with(self, *prefixes: str) -> list[Option]:
        return [option for option in self.options if option.word.startswith(prefixes)]

    def with_options(self, options: Iterable[Option]) -> list[str]:
        """The words of the same program and launchers with other options."""
        return [*self.launchers, self.program, *flags.words_of(options)]

    def value(self, name: str) -> str | None:
        """The last value of an option, joined or separate."""
        for option in reversed(self.options):
            if option.word.startswith(name) and (option.argument is None or option.word == name):
                return option.value(name)
        return None

    @property
    def flags(self) -> tuple[str, ...] | None:
        """The flags that a stamp records. None for assembly and precompiled headers, to which no flag rule applies."""
        sources = self.sources
        if all(name.endswith((".S", ".sx")) for name in sources) or self.precompiles:
            return None
        return flags.recorded(flags.words_of(option for option in self.options if option.word not in sources))

    @property
    def sources(self) -> list[str]:
        """The source files that the command compiles, as told by their suffixes or by -x."""
        if self.script:
            return []
        has_a_language = self.value("-x") not in (None, "none", "assembler") or self.precompiles
        if not (has_a_language and self.takes_compiler_options):
            return [name for name in self.operands if name.endswith(flags.SOURCES)]
        found = [
            name
            for name in self.operands
            if name.endswith(flags.SOURCES)
            or (not name.endswith((".o", ".a", ".so", ".s")) and os.path.isfile(self.path(name)))
        ]
        return ["-", *found] if self.has("-") else found

    @property
    def is_host_compiler(self) -> bool:
        return is_host_compiler(self.name)

    @property
    def is_linker(self) -> bool:
        return _is_linker(self.name)

    @property
    def is_known_tool(self) -> bool:
        """Whether the program is one whose arguments say what it does. A script's arguments do not."""
        return _is_tool(self.name) or self.role == COMPILER or self.name.split("-")[-1] in ("as", "ar")

    @property
    def is_a_script(self) -> bool:
        return not (self.is_known_tool or self.role)

    @property
    def links(self) -> bool:
        is_driver = self.takes_compiler_options and self.role != GENERATOR
        is_driver = is_driver and (self.is_known_tool or self.has("-shared"))  # a script may take -I and be no compiler
        return self.is_linker or (is_driver and not self.has(*_STOPS_BEFORE_LINKING) and not self.precompiles)

    @property
    def precompiles(self) -> bool:
        if self.value("-x") is None and self.is_host_compiler:
            return bool(self.operands) and all(name.endswith(HEADERS) for name in self.operands)
        return (self.value("-x") or "").endswith("-header")

    @property
    def takes_compiler_options(self) -> bool:
        """Whether the program may be given options such as -MD. A script or `cp` that only names a source may not."""
        return (
            self.is_host_compiler
            or self.role == COMPILER
            or (bool(self.output) and (self.has("-c", "-shared") or self.value("-I") is not None))
        )

    @property
    def is_archiver(self) -> bool:
        return "ar" in self.name.split("-")

    @property
    def edits_in_place(self) -> bool:
        if self.name.endswith("objcopy"):
            return sum(os.path.isfile(self.path(name)) for name in self.operands) == 1 and not self.has("-O")
        return self.name.endswith(_IN_PLACE) and not self.output

    @property
    def is_for_device(self) -> bool:
        return self.has("--cce-aicore-only", "--aicore-only")

    @property
    def takes_ir(self) -> bool:
        return self.value("-x") == "ir"

    @property
    def has_a_device_pass(self) -> bool:
        """Whether it compiles for the host and for a device at once. -MD then lists the host's headers alone."""
        if self.is_for_device:
            return False
        names_a_device = bool(self.starting_with(*_DEVICE_OPTIONS))
        is_device_language = self.value("-x") in _DEVICE_LANGUAGES
        return names_a_device or is_device_language or any(name.endswith((".cce", ".asc")) for name in self.sources)

    @property
    def optimizes_at_link(self) -> bool:
        switches = [option.word for option in self.options if option.word.partition("=")[0] in ("-flto", "-fno-lto")]
        return bool(switches) and switches[-1] != "-fno-lto"

    @property
    def idle_module_options(self) -> list[Option]:
        """The options for C++ modules, if they have no effect because the mapper's file names no module.

        CMake gives gcc these options for every C++20 source.
        """
        mapper = self.value("-fmodule-mapper=")
        if not (mapper and os.path.isfile(self.path(mapper))):
            return []
        names_a_module = any(
            one and not one.startswith("$root ") for one in files.read_listing(self.path(mapper)).split("\n")
        )
        return [] if names_a_module else self.starting_with("-fmodules-ts", "-fmodule-mapper=")

    @property
    def is_host_only_compile(self) -> bool:
        """Whether it compiles C, C++ or assembly for the host alone: no device code, LLVM IR or modules."""
        in_use = set(self.starting_with(*_MODULES)).difference(self.idle_module_options)
        has_modules = self.value("-x") == "c++-module" or bool(in_use)
        return bool(self.sources) and not (self.is_for_device or self.has_a_device_pass or self.takes_ir or has_modules)

    @property
    def only_scans(self) -> bool:
        """Whether it only preprocesses or lists imports. clang-scan-deps is given a compile, and does not run it."""
        return self.has("-E") or any("clang-scan-deps" in os.path.basename(word) for word in self.launchers)

    @property
    def is_question(self) -> bool:
        """Whether the command only asks a compiler or a linker something, and writes no code."""
        asks = self.has(*_WRITES_NO_CODE) or bool(self.starting_with(*_QUESTIONS))
        return asks or self.output in NO_FILE or not (self.operands or self.output or self.has("-"))

    @property
    def is_for_macos(self) -> bool:
        triple = self.value("-target") or self.value("--target=")
        if triple:
            return "apple" in triple or "darwin" in triple
        return self.is_host_compiler and os.uname().sysname == "Darwin" and "linux" not in self.name
