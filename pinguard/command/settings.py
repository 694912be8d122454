"""What flags set, whatever their spelling, and which of them a later flag undoes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pinguard.base.targets import series_of
from pinguard.command import flags as arguments

_ON, _OFF = "true", "false"
_BOOLEANS = {"1": _ON, "true": _ON, "0": _OFF, "false": _OFF}
_LISTS = ("-fsanitize", "-Werror")  # each use of these adds items; any other option replaces its value
_HOST_START, _HOST_END = "-Xhost-start", "-Xhost-end"
_CHIP_OPTIONS = ("-cce-aicore-arch", "-npu-arch", "-pto-arch", "-cce-soc-version", "-npu-soc")
_CHIPS = {  # the options' values for each family of chips; any other value is the name of a SoC
    "a2a3": r"dav-c220.*|dav-2201|a2|a3|a2a3",
    "a5": r"dav-c310.*|dav-3510|dav-3101|a5",
    "960DT": r"dav-920(?!2).*|a6|ascend960.*",
    "960PR": r"dav-920(?!1|r1).*|a6|ascend960.*",
    "310P": r"dav-m200.*|dav-2002",
    "310B": r"dav-m300.*|dav-3002",
    "910": r"dav-c100.*|dav-1001",
    "Kirin": r"dav-l3\d\d.*|dav-3003|dav-3113|kirin.*",
    "MC62": r"dav-5102|dav-510r2.*|mc62.*",
}


class _Setting(NamedTuple):
    name: str
    value: str
    host_only: bool = False
    is_late: bool = False  # the compiler driver passes it on after all other options, wherever it stood
    may_be_switch: bool = False  # `--name value`, where the value could also be an operand

    def gives(self, wanted: _Setting) -> bool:
        return self.name == wanted.name and (self.value == wanted.value or (self.may_be_switch and wanted.value == _ON))

    def undoes(self, wanted: _Setting) -> bool:
        family, _, item = wanted.name.partition("=")
        if self.name == wanted.name:
            return not self.gives(wanted)
        broader = (f"{family}=all", f"-W{item}" if family == "-Werror" else "")
        return bool(item) and self.name in broader and self.value == _OFF != wanted.value


def _assignment(word: str) -> tuple[str, str]:
    """An option's name and value, as LLVM reads them: one dash or two, and a bare name is true."""
    name, equals, value = word.partition("=")
    return name[1:] if name.startswith("--") else name, _BOOLEANS.get(value.lower(), value) if equals else _ON


def _of_word(word: str) -> Iterator[tuple[str, str]]:
    if word.startswith("-Wp,"):
        yield from (pair for part in word.split(",")[1:] for pair in _of_word(part))
    elif word.startswith(("-D", "-U")):
        name, equals, value = word[2:].partition("=")
        yield f"-D {name}", "undefined" if word[1] == "U" else f"={value if equals else 1}"
    elif word.startswith(("--define-macro=", "--undefine-macro=")):
        yield from _of_word(f"-{word[2].upper()}{word.partition('=')[2]}")
    elif level := re.fullmatch(r"(-O)(\w*)|(-g)(?:gdb)?([0-3]?)|(-fstack-protector)(-\w+|)", word):
        name, value = (part for part in level.groups() if part is not None)
        yield name, value or {"-O": "1", "-g": "2"}.get(name, _ON)
    elif word.startswith("-mllvm="):
        name, value = _assignment(word.partition("=")[2])
        yield f"-mllvm {name}", value
    else:
        negated = word.startswith(("-fno-", "-mno-", "-Wno-"))
        name, value = _assignment(word[:2] + word[5:] if negated else word)
        if name.startswith(_LISTS) and "=" in word:
            yield from ((f"{name}={item}", _OFF if negated else _ON) for item in word.partition("=")[2].split(","))
        else:
            yield name, _OFF if negated else value


def _goes_to_the_preprocessor(option: arguments.Option) -> bool:
    if option.word in ("-Xpreprocessor", "-Xclang"):
        return option.value().startswith(("-D", "-U"))
    return option.word.startswith("-Wp,")


def _parse(words: Sequence[str]) -> list[_Setting]:
    settings: list[_Setting] = []
    host_only, previous = False, ""
    for option in arguments.group(words):
        word, argument = option
        if word in (_HOST_START, _HOST_END):
            host_only = word == _HOST_START
        elif argument is not None and word in ("-D", "-U", "-mllvm"):
            joined = f"-mllvm={argument}" if word == "-mllvm" else word + argument
            settings += (_Setting(name, value, host_only) for name, value in _of_word(joined))
        elif _goes_to_the_preprocessor(option):
            settings += (_Setting(name, value, host_only, is_late=True) for name, value in _of_word(option.value()))
        elif argument is not None:
            settings += (_Setting(f"{word} {name}", value, host_only) for name, value in _of_word(argument))
        elif option.is_operand and re.fullmatch(r"--[^=]+|-pto-[^=]+", previous):
            name, value = _assignment(f"{previous}={word}")
            settings[-1] = _Setting(name, value, host_only, may_be_switch=word.lower() not in _BOOLEANS)
        else:
            settings += (_Setting(name, value, host_only) for name, value in _of_word(word))
        previous = word if argument is None else ""
    return sorted(settings, key=lambda one: one.is_late)


def in_effect(flag: Sequence[str], flags: Sequence[str], on_host: bool = False) -> bool:
    """Whether the options in `flag` occur in `flags` one after the other, and no later option undoes them.

    Options between -Xhost-start and -Xhost-end never reach the device, so they count only if `on_host` is set or `flag`
    has -Xhost-start itself.
    """
    wanted = _parse(flag)
    given = [one for one in _parse(flags) if on_host or _HOST_START in flag or not one.host_only]
    if any(one.name == "-w" for one in given) and any(
        re.match("-W(?![lap],)", one.name) and one.value == _ON for one in wanted
    ):
        return False  # -w silences every warning, wherever it stands
    for end in range(len(given), len(wanted) - 1, -1):
        if all(one.gives(other) for one, other in zip(given[end - len(wanted) : end], wanted)):
            return bool(wanted) and not any(later.undoes(one) for later in given[end:] for one in wanted)
    return False


class ChipOption(NamedTuple):
    families: tuple[str, ...]  # several, if the option does not tell which
    option: str  # the option that asks for this chip


def _families(value: str) -> tuple[str, ...]:
    if series := series_of(value):
        return (series.family,)
    return tuple(family for family, names in _CHIPS.items() if re.fullmatch(names, value, re.IGNORECASE))


def chips(flags: Sequence[str]) -> list[ChipOption]:
    """The known chips that the flags ask for. Of each option, the last use counts."""
    if not any(name in word for word in flags for name in ("-arch", "-soc")):
        return []
    last = {one.name: one.value for one in _parse(flags) if one.name in _CHIP_OPTIONS and not one.host_only}
    return [ChipOption(families, f"-{name}={value}") for name, value in last.items() if (families := _families(value))]
