"""Asking a slow program its version, and keeping the answer while all that it could run stays the same.

The program may be a script that starts another, or a Python package, so its own file says too little. `_Closure`
follows the paths and variables that a script names and the modules that Python reports loading, and watches them all.
If anything cannot be followed, the answer is not kept, and the program is asked again the next time.
"""

from __future__ import annotations

import os
import re
import time
from functools import partial
from typing import NamedTuple

from pinguard.base import answers, files, process, text
from pinguard.base.digest import digest, of_content
from pinguard.base.disk import Disk, is_newer
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SYSTEM_FOLDERS

LARGE = 1 << 20
_MAX_WATCHED = 10_000
_MAX_DEPTH = 4
_SCRATCH = ("__pycache__", ".pyc", ".log", ".git")
_CODE = r"\.(py|so[.\d]*|dylib)$"
# What Python prints under PYTHONVERBOSE: the file of each module that it loads, among other remarks.
_LOADED = rb"(?m)^# (?:code object from|extension module \S+ loaded from|.* matches) '?(/.*?)'?$"
_REMARKS = rb"(?m)^(#|import ).*\n"


class Reply(NamedTuple):
    output: bytes
    build: str  # a digest of the program's own code


def _content_digest(path: str) -> str:
    with open(path, "rb") as stream:
        if files.is_script(path):
            stream.readline()  # an installer writes this machine's interpreter there
        return of_content(iter(partial(stream.read, 1 << 20), b""))


def code_digest(path: str) -> str:
    """The digest of a program or a library. That of a large one is kept for other processes. Raises `OSError`."""

    def look(disk: Disk) -> tuple[str, bool]:
        disk.note(path)
        return _content_digest(path), True

    if os.path.getsize(path) <= LARGE:
        return _content_digest(path)
    return answers.cached(("content", path), Disk(), look)


def _is_device_or_process(path: str) -> bool:
    """/dev/shm is neither: it holds ordinary files, and people build there."""
    return path.startswith(("/dev/", "/proc/")) and not path.startswith("/dev/shm/")


class _Closure:
    """Watches all that could change a program's answer, and notes which of that is the program's own code."""

    def __init__(self, name: str, variables: tuple[str, ...], disk: Disk) -> None:
        self._name, self._variables, self._disk = name, variables, disk
        self._followed: set[str] = set()
        self.own: set[str] = set()
        self.is_whole = True  # False: something that it may run could not be found

    def _is_named(self, path: str) -> bool:
        return self._name in os.path.basename(path).lower()

    def tree(self, top: str) -> bool:
        """Watches all below `top`. Watches nothing, and returns False, if there are too many files."""
        trial, paths = Disk(), []

        def is_a_build_folder(folder: str) -> bool:
            return "CMakeFiles" in trial.entries(folder)

        def enters(name: str) -> bool:
            return not (name.endswith(_SCRATCH) or is_a_build_folder(f"{top}/{name}"))

        for prefix, names in () if is_a_build_folder(top) else trial.walk(top, enters):
            paths.append(f"{top}/{prefix}"[:-1])
            paths += (f"{top}/{prefix}{name}" for name in names if not name.endswith(_SCRATCH))
            if len(paths) > _MAX_WATCHED:
                return False
        self._disk.note(top, *paths)
        if self._is_named(top):  # any other folder may be shared with unrelated programs
            self.own.update(path for path in paths if files.is_program(path) or re.search(_CODE, path))
        return True

    def _packages_beside(self, folder: str) -> None:
        """An archive has the package beside the launcher, or beside its `bin`."""
        for parent in {folder, folder.removesuffix("/bin")}:
            path = os.path.join(parent, self._name)
            self._disk.note(path)
            if os.path.isdir(path) and not self.tree(os.path.realpath(path)):
                self.is_whole = False

    def program(self, path: str, root: str | None = None, depth: int = 0, is_own: bool = True) -> None:
        self._disk.note(path)
        real = os.path.realpath(path)
        if real in self._followed:
            return
        self._followed.add(real)
        is_shared = real.startswith(SYSTEM_FOLDERS) or "python" in os.path.basename(real)
        is_own = not depth or self._is_named(real) or (is_own and not is_shared)
        if is_own:
            self.own.add(real)
        if files.is_script(real):
            self._script(real, root if root and files.is_under(real, root) else os.path.dirname(real), depth, is_own)
        elif root:
            self.tree(root)

    def _script(self, path: str, top: str, depth: int, is_own: bool) -> None:
        """The real program can be swapped behind an unchanged script, so this follows what the script names."""
        folder = os.path.dirname(path)
        script = re.sub(r">+\s*\S+", "", text.read(path, 1 << 30).partition("\n")[2])
        is_bounded = not path.startswith(SYSTEM_FOLDERS) and self.tree(top) and ("/.." not in script or top != folder)
        if not is_bounded or depth > _MAX_DEPTH:
            self.is_whole = False
        self._packages_beside(folder)
        for name in re.findall(r"\$\{?([A-Z][A-Z0-9_]*)", script):
            value = self._disk.getenv(name)
            if value is not None and not name.endswith("PATH") and name not in self._variables:
                self.is_whole = False  # an unknown variable may choose what the script runs
        if depth > _MAX_DEPTH:
            return
        for named, is_part in self._named_in(script, folder).items():
            self._disk.note(named)
            if files.is_program(named):
                self.program(named, None, depth + 1, is_own and is_part)
            elif os.path.isdir(named) and not files.is_under(os.path.realpath(named), top):
                self.is_whole = self.is_whole and self.tree(os.path.realpath(named))

    def _named_in(self, script: str, folder: str) -> dict[str, bool]:
        """Each path, and whether it is part of the program: one under a variable may be another install's."""
        absolute = re.findall(r"""(?<=["'])/[^"'$\n]+|(?<=[\s=])/[^\s"'$;)]+""", script)
        tails = re.findall(r"""(?:\$\{?(\w+)\}?|[)}])"?(/[^\s"'$;)]+)""", script)
        beside = filter(files.is_program, (folder + tail for _, tail in tails))
        elsewhere = filter(files.is_program, (os.environ[name] + tail for name, tail in tails if name in os.environ))
        own = [path for path in (*absolute, *beside, *self._on_path(script)) if not _is_device_or_process(path)]
        return {**dict.fromkeys(elsewhere, False), **dict.fromkeys(own, True)}

    def _on_path(self, script: str) -> list[str]:
        words = [word for word in re.findall(r"(?<![\w/$.-])[\w.-]+(?![\w/=])", script) if self._is_named(word)]
        words += re.findall(r"\bexec\s+([\w.-]+)\s", script)
        search = (self._disk.getenv("PATH") or "").split(os.pathsep) if words else []
        found = (next(filter(files.is_program, (os.path.join(one, word) for one in search)), "") for word in set(words))
        return list(filter(None, found))

    def modules(self, paths: list[str]) -> None:
        """`paths` are the modules that Python really loaded, wherever its search path led."""
        for name in ("PATH", "PYTHONPATH", "PYTHONHOME"):
            self._disk.getenv(name)
        packages = set()
        for path in paths:
            self._disk.note(path)
            if self._is_named(path):
                self.own.add(path)
            folder = os.path.dirname(path)
            while not self._is_named(folder) and os.path.exists(os.path.join(folder, "__init__.py")):
                folder = os.path.dirname(folder)
            if self._is_named(folder):
                packages.add(folder)
        for folder in packages:  # --version need not load all of a package
            if not self.tree(folder):
                self.is_whole = False


def _ask(path: str, root: str | None, closure: _Closure, disk: Disk) -> tuple[Reply, bool]:
    closure.program(path, root)
    started, before = time.time_ns(), disk.watch()
    status, output = process.ask([path, "--version"], {**os.environ, "PYTHONVERBOSE": "1"})
    # What changed meanwhile is its own log or cache, unless it is code.
    for changed in before.changed():
        if changed in before.files and changed not in closure.own:
            disk.forget(changed)
            if os.path.isdir(changed):
                disk.note(changed)
    if loaded := [os.fsdecode(name) for name in re.findall(_LOADED, output)]:
        closure.modules([name for name in loaded if "/__pycache__/" not in name])
        # These were found only by running the program, so no watch would show an edit made during the run.
        if any(is_newer(name, started) for name in closure.own.difference(before.files)):
            closure.is_whole = False
    elif files.is_script(path) and "python" in text.read(path, 1 << 30).partition("\n")[0]:
        closure.is_whole = False  # it runs with -E or -I, and so did not say what it loaded
    output = re.sub(_REMARKS, b"", output)
    if status:
        raise Unreadable(f"it exited with status {status}: {text.decode(output).strip()[-300:]}")
    try:
        build = digest(" ".join(sorted({code_digest(name) for name in closure.own if os.path.isfile(name)})))
    except OSError as error:
        raise Unreadable(f"{error.filename}: {files.cause(error)}") from None
    return Reply(output, build), closure.is_whole


def ask(path: str, name: str, root: str | None, variables: tuple[str, ...], disk: Disk, ask_again: bool) -> Reply:
    """`name` is what its own folders are called, `root` is where it is installed, and `variables` name that place."""

    def look(seen: Disk) -> tuple[Reply, bool]:
        return _ask(path, root, _Closure(name, variables, seen), seen)

    return answers.cached(("version", path, root), disk, look, ask_again)
