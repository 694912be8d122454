"""The command line: from its words to one of the verbs in verbs.py, and from an error to an exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from pinguard import __version__
from pinguard.base import files
from pinguard.base.errors import PinguardError, Rejected, print_warnings
from pinguard.base.fields import suggestion
from pinguard.cli import printing, verbs
from pinguard.cli.verbs import VERBS

_USAGE_ERROR, _INTERNAL_ERROR = 2, 70
_OVERVIEW = """usage: pinguard VERB [OPTION...]

{}

`pinguard help VERB` gives a verb's options, and an example."""


def _run(words: list[str], rest: list[str]) -> int:
    if words[:1] == ["help"]:
        words = [*(word for word in words[1:2] if not word.startswith("-")), "--help"]
    if words[:1] in ([], ["-h"], ["--help"], ["help"], ["--version"]):
        listing = "\n".join(f"  {name:<12}{verb.summary}" for name, verb in VERBS.items())
        text = f"pinguard {__version__}" if "--version" in words else _OVERVIEW.format(listing)
        print(text, file=sys.stdout if words else sys.stderr)
        return 0 if words else _USAGE_ERROR
    verb, *words = words
    if verb not in VERBS:
        hint = "options follow the verb" if verb.startswith("-") else suggestion(verb, list(VERBS))
        raise PinguardError(f"unknown verb {verb!r}; {hint}")
    args, (module, function) = verbs.parse(verb, words, rest), VERBS[verb].function.split(":")
    return int(getattr(import_module(f"pinguard.cli.{module}"), function)(args))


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
    if "_ARGCOMPLETE" in os.environ:  # the shell asks for completions
        import_module("pinguard.cli.completion").answer_the_shell()
    words = list(sys.argv[1:] if argv is None else argv)
    printing.never_fail_to_print()
    split = words.index("--") if "--" in words[1:] else len(words)
    as_json = "--json" in words[:split]
    print_warnings()
    try:
        try:
            return _run(words[:split], words[split + 1 :])
        except Rejected as error:
            return printing.report(error.report, as_json, stream=sys.stderr)
        finally:
            sys.stdout.flush()
    except (PinguardError, OSError) as error:
        printing.error(files.told(error), as_json)
        return _USAGE_ERROR
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        printing.error(f"internal error, please report it: {error!r}; {_keep_traceback()}", as_json)
        return _INTERNAL_ERROR
