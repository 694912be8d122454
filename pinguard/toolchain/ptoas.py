"""Which ptoas is installed. It is slow to start, so its answer is kept while its files stay the same."""

from __future__ import annotations

import os
import re

from pinguard.system import cache, files, process, text
from pinguard.system.folders import SYSTEM
from pinguard.system.watch import Watch
from pinguard.toolchain.locate import failed, is_program
from pinguard.values import versions
from pinguard.values.errors import Unreadable
from pinguard.values.pin import Identity, Observation

_LAYOUTS = ("ptoas", "ptoas.sh", "bin/ptoas")
_MAX_WATCHED = 10_000
_SCRATCH = ("__pycache__", ".pyc", ".log", ".git")


def _is_script(path: str) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.read(2) == b"#!"
    except OSError:
        return False


def _install_folder(program: str) -> str:
    folder = os.path.dirname(program)
    return os.path.dirname(folder) if os.path.basename(folder) == "bin" else folder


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


def _watch_program(program: str, root: str | None, watch: Watch, depth: int = 0) -> bool:
    """Watches all that could change the program's answer. False if that cannot be told."""
    watch.add(program)
    real = os.path.realpath(program)
    folder = os.path.dirname(real)
    if not _is_script(real):
        if root:
            _watch_tree(root, watch)
        return True
    # The real assembler can be swapped behind an unchanged script, so follow what the script names.
    top = root if root and files.is_under(real, root) else folder
    script = re.sub(r">+\s*\S+", "", text.read(real).partition("\n")[2])
    whole = not real.startswith(SYSTEM) and _watch_tree(top, watch) and ("/.." not in script or top != folder)
    for name in re.findall(r"\$\{?([A-Z][A-Z0-9_]*)", script):
        whole = (watch.getenv(name) is None or name.endswith("PATH") or name == "PTOAS_ROOT") and whole
    for path in re.findall(r"""(?<=["'])/[^"'$\n]+|(?<=[\s=])/[^\s"'$;)]+""", script):
        if path.startswith(("/dev/", "/proc/")) or files.is_under(os.path.realpath(path), top):
            continue
        watch.add(path)
        if is_program(path):
            whole = whole and depth < 4 and _watch_program(path, None, watch, depth + 1)
        elif os.path.isdir(path):
            whole = whole and _watch_tree(os.path.realpath(path), watch)
    return whole


def _ask(program: str, root: str | None, watch: Watch) -> tuple[bytes, bool]:
    keep = _watch_program(program, root, watch)
    status, output = process.ask([program, "--version"])
    # What changed meanwhile is its own log or cache, unless it is a program.
    for path in watch.changed():
        if path in watch.files and not is_program(path):
            del watch.files[path]
            if os.path.isdir(path):
                watch.add(path)
    if status:
        raise Unreadable(f"it exited with status {status}: {text.decode(output).strip()[-300:]}")
    return output, keep


def version_in(output: str) -> str:
    """Raises for `ptoas unknown`, and for `ptoas vmi 0.1.6`, whose numbers are another product line's."""
    lines = [line.split() for line in output.splitlines() if line.lower().split()[:1] == ["ptoas"]]
    for words in lines:
        words = [word for word in words[1:] if word.lower() != "version"]
        if words and versions.parse(words[0]):
            return versions.normalize(words[0])
    said = " ".join(lines[0]) if lines else output.strip()
    raise Unreadable(f"it printed {said[:200]!r}, which is not the version of a ptoas release")


def observe(place: Observation, watch: Watch, fresh: bool = False) -> Observation:
    location = place.location
    watch.add(location)
    is_folder = os.path.isdir(location)
    for program in [os.path.join(location, name) for name in _LAYOUTS] if is_folder else [location]:
        watch.add(program)
        if is_program(program):
            break
    else:
        return failed(place, f"has no executable {', '.join(_LAYOUTS)}")
    root = os.path.realpath(location if is_folder else _install_folder(os.path.realpath(location)))
    place = place._replace(root=root, source=program, folders=(root,) if is_folder else ())
    try:
        tree = root if is_folder else None
        output = cache.remembered(("ptoas", program, tree), watch, lambda seen: _ask(program, tree, seen), fresh)
        return place._replace(
            identity=Identity(version_in(text.decode(output))), answer=output if _is_script(program) else b""
        )
    except Unreadable as error:
        return failed(place, f"gave no version through `{program} --version`: {error}")
