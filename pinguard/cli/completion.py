"""Completion by argcomplete. `run` prints the shell's script, which starts pinguard again at each press of Tab."""

from __future__ import annotations

from argparse import Action, ArgumentParser, Namespace

from argcomplete.completers import FilesCompleter
from argcomplete.finders import CompletionFinder
from argcomplete.shell_integration import shellcode

from pinguard.base.errors import PinguardError
from pinguard.cli import printing
from pinguard.cli.verbs import PATHS, VERBS, Parser
from pinguard.pins import load

_DECLARED = {"platform": "platforms", "feature": "features", "artifact": "artifacts", "name": "entries"}  # in `Pins`


def run(args: Namespace) -> int:
    return printing.value(args.json, "script", shellcode(["pinguard"], shell=args.shell))


def _values(prefix: str, action: Action, parsed_args: Namespace, **_: object) -> list[str]:
    if action.dest not in _DECLARED:
        return list(FilesCompleter()(prefix)) if action.metavar in PATHS else []
    try:
        return list(getattr(load.load(parsed_args.pins or load.find(), unread={}), _DECLARED[action.dest]))
    except PinguardError:
        return []


def answer_the_shell() -> None:
    """Prints the completions that the shell has asked for, and ends the process."""
    top = ArgumentParser("pinguard")
    choice = top.add_subparsers()
    for name, verb in VERBS.items():
        choice.add_parser(name, help=verb.summary, parents=[Parser(name)], add_help=False, allow_abbrev=False)
    choice.add_parser("help", help="print a verb's options", add_help=False).add_argument("verb", choices=VERBS)
    CompletionFinder()(top, always_complete_options=False, default_completer=_values)  # type: ignore[arg-type]
