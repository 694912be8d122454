"""Having a build tool make its generated files again, without losing one that somebody has edited.

A shim sees only the files that compiles read. Make runs a rule again if its output is older than what the rule depends
on, and the headers of another commit can have any date. So each file that a rule may have made gets an old date, after
a copy is put beside it. The next compile that reads the file calls `settle`. If no rule has written the file, it gets
its date back. The copy stays only if a content has been replaced that may have been the user's.

A rule that depends on nothing runs only if its output is gone. So a file is taken away if make says that it has such a
rule, or if it is a mere copy of an old header. The same goes for a folder that such a rule fills.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pinguard.base import files, state
from pinguard.base.digest import digest, of_file
from pinguard.base.disk import Disk
from pinguard.base.errors import warn
from pinguard.base.folders import SAVED, is_cmakes_own
from pinguard.base.git import Git, GitError
from pinguard.binaries import reader
from pinguard.binaries.facts import UNACCOUNTED, pairs
from pinguard.freshness.record import INCLUDED, OTHER, SOURCE, File, Install, Record
from pinguard.freshness.snapshot import tracked_by_git
from pinguard.pins.model import Pins
from pinguard.shims import makefile
from pinguard.shims.makefile import Make, Rule
from pinguard.steps.audit import Context

_COPY = ".pinguard-before"
_DOUBT = 0.05  # in seconds. make's start time is rounded up, so its first rule can end this much before it
_NO_RULE = Rule([], [], has_a_recipe=False)
_NO_PREREQUISITE = "may be out of date and its rule has no prerequisite"


def code_in(record: Record) -> list[str]:
    return [file.path for file in record.inputs if file.role == INCLUDED and file.owner in (SOURCE, OTHER)]


def copies_and_generated(record: Record) -> list[File]:
    """The step's inputs that are copies of listed files, or may have been made from them."""
    digests = {one for _, one in pairs(record.untraced, UNACCOUNTED)}
    return [file for file in record.inputs if file.digest in digests]


def _may_be_generated(readers: Mapping[str, str], context: Context) -> dict[str, str]:
    """The entries of `readers` whose files the build may have generated, with the links in their folders resolved.

    `readers` maps each file to the output of a step that read it, which shows where the build writes.
    """
    found = {
        files.with_real_folder(path): output
        for path, output in readers.items()
        if context.project.is_the_builds(path, [os.path.dirname(output)])
        if os.path.isfile(path) and not (is_cmakes_own(path) or context.scope.pins.is_third_party(path))
    }
    return {path: found[path] for path in found.keys() - tracked_by_git(found)}


def _rules_for(paths: Collection[str], made: str) -> dict[str, Rule]:
    """The rules of each make that wrote one of these files, and of the make that calls `pinguard shim`."""
    noted = (_make_of(path, made) for path in paths)
    makes = {(make.cwd, make.makefiles): make for make in (*noted, makefile.caller()) if make and paths}
    rules = (item for make in makes.values() for item in makefile.rules_of(make).items())
    return dict(sorted(rules, key=lambda item: item[1].has_a_recipe))  # another make may only depend on the file


def _with_intermediates(readers: Mapping[str, str], rules: Mapping[str, Rule], pins: Pins, made: str) -> dict[str, str]:
    """`readers`, with the files that make writes on the way to those that were read.

    A file with stamps is left out, since it has a record of its own.
    """
    found, waiting = dict(readers), list(readers)
    while waiting:
        path = waiting.pop()
        rule = rules.get(path, _NO_RULE)
        before = rule.prerequisites
        if not (before or rule.has_a_recipe) and _make_of(path, made):
            # The file is a rule's side product, so its reader may depend on a marker file in its place.
            of_the_reader = rules.get(files.with_real_folder(found[path]), _NO_RULE)
            before = of_the_reader.prerequisites + of_the_reader.order_only
        for needed in () if pins.is_third_party(path) else before:
            if needed not in found and rules.get(needed, _NO_RULE).has_a_recipe and not reader.has_stamps(needed):
                found[needed] = found[path]
                waiting.append(needed)
    return found


def _ask_for(paths: Iterable[str], edited: Collection[str], made: str) -> list[str]:
    """Puts a copy beside each file and backdates the file, so that its rule runs. Returns the backdated paths.

    One of the files may be made from another, and must then look older than it. So the newest file gets the oldest
    date, and the files in `edited` get the latest dates.
    """
    dates = {}
    for path in paths:
        with suppress(OSError):  # it may be gone, or another account's
            if not (os.path.islink(path) or files.is_backdated(path)):
                copy = files.hidden_beside(path, _COPY)
                if os.path.exists(copy):  # a rule has run since, and no compile has read the file
                    _settle(path, made)
                shutil.copy2(path, copy)
                dates[path] = os.path.getmtime(path)
    for place, path in enumerate(sorted(dates, key=lambda path: (path in edited, -dates[path]))):
        with suppress(OSError):
            files.backdate(path, place)
    return list(dates)


def _made_only_once(paths: Iterable[str], rules: Mapping[str, Rule]) -> list[str]:
    return [path for path in paths if path in rules and rules[path].has_a_recipe and not rules[path].prerequisites]


def _take_away(path: str, reason: str) -> None:
    copy = files.hidden_beside(path, _COPY)
    if (content := of_file(path)) and content == of_file(copy):
        os.remove(path)
        advice = "if it is not to be made again, put it back and add it to `third-party`"
        warn(f"{files.shown(path)} {reason}, so it is now {files.shown(copy)}; {advice}")


def _filled_by_rules(paths: Iterable[str], rules: Mapping[str, Rule]) -> list[str]:
    """The folders that a rule fills with files, and that hold one of `paths` which has no rule of its own."""
    around = {str(one) for path in paths if not rules.get(path, _NO_RULE).has_a_recipe for one in Path(path).parents}
    return sorted(folder for folder in around if rules.get(folder, _NO_RULE).writes_files)


def _take_away_a_folder(folder: str, pins: Pins) -> None:
    """Renames the folder to a hidden name, so that its rule runs again.

    Nothing tells which of its files the rule wrote, so all are kept. A folder stays in place if it holds pins.toml or a
    file that git tracks.
    """
    inside = [os.path.join(folder, name) for name in Disk().files_below(folder)]
    if inside and not (tracked_by_git(inside) or files.is_under(os.path.realpath(pins.folder), folder)):
        kept = files.hidden_beside(folder, f".{os.urandom(4).hex()}{SAVED}")
        os.rename(folder, kept)
        advice = "if it is not to be made again, put it back and add it to `third-party`; otherwise you may remove that"
        warn(f"{files.shown(folder)} {_NO_PREREQUISITE}, so it is now {files.shown(kept)}; {advice}")


def _blobs(install: Install) -> set[str]:
    rows = Git(install.root).entries("ls-tree", "-rz", install.label.split()[0])
    return {row.split()[2] for row in rows}


def _old_copies(paths: list[str], then: Install, now: Install) -> list[str]:
    """The paths whose content is that of a file which the pin had in `then`, and no longer has in `now`."""
    try:
        dropped, names = _blobs(then) - _blobs(now), os.fsencode("\n".join(paths))
        blobs = Git(now.root).output("hash-object", "--no-filters", "--stdin-paths", stdin=names).decode().split()
    except GitError:
        return []
    return [path for path, blob in zip(paths, blobs) if blob in dropped and os.path.getsize(path)]


def after_a_move(
    readers: Mapping[str, str],
    edited: Collection[str],
    moves: Iterable[tuple[Install, Install]],
    context: Context,
    made: str,
) -> None:
    """Has the build make its generated files again after a pin has moved.

    `readers` maps each file that a compile read before the move to that compile's output. `edited` are the files that
    have changed since they were read.
    """
    pins, readers = context.scope.pins, _may_be_generated(readers, context)
    rules = _rules_for(readers, made)
    paths = _may_be_generated(_with_intermediates(readers, rules, pins, made), context)
    folders = _filled_by_rules(paths, rules)
    for folder in _made_only_once(folders, rules):
        _take_away_a_folder(folder, pins)
    asked = _ask_for(paths, set(map(files.with_real_folder, edited)), made)
    for path in {path for then, now in moves if asked for path in _old_copies(asked, then, now)}:
        _note_as_made(path, made)
        _take_away(path, "is a copy of a header that the pin no longer has")
    for path in _made_only_once(asked, rules):
        _take_away(path, _NO_PREREQUISITE)
    for folder in folders:  # last, since a new file in it would give it a new date
        with suppress(OSError):
            files.backdate(folder)


def after_an_edit(paths: Iterable[str], pins: Pins, made: str) -> None:
    """Has the build make these generated files again after a listed file has changed.

    Edits are frequent. So a file that the user may have edited is only backdated, even if its rule has no prerequisite.
    """
    own = {files.with_real_folder(path) for path in paths if not pins.is_third_party(path)}
    untouched = [path for path in _ask_for(own, (), made) if _is_made(path, of_file(path), made)]
    for path in _made_only_once(untouched, _rules_for(untouched, made)):
        _take_away(path, _NO_PREREQUISITE)


def _note(path: str, content: str | None, made: str) -> str:
    """The path of a note in the folder `made`. The note exists if a rule has written this content to `path`.

    If `content` is None, it is the note that says which make wrote the file.
    """
    return os.path.join(made, digest(ascii((files.with_real_folder(path), content))))


def _note_as_made(path: str, made: str) -> None:
    files.write_if_changed(_note(path, of_file(path), made), b"")


def _note_its_make(path: str, made: str) -> None:
    """Notes the running make as the file's writer, if the file was written while it ran.

    The variables on make's command line are left out, since they may hold secrets.
    """
    began = makefile.began()
    if began and os.path.getmtime(path) > began - _DOUBT and (make := makefile.caller()):
        files.write_if_changed(_note(path, None, made), state.encode(make._replace(variables=())))


def _make_of(path: str, made: str) -> Make | None:
    return state.load(_note(path, None, made), Make)


def _is_made(path: str, content: str | None, made: str) -> bool:
    return bool(content) and os.path.exists(_note(path, content, made))


def _settle(path: str, made: str) -> None:
    copy = files.hidden_beside(path, _COPY)
    before, then = os.stat(copy), of_file(copy) or ""
    if files.is_backdated(path):  # raises if the file is gone, so that the copy stays
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    for folder in filter(files.is_backdated, map(str, Path(files.with_real_folder(path)).parents)):
        os.utime(folder)
    if then == of_file(path) or _is_made(path, then, made):
        os.remove(copy)
    else:
        kept = files.edited_copy(path, then)
        os.replace(copy, kept)
        warn(f"{files.shown(path)} was made again; in case you had edited it, {files.shown(kept)} has a copy")


def _was_just_written_by_a_rule(path: str) -> bool:
    """Whether the file was written while make ran or, under another build tool, since it was backdated."""
    if began := makefile.began():
        return began < os.path.getmtime(path) < time.time()
    return os.path.exists(files.hidden_beside(path, _COPY)) and not files.is_backdated(path)


def is_a_rules_output(file: File, made: str) -> bool:
    is_new = os.path.exists(file.path) and _was_just_written_by_a_rule(file.path)
    return is_new or _is_made(file.path, file.digest, made)


def settle(record: Record, made: str) -> None:
    """Gives the step's inputs their dates back, and removes the copies beside them that are no longer needed.

    This also notes, in the folder `made`, each content that a rule is known to have written.
    """
    for path in {*code_in(record), *(file.path for file in copies_and_generated(record))}:
        with suppress(OSError):  # usually there is no copy, and another compile may be settling the same file
            _note_its_make(path, made)
            if _was_just_written_by_a_rule(path):
                _note_as_made(path, made)
            _settle(path, made)
