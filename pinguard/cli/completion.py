"""Completion by argcomplete. `run` prints the shell's script, which starts pinguard again at each press of Tab."""

from __future__ import annotations

import os
from argparse import Action, ArgumentParser, Namespace

from argcomplete.completers import FilesCompleter
from argcomplete.finders import CompletionFinder
from argcomplete.shell_integration import shellcode

from pinguard.base.errors import PinguardError
from pinguard.cli import printing
from pinguard.cli.verbs import PATHS, VERBS, Parser
from pinguard.pins import load

_DECLARED = {"platform": "platforms", "feature": "features", "artifact": "artifacts", "name": "entries"}  # in `Pins`


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"))
    parser.epilog = 'example, for ~/.bashrc:\n  eval "$(pinguard completion bash)"'


def run(args: Namespace) -> int:
    script = shellcode(["pinguard"], shell=args.shell)
    if args.json:
        printing.print_success(script=script)
    else:
        print(script)
    return 0


def _values(prefix: str, action: Action, parsed_args: Namespace, **_: object) -> list[str]:
    if action.dest not in _DECLARED:
        return list(FilesCompleter()(prefix)) if action.metavar in PATHS else []
    try:
        return list(getattr(load.load(parsed_args.pins or load.find(), unread={}), _DECLARED[action.dest]))
    except PinguardError:
        return []


def answer_the_shell() -> None:
    """Ends the process."""
    typed = os.environ.get("COMP_LINE", "").split()[1:2]
    top = ArgumentParser("pinguard")
    choice = top.add_subparsers()
    for verb, (summary, _) in VERBS.items():
        parents = [Parser(verb)] if [verb] == typed else []  # to import every verb would be slow
        choice.add_parser(verb, help=summary, parents=parents, add_help=False, allow_abbrev=False)
    choice.add_parser("help", help="print a verb's options", add_help=False).add_argument("verb", choices=VERBS)
    CompletionFinder()(top, always_complete_options=False, default_completer=_values)  # type: ignore[arg-type]
