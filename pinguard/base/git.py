"""Running git on one repository, whatever the environment says: for builds and hooks, which must start quickly."""

from __future__ import annotations

import os
import shlex
import subprocess

from pinguard.base import files, text
from pinguard.base.errors import Rejected, refusal
from pinguard.base.folders import cache_folder

# Inside a commit hook these make git answer for the user's repository instead of the one asked about.
_REDIRECTS = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_IMPLICIT_WORK_TREE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_SHALLOW_FILE"),
)


class GitError(Exception):
    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem)
        self.fix = fix

    def refusal(self, subject: str, doing: str = "") -> Rejected:
        return refusal("unverified", subject, f"{doing}{self}", self.fix or "repair the repository")


def complaint(stderr: bytes) -> str:
    lines = text.decode(stderr).strip().splitlines() or ["git failed"]
    last = next((at for at, line in enumerate(lines) if line.startswith(("fatal:", "error:"))), 0)
    # ssh and a remote give the cause in a line of their own, before git's.
    causes = (line for line in lines[max(last - 1, 0) : last + 1] if line and "%" not in line[:40])
    return "; ".join(line.removeprefix("fatal: ") for line in causes) or lines[last]


class Git:
    def __init__(self, folder: str, index: str | None = None) -> None:
        self.folder = folder
        self._place = ["-C", folder]
        # safe.bareRepository guards against a bare repository that came with a clone. Those in our cache are our own.
        if files.is_under(folder, cache_folder()):
            self._place += ["-c", "safe.bareRepository=all"]
        self._env = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
        self._env.update(LC_ALL="C", GIT_OPTIONAL_LOCKS="0", GIT_NO_REPLACE_OBJECTS="1")
        if index:
            self._env["GIT_INDEX_FILE"] = index

    def command(self, *args: str) -> str:
        """The command as a user would type it, for messages."""
        return shlex.join(["git", "-C", self.folder, *args])

    def run(self, *args: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        try:
            result = subprocess.run(["git", *self._place, *args], input=stdin, capture_output=True, env=self._env)
        except OSError as error:
            raise GitError(f"git cannot be run: {error.strerror}", "install git") from None
        if b"dubious ownership" in result.stderr:
            raise GitError(
                f"git refuses {self.folder} over its ownership: it belongs to another user",
                "if you trust that user: "
                + shlex.join(["git", "config", "--global", "--add", "safe.directory", self.folder]),
            )
        return result

    def output(self, *args: str, stdin: bytes = b"") -> bytes:
        result = self.run(*args, stdin=stdin)
        if result.returncode:
            raise GitError(f"git {args[0]} failed in {self.folder}: {complaint(result.stderr)}")
        return result.stdout

    def text(self, *args: str) -> str:
        return os.fsdecode(self.output(*args)).removesuffix("\n")

    def entries(self, *args: str) -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.output(*args)).split("\0")[:-1]

    def staged(self, *paths: str) -> list[tuple[str, str, str]]:
        """The name, mode and object id of all in the index, or of what it has in and below `paths`."""
        entries = self.entries("--literal-pathspecs", "ls-files", "-z", "--stage", "--", *paths)
        parts = (entry.partition("\t") for entry in entries)
        return [(name, details.split()[0], details.split()[1]) for details, _, name in parts]

    def resolve(self, ref: str) -> str | None:
        """The commit that `ref` names, or None."""
        result = self.run("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
        return None if result.returncode or ref.startswith("-") else os.fsdecode(result.stdout).strip()

    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def contains(self, commit: str, ancestor: str) -> bool:
        """Whether `ancestor` is in the history of `commit`. Raises where this clone cannot tell."""
        if commit == ancestor:
            return True
        status = self.run("merge-base", "--is-ancestor", ancestor, commit).returncode
        if status == 0:
            return True
        if self.is_shallow():
            raise GitError(f"{self.folder} is a shallow clone", self.command("fetch", "--unshallow"))
        if status == 1:
            return False
        missing = ancestor if self.resolve(commit) else commit
        raise GitError(f"{self.folder} lacks the commit {missing[:12]}", self.command("fetch", "origin", missing))
