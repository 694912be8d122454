"""Folders and file names with a fixed meaning."""

from __future__ import annotations

import os

# What lies here came with the host's compiler or its distribution.
SYSTEM = ("/usr/include/", "/usr/lib/", "/usr/lib64/", "/usr/bin/", "/lib/", "/lib64/", "/bin/")
SIDECAR = ".pinguard.json"
INSTALL_INFO = ("ascend_toolkit_install.info", "ascend_all_cann_install.info")
_CANN_MARKERS = (
    *(f"{arch}-linux/{name}" for arch in ("aarch64", "x86_64", "arm64") for name in INSTALL_INFO),
    *("share/info/runtime/version.info", "opp/version.info", "toolkit/version.info"),
)


def cache_folder() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "pinguard")


def hooks_folder() -> str:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    inside = os.path.join(package, "hooks")
    return inside if os.path.isdir(inside) else os.path.join(os.path.dirname(package), "hooks")


def nearest(folder: str, name: str) -> str | None:
    """The closest of `folder` and its parents that has an entry called `name`."""
    while not os.path.lexists(os.path.join(folder, name)):
        folder, child = os.path.split(folder)
        if not child:
            return None
    return folder


def is_cann_install(folder: str) -> bool:
    return any(os.access(f"{folder}/{marker}", os.F_OK) for marker in _CANN_MARKERS)
