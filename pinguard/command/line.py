"""What a command line runs, reads and writes."""

from __future__ import annotations

import os

from pinguard.command import flags, response

_LAUNCHERS = (
    *("ccache", "sccache", "distcc", "icecc", "buildcache"),
    *("env", "time", "nice", "nohup", "timeout", "xcrun", "sh", "bash", "dash"),
)
_SHELLS = ("sh", "bash", "dash", "zsh")
_IN_PLACE = ("strip", "patchelf", "ranlib", "install_name_tool", "codesign")
_HOST_COMPILERS = frozenset(("cc", "c++", "gcc", "g++", "clang", "clang++"))
# What a pin's programs are: a compiler of device code, or a generator of source
COMPILER, GENERATOR = "compiler", "generator"


def _program_length(words: list[str]) -> int:
    """How many leading words name the program: launchers, then the tool itself."""
    index = 0
    while index < len(words):
        name = os.path.basename(words[index])
        rest = words[index + 1 :]
        if name in ("cmake", "ctest") and "--" in rest:
            index += rest.index("--") + 2
        elif name == "cmake" and rest[:2] in (["-E", "env"], ["-E", "time"]):
            index += 3
        elif name in _SHELLS and rest[:1] == ["-c"]:
            break
        elif (
            name in _LAUNCHERS
            or name.startswith("python")
            or (index and (words[index][:1] == "-" or name.isdigit()))
            or "=" in words[index].split("/")[0]
        ):
            index += 1
        else:
            break
    return min(index + 1, len(words))


class CommandLine:
    """One command, with its response files read."""

    def __init__(self, args: list[str], cwd: str, roles: dict[str, str] | None = None) -> None:
        """`roles` has the role of each program that belongs to a pin."""
        self.args = args
        self.cwd = cwd
        self.words, self.response_files = response.expand(args, cwd)
        length = _program_length(self.words)
        self.program = self.words[length - 1]
        self.name = os.path.basename(self.program)
        self.role = (roles or {}).get(self.name, "")
        self.launchers = self.words[: length - 1]
        self.options = flags.group(self.words[length:])
        self.script = self.words[length + 1] if self._is_script(length) else ""
        outputs = [output for output in map(flags.output_of, self.options) if output]
        self.output = outputs[-1] if outputs else None
        self.operands = [option[0] for option in self.options if not option[0].startswith("-")]

    def _is_script(self, length: int) -> bool:
        return self.name in _SHELLS and self.words[length : length + 1] == ["-c"] and len(self.words) > length + 1

    def path(self, name: str) -> str:
        folder, base = os.path.split(os.path.join(self.cwd, name))
        # After a link, ".." is not the folder that the link lies in.
        return os.path.normpath(os.path.join(os.path.realpath(folder) if "/.." in folder else folder, base))

    @property
    def output_path(self) -> str:
        return self.path(self.output) if self.output else ""

    def has(self, *names: str) -> bool:
        return any(option[0] in names for option in self.options)

    def value(self, name: str) -> str | None:
        """The last value of an option, joined or separate."""
        for option in reversed(self.options):
            if option[0].startswith(name) and (len(option) == 1 or option[0] == name):
                return option[-1] if len(option) == 2 else option[0][len(name) :]
        return None

    @property
    def flags(self) -> tuple[str, ...] | None:
        """What a stamp records of a compile. None for assembly and precompiled headers, which no flag rule is about."""
        sources = self.sources
        if all(name.endswith((".S", ".sx")) for name in sources) or (self.value("-x") or "").endswith("-header"):
            return None
        return flags.recorded([word for option in self.options if option[0] not in sources for word in option])

    @property
    def sources(self) -> list[str]:
        """The C and C++ files that it compiles, by suffix or by -x."""
        if self.script:
            return []
        named = self.value("-x") not in (None, "none", "assembler") and self.takes_compiler_options
        return [
            name
            for name in self.operands
            if name.endswith(flags.SOURCES)
            or (named and not name.endswith((".o", ".a", ".so", ".s")) and os.path.isfile(self.path(name)))
        ]

    @property
    def is_host_compiler(self) -> bool:
        return not _HOST_COMPILERS.isdisjoint(self.name.split("-"))

    @property
    def takes_compiler_options(self) -> bool:
        """False for a script or a copy that merely names a source file, and must not be handed -MD."""
        return (
            self.is_host_compiler
            or self.role == COMPILER
            or (bool(self.output) and (self.has("-c", "-shared") or self.value("-I") is not None))
        )

    @property
    def edits_in_place(self) -> bool:
        if self.name.endswith("objcopy"):
            return sum(os.path.isfile(self.path(name)) for name in self.operands) == 1 and not self.has("-O")
        return self.name.endswith(_IN_PLACE) and not self.output

    @property
    def is_for_device(self) -> bool:
        return self.has("--cce-aicore-only")

    @property
    def is_for_macos(self) -> bool:
        triple = self.value("-target") or self.value("--target=")
        if triple:
            return "apple" in triple or "darwin" in triple
        return self.is_host_compiler and os.uname().sysname == "Darwin" and "linux" not in self.name
