"""What a step can know of a CMake build."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from pinguard.cmake import configured, external, outdated
from pinguard.cmake.config import Config
from pinguard.cmake.folder import Folder, target_files
from pinguard.cmake.receipts import Receipts
from pinguard.command import depfile
from pinguard.stamps import archive, reader
from pinguard.steps.project import Project
from pinguard.system import files
from pinguard.system.folders import nearest
from pinguard.values.errors import Unreadable
from pinguard.values.findings import refusal

if TYPE_CHECKING:
    from pinguard.steps.record import Sources


def _members(path: str, sizes: set[int] | None = None) -> Iterator[bytes]:
    """The contents of an archive's members, or of those that have one of `sizes`."""
    try:
        yield from (files.read_bytes(member, 1 << 30) for member in reader.thin_members(path))
        with reader.Opened(path) as opened:
            for name, part in archive.members(opened.source):
                if part and name.endswith((".o", ".obj")) and (sizes is None or part.size in sizes):
                    yield b"".join(part.chunks())
    except Unreadable:
        return


class CMakeProject(Project):
    def __init__(self, config: Config, folder: Folder) -> None:
        home = os.path.dirname(config.pins)
        super().__init__(config.build_dir, config.source_dir, home, nearest(home, ".git"))
        self._config, self._folder, self.receipts = config, folder, Receipts(folder)

    def _built(self) -> tuple[str, ...]:
        build_dir = self._folder.build_dir
        is_in_source = files.is_under(os.path.realpath(self._config.source_dir), build_dir)
        outputs = [os.path.realpath(path) for path in self.products()]
        outside = (path for path in outputs if is_in_source or not files.is_under(path, build_dir))
        return (build_dir + "/CMakeFiles" * is_in_source, *[build_dir + "/CMakeCache.txt"] * is_in_source, *outside)

    def configured(self, sources: Sources) -> dict[str, str]:
        found = configured.record(self._folder, sources, not self._config.reconfigure)
        if found is None:
            reason = "a file that CMake read has changed since it was configured"
            raise refusal("drift", "sources", reason, "build again")
        return found

    @cached_property
    def _unguarded(self) -> dict[str, str]:
        """The file of each static library of the project that is not guarded, and its target."""
        return {os.path.realpath(path): name for path, name in target_files(self._folder.archives).items()}

    def claim(self, archive: str) -> str:
        target = self._unguarded.get(os.path.realpath(archive))
        if target is None and self._unguarded:  # a copy, or several merged into one
            theirs = {hash(member): len(member) for member in _members(archive)}
            sizes = set(theirs.values())
            copied = (
                name
                for path, name in self._unguarded.items()
                if any(hash(one) in theirs for one in _members(path, sizes))
            )
            target = next(copied, None)
        return (
            f"call pinguard_target({target}), or link that target by its name" if target else self.advice(archive, True)
        )

    def advice(self, path: str, is_archive: bool = False) -> str:
        externals = self._config.externals.values()
        is_inside = any(files.is_under(os.path.realpath(path), folder) for folder in self.folders)
        makers = external.makers(externals, path) or (
            external.originals(externals, path) if is_inside and os.path.isfile(path) else []
        )
        if not makers or (is_archive and any(one.is_third_party for one in makers)):
            return ""
        return external.advice(min(makers, key=lambda one: one.is_guarded), is_archive)

    def renewal(self, path: str) -> str:
        makers = external.makers(self._config.externals.values(), path)
        if not makers or any(one.is_guarded for one in makers):
            return ""
        return f"the ExternalProject {makers[0].name} did not make it again: clean its objects in {makers[0].binary}"

    def compiles(self, path: str) -> bool:
        makers = external.makers(self._config.externals.values(), path)
        is_made = all(one.is_guarded for one in makers) and (
            "/CMakeFiles/" in path or bool(makers and path.endswith(".o"))
        )
        return is_made and files.is_under(os.path.realpath(path), self._folder.build_dir)

    def products(self) -> list[str]:
        return [command.output for command in self._config.commands.values()]

    def embeds(self, holder: str, origins: list[str], listing: str | None) -> None:
        if listing and origins:  # Ninja knows a file of the build folder by its relative name alone
            depfile.extend(
                listing, [os.path.relpath(path) if files.is_under(path, os.getcwd()) else path for path in origins]
            )
        outdated.note_holder(self._folder, holder, [] if listing else origins)

    def drop_holders(self) -> None:
        for holder in outdated.holders(self._folder):
            if self.compiles(holder):
                files.remove(holder)
