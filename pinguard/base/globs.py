"""Path globs: `*` stays within a folder, `**` crosses folders, and a folder stands for all that is in it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase


def _translated(piece: str) -> str:
    if piece.startswith("[") and len(piece) > 1:
        opening, members = ("[^", piece[2:]) if piece.startswith("[!") else ("[", piece[1:])
        return opening + re.sub(r"([\\\[^&~|])", r"\\\1", members)
    return {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}.get(piece) or re.escape(piece)


def select(names: Iterable[str], globs: tuple[str, ...]) -> list[str]:
    """The names that a glob matches, or that lie in a folder that it matches."""
    if "." not in globs and not any(char in glob for glob in globs for char in "*?["):
        folders = tuple(glob + "/" for glob in globs)
        return [name for name in names if (name + "/").startswith(folders)]

    def pattern(glob: str) -> str:
        pieces = re.findall(r"\*\*/|\*\*|\[[^]/]+\]|.", "**" if glob == "." else glob)
        guard = "" if glob.startswith("..") else r"(?!\.\./)"  # a wildcard must not lead out of the root
        return guard + "".join(map(_translated, pieces))

    try:
        return list(filter(re.compile(f"(?:{'|'.join(map(pattern, globs))})(?:/|\\Z)").match, names))
    except re.error:  # such as [z-a], which matches nothing in a shell either
        return []


def select_from(root: str, names: Iterable[str], globs: tuple[str, ...]) -> list[str]:
    """`select` for names and globs that are relative to `root`. A glob such as `..` may lead back into `root`."""
    names = list(names)
    chosen = set(select(names, globs))
    for parts in (glob.split("/") for glob in globs if glob.startswith("..")):
        real = os.path.realpath(root)
        up = parts.count("..")
        top = os.path.normpath(real + "/.." * up)
        from_top = {os.path.relpath(os.path.join(real, name), top): name for name in names}
        chosen.update(from_top[name] for name in select(from_top, ("/".join(parts[up:]) or ".",)))
    return [name for name in names if name in chosen]


def combined(lists: Iterable[tuple[str, ...] | None]) -> tuple[str, ...] | None:
    """Merges lists of globs into one that covers all that any of them covers. None stands for no list.

    A glob that begins with ! leaves files out, so it is kept only if every list has it.
    """
    given = [set(one) for one in lists if one is not None]
    if not given:
        return None
    return tuple(sorted(glob for glob in set.union(*given) if glob[0] != "!" or all(glob in one for one in given)))


def match_from(root: str, path: str, globs: tuple[str, ...]) -> bool:
    """Whether a glob matches the absolute `path`. Each glob is absolute, or relative to `root`.

    One that begins with `**/` also matches outside `root`, though never by the names of the folders above `root`.
    """
    name = os.path.relpath(path, root)
    absolute = tuple(glob for glob in globs if os.path.isabs(glob))
    anywhere = tuple(glob for glob in globs if glob.startswith("**/"))
    return bool(
        select_from(root, [name], globs)
        or (absolute and select([os.path.normpath(path)], absolute))
        or (anywhere and select([re.sub(r"^(\.\./)+", "", name)], anywhere))
    )


def match_a_part(path: str, globs: Iterable[str]) -> bool:
    """Whether a glob matches any run of whole folder and file names in `path`, wherever that begins."""
    parts = (glob.strip("/").removeprefix("./").removeprefix("**/") for glob in globs)
    return any(fnmatchcase(f"/{path}/", f"*/{part}/*") for part in parts)
