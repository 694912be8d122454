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
from itertools import islice
from typing import NamedTuple

from pinguard.base import answers, files, process, text
from pinguard.base.digest import digest, of_content
from pinguard.base.disk import Disk, is_newer
from pinguard.base.errors import Unreadable
from pinguard.base.folders import SYSTEM_FOLDERS

LARGE = 1 << 20
_MAX_WATCHED = 10_000
_SCRATCH = ("__pycache__", ".pyc", ".log", ".git")
_NO_FILE = r"/proc/|/dev/(?!shm/)"  # /dev/shm holds ordinary files, and people build there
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


def _all_in(top: str) -> list[str] | None:
    """The paths of `top` and all below it, without build folders, caches and logs. None if there are too many."""
    disk = Disk()

    def enters(name: str) -> bool:
        return not name.endswith(_SCRATCH) and "CMakeFiles" not in disk.entries(f"{top}/{name}")

    walk = disk.walk(top, enters) if enters("") else ()
    below = (f"{top}/{prefix}{name}".rstrip("/") for prefix, names in walk for name in ("", *names))
    paths = list(islice((path for path in below if not path.endswith(_SCRATCH)), _MAX_WATCHED))
    return paths if len(paths) < _MAX_WATCHED else None


class _Closure:
    """Watches all that could change a program's answer, and notes which of that is the program's own code."""

    def __init__(self, name: str, variables: tuple[str, ...], disk: Disk) -> None:
        self._name, self._variables, self._disk = name, variables, disk
        self._followed: set[str] = set()
        self.own: set[str] = set()
        self.is_whole = True  # False once something that the program may run could not be followed

    def _is_named(self, path: str) -> bool:
        return self._name in os.path.basename(path).lower()

    def _folder(self, top: str) -> bool:
        """Watches all below `top`. Watches nothing, and returns False, if there are too many files."""
        paths = _all_in(top)
        if paths is None:
            return False
        self._disk.note(top, *paths)
        if self._is_named(top):  # any other folder may be shared with unrelated programs
            self.own.update(path for path in paths if files.is_program(path) or re.search(_CODE, path))
        return True

    def program(self, path: str, root: str | None = None, is_own: bool = True) -> None:
        self._disk.note(path)
        real = os.path.realpath(path)
        if real in self._followed:
            return
        is_shared = real.startswith(SYSTEM_FOLDERS) or "python" in os.path.basename(real)
        if not self._followed or self._is_named(real) or (is_own and not is_shared):
            self.own.add(real)
        self._followed.add(real)
        if files.is_script(real):
            self._script(real, root if root and files.is_under(real, root) else os.path.dirname(real))
        elif root:
            self._folder(root)

    def _script(self, path: str, top: str) -> None:
        """Watches the folders, programs and variables that a script names.

        The real program can be swapped behind a script that stays the same.
        """
        folder = os.path.dirname(path)
        script = re.sub(r">+\s*\S+", "", text.read(path, 1 << 30).partition("\n")[2])
        if path.startswith(SYSTEM_FOLDERS) or not self._folder(top) or ("/.." in script and top == folder):
            self.is_whole = False
        for name in re.findall(r"\$\{?([A-Z][A-Z0-9_]*)", script):
            if self._disk.getenv(name) is not None and not name.endswith("PATH") and name not in self._variables:
                self.is_whole = False  # an unknown variable may choose what the script runs
        # An unpacked release has its Python package in one of these.
        for parent in {folder, folder.removesuffix("/bin")}:
            if self._disk.is_folder(package := os.path.join(parent, self._name)):
                self.is_whole &= self._folder(os.path.realpath(package))
        for named, is_part in self._named_in(script, folder).items():
            if self._disk.is_folder(named) and not files.is_under(os.path.realpath(named), top):
                self.is_whole = self.is_whole and self._folder(os.path.realpath(named))
            elif files.is_program(named):
                self.program(named, None, path in self.own and is_part)

    def _named_in(self, script: str, folder: str) -> dict[str, bool]:
        """Each path that the script names, and whether it is part of the program.

        A path that begins with an environment variable is not, since it may belong to another install.
        """
        absolute = re.findall(r"""(?<=["'])/[^"'$\n]+|(?<=[\s=])/[^\s"'$;)]+""", script)
        tails = re.findall(r"""(?:\$\{?(\w+)\}?|[)}])"?(/[^\s"'$;)]+)""", script)
        beside = filter(files.is_program, (folder + tail for _, tail in tails))
        elsewhere = filter(files.is_program, (os.environ[name] + tail for name, tail in tails if name in os.environ))
        own = [path for path in (*absolute, *beside, *self._on_path(script)) if not re.match(_NO_FILE, path)]
        return {**dict.fromkeys(elsewhere, False), **dict.fromkeys(own, True)}

    def _on_path(self, script: str) -> list[str]:
        words = [word for word in re.findall(r"(?<![\w/$.-])[\w.-]+(?![\w/=])", script) if self._is_named(word)]
        words += re.findall(r"\bexec\s+([\w.-]+)\s", script)
        search = (self._disk.getenv("PATH") or "").split(os.pathsep) if words else []
        found = (next(filter(files.is_program, (os.path.join(one, word) for one in search)), "") for word in set(words))
        return list(filter(None, found))

    def modules(self, paths: list[str]) -> None:
        """Watches the modules at `paths`, which Python reported loading, and the variables that decide its search."""
        for name in ("PATH", "PYTHONPATH", "PYTHONHOME"):
            self._disk.getenv(name)
        self._disk.note(*paths)
        self.own.update(filter(self._is_named, paths))
        for folder in set(map(os.path.dirname, paths)):
            while not self._is_named(folder) and os.path.exists(os.path.join(folder, "__init__.py")):
                folder = os.path.dirname(folder)
            if self._is_named(folder) and folder not in self._followed:  # --version need not load all of a package
                self._followed.add(folder)
                self.is_whole &= self._folder(folder)


def _ask(path: str, root: str | None, closure: _Closure, disk: Disk) -> tuple[Reply, bool]:
    closure.program(path, root)
    started, before = time.time_ns(), disk.watch()
    status, output = process.ask([path, "--version"], {**os.environ, "PYTHONVERBOSE": "1"})
    # A file that changed during the run is taken for the program's log or cache, unless it is code.
    for changed in (before.files.keys() & before.changed()) - closure.own:
        disk.forget(changed)
        if os.path.isdir(changed):
            disk.note(changed)
    if loaded := [os.fsdecode(name) for name in re.findall(_LOADED, output)]:
        closure.modules([name for name in loaded if "/__pycache__/" not in name])
        # These were found only by running the program, so no watch would show an edit made during the run.
        closure.is_whole &= not any(is_newer(name, started) for name in closure.own.difference(before.files))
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
    """Returns what the program at `path` prints for --version, and a digest of its code.

    `name` is what the program's own folders are called, and `root` is where it is installed. `variables` are the
    environment variables that can give that place.
    """
    key = ("version", path, root)
    return answers.cached(key, disk, lambda own: _ask(path, root, _Closure(name, variables, own), own), ask_again)
