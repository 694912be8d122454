"""The verbs, and the parsing of their options.

Each verb is a module with `run(args)`, and `add_arguments(parser)` if it has any. Only the module of the verb that runs
is imported.
"""

from __future__ import annotations

import os
from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from pinguard.base.errors import PinguardError
from pinguard.base.fields import suggestion

VERBS = {  # what each does, and the arguments of an example
    "status": ("say what is stale in this checkout, and how to mend it", "--platform a5"),
    "verify": ("check binaries, folders and wheels against the pins", "--platform a5 build/ dist/"),
    "run": ("check a program and the libraries that it needs, then become it", "--platform a5 -- ./test_comm"),
    "show": ("print a binary's stamps, or the resolved pins", "--sources build/libruntime.so"),
    "wrap": ("run one build step and stamp what it wrote", "--platform a5 -- ccec -c -O3 add.cpp -o add.o"),
    "cached": (
        "print the path of a command's output in the kernel cache, and compile it on a miss",
        "--platform a5 -- ccec -c -O3 add.cpp -o add.o",
    ),
    "prune": ("shrink the kernel cache, and clear pinguard's old state", "--max-size 2G --older-than 14"),
    "shim": (
        "print the path of a program that is a compiler with each step guarded",
        "--platform a5 --artifact runtime ccache g++",
    ),
    "key": ("print one digest of the target, its toolchain and some flags", "--platform a5 -- -O3 -DTILE=2"),
    "invalidate": ("drop what moved pins made stale in a CMake build folder", "build --dry-run"),
    "check": ("check the repository: schema, derived pins, source rules, ancestors", "--strict"),
    "doctor": ("compare this machine with the pins", "--package vllm_ascend"),
    "init": ("write a first pins.toml", "--root pto-isa=../pto-isa"),
    "bump": ("move one pin", "pto-isa main --dry-run"),
    "sync": ("make the pinned checkouts exist", "--timeout 120"),
    "export": ("print the resolved pins as env, json or toml", "--format toml"),
    "cmake-dir": ("print the folder for -DPinguard_DIR", ""),
    "completion": ("print the script that completes pinguard's words in a shell", "bash"),
}
_REST = {  # the verbs that get the words after `--` as `args.rest`, and their usage. Brackets make those optional
    "run": "-- PROGRAM [ARG...]",
    "wrap": "-- COMMAND...",
    "cached": "-- COMMAND...",
    "key": "[-- FLAG...]",
}
PATHS = ("FILE", "DIR", "BUILD_DIR", "PATH")  # the metavars of the arguments that name a file or a folder


def overview() -> str:
    listing = "\n".join(f"  {verb:<12}{summary}" for verb, (summary, _) in VERBS.items())
    return (
        f"usage: pinguard VERB [OPTION...]\n\n{listing}\n\n`pinguard help VERB` gives a verb's options, and an example."
    )


def module_of(verb: str) -> ModuleType:
    return import_module("." + verb.replace("-", "_"), __package__)


class Parser(ArgumentParser):
    def __init__(self, verb: str) -> None:
        summary, example = VERBS[verb]
        self.arguments: list[Action] = []
        super().__init__(
            f"pinguard {verb}",
            usage=f"%(prog)s [OPTION...] {_REST[verb]}" if verb in _REST else None,
            description=summary,
            epilog=f"example:\n  pinguard {verb} {example}".rstrip(),
            allow_abbrev=False,
            # To measure the terminal, every run would import shutil.
            formatter_class=partial(RawDescriptionHelpFormatter, width=100),
        )
        add = self.add_argument
        add("--pins", metavar="FILE", help="default: the nearest pins.toml upward")
        add("--artifact", metavar="NAME", help="runtime, kernel, or another that pins.toml declares")
        add("--platform", metavar="NAME", action="append", default=[], help="such as a5 or a2a3sim; repeats")
        add("--feature", metavar="NAME", action="append", default=[], help="one that pins.toml declares; repeats")
        add("--root", metavar="NAME=DIR", action="append", default=[], help="where a pin is installed; repeats")
        add("--soc", metavar="NAME", help="the chip that the binaries are to run on, such as Ascend910B3")
        add("--strict", action="store_true", help="ignore waivers, and fail on what could not be checked")
        add("--json", action="store_true", help="print one JSON object")
        if add_arguments := getattr(module_of(verb), "add_arguments", None):
            add_arguments(self)

    def add_argument(self, *names: str, **options: Any) -> Action:
        if options.get("metavar") in PATHS:
            options["type"] = os.path.expanduser  # a shell leaves the ~ of --cache=~/k as it is
        self.arguments.append(super().add_argument(*names, **options))
        return self.arguments[-1]

    def print_help(self, file: object = None) -> None:
        print(self.format_help(), end="")  # newer releases of argparse would hide an error in writing it

    def error(self, message: str) -> NoReturn:
        raise PinguardError(f"{message}; see `{self.prog} --help`")


def parse(verb: str, words: list[str], rest: list[str]) -> Namespace:
    """`words` stood between the verb and `--`, and `rest` after that."""
    parser = Parser(verb)
    known = [name for argument in parser.arguments for name in argument.option_strings]
    for name in (word.partition("=")[0] for word in words if word.startswith("--") and " " not in word):
        if name not in known:  # argparse would first complain of whatever follows from that
            parser.error(f"unknown option {name}; {suggestion(name, known)}")
    if verb not in _REST:
        return parser.parse_args([*words, "--", *rest]) if rest else parser.parse_intermixed_args(words)
    args = parser.parse_args(words, Namespace(rest=rest))
    if not (rest or _REST[verb].startswith("[")):
        raise PinguardError(f"give the command after --, as in `pinguard {verb} {VERBS[verb][1]}`")
    return args
