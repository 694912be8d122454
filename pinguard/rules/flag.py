"""require-flag and forbid-flag."""

from collections.abc import Iterator, Mapping, Sequence

from pinguard.command import flags as arguments
from pinguard.kinds.kind import Kind
from pinguard.rules.action import Action, Breach
from pinguard.values.fields import Field


def _canonical(words: Sequence[str]) -> list[str]:
    """One spelling for `-D X` and `-DX`, and for `-mllvm X` and `-mllvm=X`."""
    result: list[str] = []
    for word in words:
        if result and result[-1] in ("-D", "-U"):
            result[-1] += word
        else:
            result += word.split("=", 1) if word.startswith("-mllvm=") else [word]
    return result


def _setting(word: str) -> str:
    """The same for words that undo each other: name=1 and name=2, -fname and -fno-name."""
    name = word.partition("=")[0]
    return name[:2] + name[5:] if name.startswith(("-fno-", "-mno-", "-Wno-")) else name


def in_effect(flag: Sequence[str], flags: Sequence[str]) -> bool:
    """Whether the run of words `flag` is among `flags`, and nothing after it says the contrary."""
    wanted, words = _canonical(flag), _canonical(flags)
    starts = [start for start in range(len(words)) if words[start : start + len(wanted)] == wanted]
    if not starts:
        return False
    later = {_setting(word): word for word in words[starts[-1] + len(wanted) :]}
    return all(later.get(_setting(word), word) == word for word in wanted)


class _FlagAction(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        self.flags = [tuple(flag.split()) for flag in field.strings()]
        for flag in self.flags:
            if arguments.recorded(list(flag)) != flag:
                raise field.error(f"{' '.join(flag)!r} names a file or holds a path, and stamps record neither")


class RequireFlag(_FlagAction):
    def on_flags(self, flags: tuple[str, ...]) -> Iterator[Breach]:
        if not any(in_effect(flag, flags) for flag in self.flags):
            wanted = " or ".join(" ".join(flag) for flag in self.flags)
            yield Breach(f"compiled without {wanted}", f"add {' '.join(self.flags[0])} to the compile, and rebuild")


class ForbidFlag(_FlagAction):
    def on_flags(self, flags: tuple[str, ...]) -> Iterator[Breach]:
        for flag in self.flags:
            if in_effect(flag, flags):
                text = " ".join(flag)
                yield Breach(f"compiled with {text}", f"take {text} out of the compile, and rebuild")
