"""The CMake that has called us: its command line, its variables, and when it began.

A configure is started either by the user or by the build. The build may run in any shell, so its configure is given the
environment variables that the user's configure had. The variables that are remembered for this are *precious*, as
autoconf calls them: the ones that CMake documents or the project's CMake files name, and PATH.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from pinguard.base import process
from pinguard.base.errors import Unreadable

BY_THE_PROBE = "PINGUARD_CONFIGURES"  # the variable that names the build folder which the probe configures

_DOCUMENTED = re.compile(
    r"PATH|CMAKE_\w+|PKG_CONFIG\w*|[A-Z_]*FLAGS|CC|CXX|FC|RC|ASM\w*|OBJC(XX)?|(CUDA|HIP)(HOST)?CXX|CUDAARCHS"
    r"|SDKROOT|MACOSX_DEPLOYMENT_TARGET"
)
_OF_ONE_RUN = re.compile(
    r"M(AKE)?FLAGS|MAKELEVEL|CMAKE_BUILD_PARALLEL_LEVEL|PWD|TE?MP(DIR)?|DESTDIR|(?i:_?pinguard_\w*)"
)
_SECRET = re.compile(
    r"(?i)TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|AUTHORIZATION|BEARER|(API|ACCESS|PRIVATE|SSH)(KEY|PASS)"
    r"|(^|_)(KEY|PASS|PAT|PWD|O?AUTH|CREDS|JWT|AK|SK)(_|$)"
)
_SECRET_IN_A_URL = re.compile(r"://([^/\s]*@|\S*\?\S*=)")  # a password, or a query, which may be a token


class Invocation(NamedTuple):
    words: list[str]  # the program comes first. Empty if the system does not tell
    environment: Mapping[str, str]  # before the project has changed it, where the system tells
    folder: str = "/"  # the folder in which CMake was started

    def is_started_by_the_build(self, build_dir: str) -> bool:
        if {"--regenerate-during-build", "--check-build-system"}.intersection(self.words):
            return True
        is_ninjas_of_3_16 = [word[:3] for word in self.words[1:]] == ["-S/", "-B/"]
        folder = self.environment.get("PWD" if is_ninjas_of_3_16 else BY_THE_PROBE)
        return bool(folder) and os.path.realpath(folder or "") == os.path.realpath(build_dir)

    def values(self, option: str) -> list[str]:
        """Each value of the option, whether it stands in the same word or in the next."""
        pairs = zip(self.words[1:], (*self.words[2:], ""))
        return [
            word.removeprefix(option).removeprefix("=") or following
            for word, following in pairs
            if word.startswith(option)
        ]

    def precious(self, named: Collection[str]) -> dict[str, str]:
        """The variables to remember. CMake's search paths are made absolute, since a build runs in another folder."""
        found = precious(self.environment, named)
        for name, value in found.items():
            if name.endswith("PATH") and _DOCUMENTED.fullmatch(name):
                found[name] = ":".join(part and os.path.join(self.folder, part) for part in value.split(":"))
        return found

    def key(self, named: Collection[str], build_dir: str) -> object:
        """A value that differs between two invocations if they could give different settings."""
        return self.words, self.is_started_by_the_build(build_dir), self.precious(named)


def _of_the_parent(name: str) -> list[str]:
    with open(f"/proc/{os.getppid()}/{name}", "rb") as stream:
        return os.fsdecode(stream.read()).split("\0")[:-1]


def current() -> Invocation:
    try:
        words, variables = _of_the_parent("cmdline"), dict(one.partition("=")[::2] for one in _of_the_parent("environ"))
        folder = os.readlink(f"/proc/{os.getppid()}/cwd")
    except OSError:
        try:
            words = os.fsdecode(process.ask(["ps", "-ww", "-o", "args=", "-p", str(os.getppid())])[1]).split()
        except Unreadable:
            words = []
        return Invocation(words, dict(os.environ), os.environ.get("PWD", "/"))
    # A preset's variables are set only once CMake runs.
    return Invocation(words, dict(os.environ) if Invocation(words, {}).values("--preset") else variables, folder)


def began() -> int:
    """When CMake started, in nanoseconds.

    CMake reads the top CMakeLists.txt before it runs us. Without /proc the result is the present time, so an edit in
    between goes unnoticed.
    """
    try:
        return process.origin(os.getppid()).start_time(ticks_later=1)
    except OSError:
        return time.time_ns()


def precious(environment: Mapping[str, str], named: Collection[str]) -> dict[str, str]:
    """The variables worth remembering, without any secret. `named` are those that the project's CMake files name."""
    return {
        name: value
        for name, value in environment.items()
        if name in named or _DOCUMENTED.fullmatch(name)
        if not (_OF_ONE_RUN.fullmatch(name) or _SECRET.search(name) or _SECRET_IN_A_URL.search(value))
    }


def named_in(text: str, environment: Mapping[str, str]) -> set[str]:
    """The variables that a CMake file may read."""
    names = set(re.findall(r"\bENV(?:\{|\s+)(\w+)", text))
    for package in re.findall(r"(?i)\bfind_(?:package|dependency)\s*\(\s*([\w-]+)", text):
        names.update((f"{package}_DIR", f"{package}_ROOT", f"{package.upper()}_ROOT"))
    if "ENV{${" in text:  # it reads a variable whose name it has in another
        names.update(environment.keys() & set(re.findall(r"\w+", text)))
    return names
