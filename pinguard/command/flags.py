"""Sorting a command's arguments into flags, operands and options that hold a path."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pinguard.base.folders import HEADERS

SOURCES = (
    *(".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".cppm", ".ixx"),
    *(".cce", ".asc", ".m", ".mm", ".S", ".sx"),
)
CODE = (*SOURCES, *HEADERS)
_FILES = (*CODE, ".o", ".obj", ".a", ".so", ".dylib", ".s", ".pto", ".elf", ".bin")
# Options of clang and of linkers that begin like -o
_NO_OUTPUT = (
    *("-objc", "-object", "-opt-", "-order_file", "-oformat"),
    *("-omagic", "-orphan-", "-oso_", "-offload", "-openmp"),
)
# A path in one of these options only says where a file is, whereas a path in a -D or an RPATH ends up in the code.
SEARCH_FOLDERS = ("-I", "-isystem", "-iquote", "-idirafter", "--include-directory=", "-L")
FORCED_FILES = ("-include", "-imacros")
PREFIX_MAPS = ("-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map=")
DEPENDENCY_SWITCHES = ("-MD", "-MMD", "-MP")
# These take a path, joined or as the next word.
_JOINED_PATH = (
    *("-I", "-L", "-B", "-F", "-MF", "-MT", "-MQ", "-MJ", "-isystem", "-iquote", "-idirafter"),
    *("-isysroot", "-imacros", "-include", "-iprefix", "-iwithprefix", "--sysroot"),
)
_SEPARATE_PATH = frozenset(
    (*_JOINED_PATH, "-o", "--output", "-T", "-include-pch", "-iwithprefixbefore", "-rpath", "-rpath-link")
)
_PATH_PREFIXES = (*_JOINED_PATH, "--output=", "-Wp,-MD,", "-Wp,-MMD,", "-Wl,-rpath", "-fprofile-use=")
_LEFT_OUT_OF_A_KEY = tuple(
    name
    for name in (*_PATH_PREFIXES, "-rpath", "--include-directory=", "--library-path=")
    if name not in (*FORCED_FILES, "-fprofile-use=")
)
# These take the next word, whatever it looks like.
_SEPARATE = _SEPARATE_PATH | {
    *("-x", "-D", "-U", "-l", "-e", "-z", "-u", "-mllvm", "-Xclang", "-Xlinker", "-Xassembler"),
    *("-Xpreprocessor", "-target", "-arch", "--param", "-soname", "-install_name", "-framework"),
}


class Option(NamedTuple):
    """One word of a command, with the next word if it takes that. An operand, such as a source, counts as one too."""

    word: str  # "-Iinclude", "-I" or "k.cpp"
    argument: str | None = None  # "include", after "-I"

    @property
    def words(self) -> tuple[str, ...]:
        return (self.word,) if self.argument is None else (self.word, self.argument)

    @property
    def is_operand(self) -> bool:
        return not self.word.startswith("-")

    def value(self, name: str = "") -> str:
        """The argument, or else what follows `name` in the word."""
        return self.word.removeprefix(name) if self.argument is None else self.argument

    def with_value(self, name: str, value: str) -> Option:
        return Option(name + value) if self.argument is None else Option(self.word, value)

    @property
    def output(self) -> str | None:
        """The output file that this option names. None if it is not an output option."""
        if self.word in ("-o", "--output") and self.argument is not None:
            return self.argument
        if self.word.startswith("--output="):
            return self.value("--output=")
        if self.word.startswith("-o") and "=" not in self.word and ("." in self.word or "/" in self.word):
            return self.value("-o")
        return None


def group(args: Iterable[str]) -> list[Option]:
    words = iter(args)
    return [Option(word, next(words, None) if word in _SEPARATE else None) for word in words]


def words_of(options: Iterable[Option]) -> list[str]:
    """Undoes `group`."""
    return [word for option in options for word in option.words]


def takes_a_word(option: str) -> bool:
    return option in _SEPARATE


def with_separate_output(option: Option) -> Option:
    """Splits -oprog into -o and prog. Use it only for a compiler or a linker, since others have options like -opt."""
    is_joined = option.word.startswith("-o") and option.word != "-o" and not option.word.startswith(_NO_OUTPUT)
    return Option("-o", option.value("-o")) if is_joined else option


def _is_path(word: str) -> bool:
    # A relative value such as -DRATIO=1/2 is the same in every checkout, and may change the code.
    for separator in "=,:\"' ":
        word = word.replace(separator, "\0")
    return any(part.startswith(("/", "./", "../", "~/")) and len(part) > 1 for part in word.split("\0"))


def _is_flag(option: Option) -> bool:
    """False for inputs, outputs and options that hold a path."""
    word = option.word
    if option.is_operand:
        return "/" not in word and not word.endswith(_FILES)
    if word in _SEPARATE_PATH or word in DEPENDENCY_SWITCHES or word.startswith(_PATH_PREFIXES):
        return False
    if word in ("-Xclang", "-Xlinker") and option.argument is not None:
        return _is_flag(Option(option.argument))
    return "-prefix-map=" not in word and not option.output and not any(map(_is_path, option.words))


def recorded(args: Iterable[str]) -> tuple[str, ...]:
    """The flags among `args`, as a stamp records them: without inputs, outputs and options that hold a path."""
    return tuple(words_of(filter(_is_flag, group(args))))


def _may_take_the_next_word(option: Option) -> bool:
    """Whether an option that we do not know could have the next word as its value."""
    return option.argument is None and option.word.startswith(("--", "-specs")) and "=" not in option.word


def _keyed_words(option: Option, previous: Option) -> Iterable[str]:
    word = option.word
    if word.startswith(("-Wl,", "-Wp,")):
        prefix, *parts = word.split(",")
        parts = ["-MF" if part in ("-MD", "-MMD") else part for part in parts]  # here they take a file, like -MF
        return [f"{prefix},{part}" for part in keyed(parts, {})]
    if option.is_operand:
        is_a_value = _may_take_the_next_word(previous) and not word.endswith(_FILES)
        return option.words if is_a_value or _is_flag(option) else ()
    only_says_where = word.startswith(_LEFT_OUT_OF_A_KEY) or word in DEPENDENCY_SWITCHES or "-prefix-map=" in word
    return () if only_says_where or option.output else option.words


def keyed(args: list[str], roots: dict[str, str]) -> tuple[str, ...]:
    """The arguments that go into a cache key.

    Unlike `recorded`, this keeps options such as -DSOURCE=/path, whose path chooses the code and does not only say
    where to look for it. `roots` maps folders that differ between machines to names that stand for them.
    """
    options = group(args)
    words: list[str] = []
    for previous, option in zip([Option(""), *options], options):
        words += _keyed_words(option, previous)
    for root in sorted(filter(None, roots), key=len, reverse=True):
        words = [word.replace(root + "/", f"<{roots[root]}>/") for word in words]
    return tuple(words)
