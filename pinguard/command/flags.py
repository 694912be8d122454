"""Sorting a command's arguments into flags, operands and options that hold a path."""

from __future__ import annotations

from pinguard.system.folders import HEADERS

SOURCES = (
    ".c",
    ".cc",
    ".cp",
    ".cpp",
    ".cxx",
    ".c++",
    ".C",
    ".CPP",
    ".cce",
    ".asc",
    ".cppm",
    ".ixx",
    ".m",
    ".mm",
    ".S",
    ".sx",
)
CODE = (*SOURCES, *HEADERS)
_FILES = (*CODE, ".o", ".obj", ".a", ".so", ".dylib", ".s", ".pto", ".elf", ".bin")

# Options of clang and of linkers that begin like -o
_NO_OUTPUT = (
    "-objc",
    "-object",
    "-opt-",
    "-order_file",
    "-oformat",
    "-omagic",
    "-orphan-",
    "-oso_",
    "-offload",
    "-openmp",
)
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
_PLACES = tuple(
    name
    for name in (*_PATH_PREFIXES, "-rpath", "--include-directory=", "--library-path=")
    if name not in ("-include", "-imacros", "-fprofile-use=")
)
# These take the next word, whatever it looks like.
_SEPARATE = _SEPARATE_PATH | {
    *("-x", "-D", "-U", "-l", "-e", "-z", "-u", "-mllvm", "-Xclang", "-Xlinker", "-Xassembler"),
    *("-Xpreprocessor", "-target", "-arch", "--param", "-soname", "-install_name", "-framework"),
}


def group(args: list[str]) -> list[tuple[str, ...]]:
    """Each option together with the word that it takes."""
    groups: list[tuple[str, ...]] = []
    words = iter(args)
    for word in words:
        value = next(words, None) if word in _SEPARATE else None
        groups.append((word,) if value is None else (word, value))
    return groups


def takes_a_word(option: str) -> bool:
    return option in _SEPARATE


def output_of(option: tuple[str, ...]) -> str | None:
    if option[0] in ("-o", "--output") and len(option) == 2:
        return option[1]
    if option[0].startswith("--output="):
        return option[0].removeprefix("--output=")
    if option[0].startswith("-o") and "=" not in option[0] and ("." in option[0] or "/" in option[0]):
        return option[0][2:]
    return None


def with_separate_output(options: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """For a compiler or a linker, to which -oprog names the output. Other programs have options such as -opt."""
    return [
        ("-o", first[2:]) if first.startswith("-o") and len(first) > 2 and not first.startswith(_NO_OUTPUT) else option
        for option in options
        for first in option[:1]
    ]


def _is_path(word: str) -> bool:
    # A relative value such as -DRATIO=1/2 is the same in every checkout, and may change the code.
    for separator in "=,:\"' ":
        word = word.replace(separator, "\0")
    return any(part.startswith(("/", "./", "../", "~/")) and len(part) > 1 for part in word.split("\0"))


def is_flag(option: tuple[str, ...]) -> bool:
    """False for inputs, outputs and options that hold a path."""
    first = option[0]
    if not first.startswith("-"):
        return "/" not in first and not first.endswith(_FILES)
    if first in _SEPARATE_PATH or first in DEPENDENCY_SWITCHES or first.startswith(_PATH_PREFIXES):
        return False
    if first in ("-Xclang", "-Xlinker") and len(option) == 2:
        return is_flag(option[1:])
    return "-prefix-map=" not in first and not output_of(option) and not any(map(_is_path, option))


def recorded(args: list[str]) -> tuple[str, ...]:
    """The arguments that a stamp and a key keep."""
    return tuple(word for option in group(args) if is_flag(option) for word in option)


def keyed(args: list[str], roots: dict[str, str]) -> tuple[str, ...]:
    """What a key keeps: also options such as -DSOURCE=/path, which choose code and not just where to look for it.

    `roots` maps folders that differ between machines to names that stand for them.
    """
    words: list[str] = []
    for before, option in zip([("",), *group(args)], group(args)):
        first = option[0]
        if first.startswith(("-Wl,", "-Wp,")):
            parts = ["-MF" if part in ("-MD", "-MMD") else part for part in first.split(",")[1:]]
            words += (first[:4] + word for word in keyed(parts, {}))
        elif not first.startswith("-"):  # an input, or else the value of an option that we do not know
            is_value = len(before) == 1 and before[0].startswith(("--", "-specs")) and "=" not in before[0]
            if is_flag(option) or (is_value and not first.endswith(_FILES)):
                words.append(first)
        elif not (
            first.startswith(_PLACES) or first in DEPENDENCY_SWITCHES or "-prefix-map=" in first or output_of(option)
        ):
            words += option
    for root in sorted(filter(None, roots), key=len, reverse=True):
        words = [word.replace(root + "/", f"<{roots[root]}>/") for word in words]
    return tuple(words)
