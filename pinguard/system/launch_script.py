"""The shell script through which a build tool enters pinguard, whatever Python's variables say.

Each script takes this file as the sign that pinguard is still installed, also after an upgrade.
"""

from __future__ import annotations

import os
import shlex
import sys

from pinguard.base.folders import import_path


def launch_script(module: str, argument: str, remedy: str, skipped: str = "") -> bytes:
    """Calls `main(argument)` of `module` with this interpreter. `remedy` is what to do once that is gone.

    sys.path keeps its order, which decides the version of a pinned package, and leaves out the folder `skipped`.
    The build's own PYTHONPATH joins it only once pinguard has been found.
    """
    paths = list(filter(os.path.isabs, sys.path))
    if import_path() not in paths:
        paths.insert(0, import_path())
    paths = [path for path in dict.fromkeys(paths) if os.path.realpath(path) != skipped]
    code = (
        f"import os, sys; n = len(sys.path); sys.path += {paths!a}; from {module} import main;"
        f' sys.path[n:n] = filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(":")); main({argument!a})'
    )
    # pip removes the environment of an isolated build, and with it pinguard, but not the interpreter.
    checks = "".join(
        f"[ -e {shlex.quote(path)} ] || {{ echo {shlex.quote(f'pinguard: {what} is gone; {remedy}')} >&2; exit 1; }}\n"
        for path, what in ((sys.executable, sys.executable), (__file__, f"its install in {import_path()}"))
    )
    return os.fsencode(f'#!/bin/sh\n{checks}exec {shlex.quote(sys.executable)} -IS -c {shlex.quote(code)} "$@"\n')
