"""Asking a slow program its version, and keeping the answer while all that it could run stays the same."""

from __future__ import annotations

import os
import re

from pinguard.system import cache, files, process, text
from pinguard.system.folders import SYSTEM
from pinguard.system.watch import Watch
from pinguard.values.errors import Unreadable

_MAX_WATCHED = 10_000
_SCRATCH = ("__pycache__", ".pyc", ".log", ".git")


def is_script(path: str) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.read(2) == b"#!"
    except OSError:
        return False


def _watch_tree(top: str, watch: Watch) -> bool:
    """False, and nothing is watched, if the tree is too large to be worth it."""
    paths = []
    for folder, children, names in os.walk(top):
        if "CMakeFiles" in children:  # a build folder
            children.clear()
            continue
        children[:] = [name for name in children if not name.endswith(_SCRATCH)]
        paths += [os.path.join(folder, name) for name in (*children, *names) if not name.endswith(_SCRATCH)]
        if len(paths) > _MAX_WATCHED:
            return False
    for path in (top, *paths):
        watch.add(path)
    return True


def _watch_program(program: str, root: str | None, known: tuple[str, ...], watch: Watch, depth: int = 0) -> bool:
    """Watches all that could change the program's answer. False if that cannot be told."""
    watch.add(program)
    real = os.path.realpath(program)
    folder = os.path.dirname(real)
    if not is_script(real):
        if root:
            _watch_tree(root, watch)
        return True
    # The real program can be swapped behind an unchanged script, so follow what the script names.
    top = root if root and files.is_under(real, root) else folder
    script = re.sub(r">+\s*\S+", "", text.read(real).partition("\n")[2])
    whole = not real.startswith(SYSTEM) and _watch_tree(top, watch) and ("/.." not in script or top != folder)
    for name in re.findall(r"\$\{?([A-Z][A-Z0-9_]*)", script):
        whole = (watch.getenv(name) is None or name.endswith("PATH") or name in known) and whole
    for path in re.findall(r"""(?<=["'])/[^"'$\n]+|(?<=[\s=])/[^\s"'$;)]+""", script):
        if path.startswith(("/dev/", "/proc/")) or files.is_under(os.path.realpath(path), top):
            continue
        watch.add(path)
        if files.is_program(path):
            whole = whole and depth < 4 and _watch_program(path, None, known, watch, depth + 1)
        elif os.path.isdir(path):
            whole = whole and _watch_tree(os.path.realpath(path), watch)
    return whole


def _ask(program: str, root: str | None, known: tuple[str, ...], watch: Watch) -> tuple[bytes, bool]:
    keep = _watch_program(program, root, known, watch)
    status, output = process.ask([program, "--version"])
    # What changed meanwhile is its own log or cache, unless it is a program.
    for path in watch.changed():
        if path in watch.files and not files.is_program(path):
            del watch.files[path]
            if os.path.isdir(path):
                watch.add(path)
    if status:
        raise Unreadable(f"it exited with status {status}: {text.decode(output).strip()[-300:]}")
    return output, keep


def version(program: str, root: str | None, known: tuple[str, ...], watch: Watch, fresh: bool) -> bytes:
    """`root` is the folder that it is installed in, and `known` are the variables that name that folder."""
    answer: bytes = cache.cached(
        ("version", program, root), watch, lambda seen: _ask(program, root, known, seen), fresh
    )
    return answer
