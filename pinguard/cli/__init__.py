"""The command line. Each verb is a module with `run(args)`, and `add_arguments(parser)` if it has any."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from pinguard import __version__
from pinguard.base import files
from pinguard.base.errors import PinguardError, Rejected, print_warnings
from pinguard.base.fields import suggestion
from pinguard.cli import printing

_USAGE_ERROR, _INTERNAL_ERROR = 2, 70
VERBS = {
    "verify": "check binaries, folders and wheels against the pins",
    "run": "check a program and the libraries that it needs, then become it",
    "show": "print a binary's stamps, or the resolved pins",
    "wrap": "run one build step and stamp what it wrote",
    "cached": "print the path of a command's output in the kernel cache, and compile it on a miss",
    "prune": "shrink the kernel cache, and clear pinguard's old state",
    "shim": "print the path of a program that is a compiler with each step guarded",
    "key": "print one digest of the target, its toolchain and some flags",
    "invalidate": "drop what moved pins made stale in a CMake build folder",
    "check": "check the repository: schema, derived pins, source rules, ancestors",
    "doctor": "compare this machine with the pins",
    "init": "write a first pins.toml",
    "bump": "move one pin",
    "sync": "make the pinned checkouts exist",
    "export": "print the resolved pins as env, json or toml",
    "cmake-dir": "print the folder for -DPinguard_DIR",
}
_HELP = "usage: pinguard VERB [OPTION...]\n\n{}\n\n`pinguard VERB --help` lists a verb's options.".format(
    "\n".join(f"  {verb:<12}{summary}" for verb, summary in VERBS.items())
)


class _Help(argparse.HelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=100)  # to measure the terminal, every run would import shutil


class _Parser(argparse.ArgumentParser):
    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        if options.get("metavar") in ("FILE", "DIR", "BUILD_DIR", "PATH"):
            options["type"] = os.path.expanduser  # a shell leaves the ~ of --cache=~/k as it is
        return super().add_argument(*names, **options)

    def print_help(self, file: object = None) -> None:
        print(self.format_help(), end="")  # newer releases of argparse would hide an error in writing it

    def error(self, message: str) -> NoReturn:
        raise PinguardError(f"{message}; see `{self.prog} --help`")


def _parser(verb: str) -> argparse.ArgumentParser:
    parser = _Parser(prog=f"pinguard {verb}", description=VERBS[verb], allow_abbrev=False, formatter_class=_Help)
    add = parser.add_argument
    add("--pins", metavar="FILE", help="default: the nearest pins.toml upward")
    add("--artifact", metavar="NAME", help="runtime, kernel, or another that pins.toml declares")
    add("--platform", metavar="NAME", action="append", default=[], help="repeats")
    add("--feature", metavar="NAME", action="append", default=[], help="repeats")
    add("--root", metavar="NAME=DIR", action="append", default=[], help="where a pin is installed; repeats")
    add("--soc", metavar="NAME", help="the chip that the binaries are to run on, such as Ascend910B3")
    add("--strict", action="store_true", help="ignore waivers, and fail on what could not be checked")
    add("--json", action="store_true", help="print one JSON object")
    return parser


def _run(words: list[str], rest: list[str]) -> int:
    if words[:1] in ([], ["-h"], ["--help"], ["help"], ["--version"]):
        print(f"pinguard {__version__}" if "--version" in words else _HELP, file=sys.stdout if words else sys.stderr)
        return 0 if words else _USAGE_ERROR
    verb, *words = words
    if verb not in VERBS:
        hint = "options follow the verb" if verb.startswith("-") else suggestion(verb, list(VERBS))
        raise PinguardError(f"unknown verb {verb!r}; {hint}")
    module = import_module(f"pinguard.cli.{verb.replace('-', '_')}")
    parser = _parser(verb)
    if hasattr(module, "add_arguments"):
        module.add_arguments(parser)
    if getattr(module, "TAKES_COMMAND", False):
        args = parser.parse_args(words, argparse.Namespace(rest=rest))
    else:
        args = parser.parse_args([*words, "--", *rest]) if rest else parser.parse_intermixed_args(words)
    status: int = module.run(args)
    return status


def _keep_traceback() -> str:
    # Late: these are slow to import, and `wrap` starts once for each compile.
    import tempfile
    import traceback

    try:
        with tempfile.NamedTemporaryFile(
            "w", prefix="pinguard-", suffix=".log", delete=False, errors="backslashreplace"
        ) as log:
            log.write(f"pinguard {__version__}, Python {sys.version}\n{traceback.format_exc()}")
    except OSError as error:
        return f"its traceback could not be saved: {error}"
    return f"its traceback is in {log.name}"


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    printing.never_fail_to_print()
    split = words.index("--") if "--" in words[1:] else len(words)
    as_json = "--json" in words[:split]
    print_warnings()
    try:
        try:
            return _run(words[:split], words[split + 1 :])
        finally:
            sys.stdout.flush()
    except Rejected as error:
        return printing.report(error.report, as_json, stream=sys.stderr)
    except (PinguardError, OSError) as error:
        printing.error(files.told(error), as_json)
        return _USAGE_ERROR
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        printing.error(f"internal error, please report it: {error!r}; {_keep_traceback()}", as_json)
        return _INTERNAL_ERROR
