"""Folders and file names with a fixed meaning."""

from __future__ import annotations

import os

# What lies here came with the host's compiler or its distribution.
SYSTEM_FOLDERS = ("/usr/include/", "/usr/lib/", "/usr/lib64/", "/usr/bin/", "/lib/", "/lib64/", "/bin/")
SIDECAR = ".pinguard.json"
STAGING = ".pinguard-new"  # ends the name of the folder in which an output is made before it appears
WAITING = ".pinguard-old"  # ends the name under which an earlier output waits while its command runs
SAVED = ".pinguard-saved"  # ends the name of a folder of files that were in a step's way, and may be the user's
KERNEL_MARK = "pinguard-kernel.json"  # lies beside each kernel in a kernel cache
MANIFEST = "pinguard.json"  # holds the stamps of the folder that it lies in
SCRATCH_MARK = ".pinguard-scratch"  # lies in a scratch folder that pinguard made
SUSPECT = ".suspect"  # ends the name of a file that says that a cache may hold the result of a killed compile
ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")  # one of these lies in a virtual environment
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".inc", ".inl", ".ipp", ".tcc", ".def", ".cuh")


def is_installed(path: str) -> bool:
    """Whether `path` lies among the packages that pip has installed."""
    return "/site-packages/" in path or "/dist-packages/" in path


def is_cmakes_own(path: str) -> bool:
    """Whether `path` lies where CMake keeps a target's objects and rules: in CMakeFiles or, since CMake 4.2, in .o."""
    return "/CMakeFiles/" in f"/{path}" or "/.o/" in f"/{path}"


def cache_folder() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    base = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
    # With no home folder either, the result is a path that cannot be made. Code that needs the cache then says so.
    return os.path.join(base if os.path.isabs(base) else os.devnull + "/no-home", "pinguard")


def synced_folder(name: str, commit: str) -> str:
    return os.path.join(cache_folder(), "checkouts", name, commit)


def import_path() -> str:
    """The folder that this package is imported from."""
    return os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def hooks_folder() -> str:
    """The folder of the CMake code. It is inside the package in a wheel, and beside the package in a checkout."""
    inside = os.path.join(import_path(), "pinguard", "hooks")
    return inside if os.path.isdir(inside) else os.path.join(import_path(), "hooks")


def nearest(folder: str, name: str) -> str | None:
    """The closest of `folder` and its parents that has an entry called `name`."""
    while not os.path.lexists(os.path.join(folder, name)):
        folder, child = os.path.split(folder)
        if not child:
            return None
    return folder
