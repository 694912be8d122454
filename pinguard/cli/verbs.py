"""The verbs and their arguments, as the parser, the help and the shell's completion know them.

Only the module of the verb that runs is imported.
"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from functools import partial
from typing import Any, NamedTuple, NoReturn

from pinguard.base.errors import PinguardError
from pinguard.base.fields import suggestion

PATHS = ("FILE", "DIR", "BUILD_DIR", "PATH")  # the metavars of the arguments that name a file or a folder


class Verb(NamedTuple):
    summary: str
    example: str  # the arguments of the example in its help
    function: str  # MODULE:NAME in this folder. It takes the parsed arguments, and returns the exit status
    arguments: dict[str, dict[str, Any]] = {}  # beyond those of every verb, each with its settings for argparse
    rest: str = ""  # the usage of the words after `--`, which it gets as `args.rest`. Brackets make them optional


def _value(metavar: str, help: str | None = None, **settings: Any) -> dict[str, Any]:
    convert = os.path.expanduser if metavar in PATHS else None  # a shell leaves the ~ of --cache=~/k as it is
    return {"metavar": metavar, "help": help, "type": convert, **settings}


def _values(metavar: str, help: str) -> dict[str, Any]:
    return _value(metavar, f"{help}; repeats", action="append", default=[])


def _switch(help: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help}


_OF_EVERY_VERB = {
    "--pins": _value("FILE", "default: the nearest pins.toml upward"),
    "--artifact": _value("NAME", "runtime, kernel, or another that pins.toml declares"),
    "--platform": _values("NAME", "such as a5 or a2a3sim"),
    "--feature": _values("NAME", "one that pins.toml declares"),
    "--root": _values("NAME=DIR", "where a pin is installed"),
    "--soc": _value("NAME", "the chip that the binaries are to run on, such as Ascend910B3"),
    "--strict": _switch("ignore waivers, and fail on what could not be checked"),
    "--json": _switch("print one JSON object"),
}
_EXCLUDE = {"--exclude": _values("GLOB", "files to pass over")}
_INPUT = {"--input": _values("PATH", "an input that it does not name")}
_CACHE = {
    "--cache": _value("DIR", "default: $PINGUARD_KERNEL_CACHE, else in ~/.cache/pinguard"),
    "--max-size": _value("SIZE", "default: 5G"),
}

VERBS = {
    "status": Verb(
        "say what is stale in this checkout, and how to mend it",
        "--platform a5",
        "status:run",
        {"folders": _value("DIR", "a further build folder, outside the project", nargs="*"), **_EXCLUDE},
    ),
    "verify": Verb(
        "check binaries, folders and wheels against the pins",
        "--platform a5 build/ dist/",
        "verify:run",
        {
            "paths": _value("PATH", "a file, a folder or a wheel", nargs="+"),
            "--no-installed": _switch("judge against the pins alone"),
            **_EXCLUDE,
        },
    ),
    "run": Verb(
        "check a program and the libraries that it needs, then become it",
        "--platform a5 -- ./test_comm",
        "run:run",
        {"--no-installed": _switch("judge the program alone, against the pins alone")},
        "-- PROGRAM [ARG...]",
    ),
    "show": Verb(
        "print a binary's stamps, or the resolved pins",
        "--sources build/libruntime.so",
        "show:run",
        {
            "paths": _value("PATH", "a file, a folder or a wheel; none for the pins", nargs="*"),
            "--sources": _switch("list the recorded files, each with its state"),
            **_EXCLUDE,
        },
    ),
    "wrap": Verb(
        "run one build step and stamp what it wrote",
        "--platform a5 -- ccec -c -O3 add.cpp -o add.o",
        "build_verbs:wrap",
        {
            "--output": _value("PATH", "the file or folder that it writes; default: its -o file"),
            **_INPUT,
            "--sidecar": _switch("leave the output's bytes alone"),
            "--scratch": _value("DIR", "where it keeps state; emptied when that may be stale"),
            "--stateless": _switch("it keeps no state from one run to the next"),
            "--reuse": _switch("skip the command if its output is current"),
        },
        "-- COMMAND...",
    ),
    "cached": Verb(
        "print the path of a command's output in the kernel cache, and compile it on a miss",
        "--platform a5 -- ccec -c -O3 add.cpp -o add.o",
        "build_verbs:cached",
        {
            **_CACHE,
            **_INPUT,
            "--source": {"choices": ["-"], "help": "compile standard input, under the name of the command's source"},
        },
        "-- COMMAND...",
    ),
    "prune": Verb(
        "shrink the kernel cache, and clear pinguard's old state",
        "--max-size 2G --older-than 14",
        "prune:run",
        {**_CACHE, "--older-than": _value("DAYS", "also remove what was not used since then", type=float)},
    ),
    "shim": Verb(
        "print the path of a program that is a compiler with each step guarded",
        "--platform a5 --artifact runtime ccache g++",
        "build_verbs:shim",
        {"compiler": _value("COMPILER", "as in g++, or ccache g++", nargs="+")},
    ),
    "key": Verb(
        "print one digest of the target, its toolchain and some flags",
        "--platform a5 -- -O3 -DTILE=2",
        "build_verbs:key",
        rest="[-- FLAG...]",
    ),
    "invalidate": Verb(
        "drop what moved pins made stale in a CMake build folder",
        "build --dry-run",
        "build_verbs:invalidate",
        {"build_dir": _value("BUILD_DIR"), "--dry-run": _switch("say what would be dropped")},
    ),
    "check": Verb(
        "check the repository: schema, derived pins, source rules, ancestors",
        "--strict",
        "check:run",
        {"files": _value("FILE", "limit the source rules to these; or a pins.toml", nargs="*")},
    ),
    "doctor": Verb(
        "compare this machine with the pins",
        "--package vllm_ascend",
        "doctor:run",
        {"--package": _value("NAME", "judge this installed package, by the pins that it ships"), **_EXCLUDE},
    ),
    "init": Verb("write a first pins.toml", "--root pto-isa=../pto-isa", "init:run"),
    "bump": Verb(
        "move one pin",
        "pto-isa main --dry-run",
        "bump:run",
        {
            "name": _value("NAME"),
            "value": _value("VALUE", "a version, a range or a list; or a branch, tag or commit"),
            "--dry-run": _switch("show what would follow, and change nothing"),
        },
    ),
    "sync": Verb(
        "make the pinned checkouts exist",
        "--timeout 120",
        "build_verbs:sync",
        {
            "name": _value("NAME", "print only the folder of this git pin", nargs="?"),
            "--timeout": _value("SECONDS", "for each pin; default: 600", type=float),
            "--adopt": _switch("take over a clean checkout at a pin's `path`"),
        },
    ),
    "export": Verb(
        "print the resolved pins as env, json or toml",
        "--format toml",
        "export:run",
        {
            "--format": {"choices": ("env", "json", "toml"), "help": "default: env"},
            "--rebuild": _value("TEXT", "for toml: what those who install it are told to do"),
        },
    ),
    "cmake-dir": Verb("print the folder for -DPinguard_DIR", "", "cmake_dir:run"),
    "completion": Verb(
        "print the script that completes pinguard's words in a shell",
        "bash",
        "completion:run",
        {"shell": {"choices": ("bash", "zsh"), "help": 'in ~/.bashrc, write eval "$(pinguard completion bash)"'}},
    ),
}


class Parser(ArgumentParser):
    def __init__(self, name: str) -> None:
        verb = VERBS[name]
        super().__init__(
            f"pinguard {name}",
            usage=f"%(prog)s [OPTION...] {verb.rest}" if verb.rest else None,
            description=verb.summary,
            epilog=f"example:\n  pinguard {name} {verb.example}".rstrip(),
            allow_abbrev=False,
            # The width is fixed, since argparse would import shutil in every run to measure the terminal.
            formatter_class=partial(RawDescriptionHelpFormatter, width=100),
        )
        for argument, settings in (_OF_EVERY_VERB | verb.arguments).items():
            self.add_argument(argument, **settings)

    def print_help(self, file: object = None) -> None:
        print(self.format_help(), end="")  # newer releases of argparse would hide an error in writing it

    def error(self, message: str) -> NoReturn:
        raise PinguardError(f"{message} (see `{self.prog} --help`)")


def parse(name: str, words: list[str], rest: list[str]) -> Namespace:
    """Parses a verb's arguments. `words` stood between the verb and `--`, and `rest` after the `--`."""
    verb, parser = VERBS[name], Parser(name)
    if verb.rest.startswith("--") and not rest and {"-h", "--help"}.isdisjoint(words):
        raise PinguardError(f"give the command after --, as in `pinguard {name} {verb.example}`")
    known = [option for option in ("--help", *_OF_EVERY_VERB, *verb.arguments) if option.startswith("--")]
    for option in (word.partition("=")[0] for word in words if word.startswith("--") and " " not in word):
        if option not in known:  # argparse would complain of a consequence first, and not of the option
            parser.error(f"unknown option {option}; {suggestion(option, known)}")
    if not verb.rest:
        return parser.parse_args([*words, "--", *rest]) if rest else parser.parse_intermixed_args(words)
    return parser.parse_args(words, Namespace(rest=rest))
