"""Writing a shim: a script with a compiler's name, which lies in a folder named after the toolchain.

The shims that differ only in their toolchain are a *family*, and share their records. No probe runs before a build that
uses a shim. So writing the shim does the probe's work: it backdates the outdated outputs, and after a move it gives the
shim a new date.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

from pinguard.base import files, state
from pinguard.base.digest import digest
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, ProgramMissing
from pinguard.base.folders import ENVIRONMENTS, cache_folder
from pinguard.binaries import reader
from pinguard.command.line import CommandLine
from pinguard.freshness.check import RERUN, RESTAMP, Conditions, check
from pinguard.freshness.outputs import Outputs
from pinguard.freshness.record import File, Install, Record, again
from pinguard.freshness.snapshot import SavedSnapshot, Snapshot
from pinguard.freshness.sources import Sources
from pinguard.freshness.store import FolderStore
from pinguard.judge.scope import Scope
from pinguard.pins import kinds
from pinguard.pins.load import load
from pinguard.pins.toolchain import Toolchain, to_remember
from pinguard.shims import generated, makefile
from pinguard.shims.shim_project import Family, share
from pinguard.steps import plan, spoiled
from pinguard.steps.audit import Context, context_of
from pinguard.system.launch_script import launch_script

BUILD_EXT = "PINGUARD_BUILD_EXT"  # the variable that holds a `Told`


class Told(NamedTuple):
    """What `build_ext` tells its shims."""

    records: str  # the folder in which they keep their records
    decided_by: dict[str, list[File]]  # for each extension, the files that decided how it is built


class Shim(NamedTuple):
    """All that the script hands to pinguard."""

    path: str
    command: list[str]
    pins: str
    platforms: list[str]
    features: list[str]
    artifact: str
    roots: dict[str, str]
    waive: list[str]
    strict: bool
    remembered: dict[str, Any]
    plan_digest: str

    def context(self) -> Context:
        scope = Scope(
            load(self.pins), tuple(self.platforms), frozenset(self.features), self.roots, tuple(self.waive), self.strict
        )
        return context_of(scope.checked(), self.artifact, Toolchain(self.roots, self.remembered))


def _make_old(store: FolderStore, records: list[Record], now: Conditions, disk: Disk) -> None:
    """Backdates each output that is not fresh. Nothing is removed, since there may be no build to make it again."""
    outputs, recorded = Outputs(disk), {store.path(record.output.path): record for record in records}
    for path in {*store.outputs(), *(record.output.path for record in records)}:
        record = recorded.get(store.path(path))
        # A build's own `strip` leaves the stamps. Any other file in the output's place is none of our business.
        if (record and outputs.is_ours(record)) or reader.has_stamps(path):
            with suppress(OSError):  # it may be another account's
                if not files.is_backdated(path) and check(record, now, disk).action in (RERUN, RESTAMP):
                    outputs.ask_for(path)


def _objects_with_no_record(context: Context, planned: plan.Plan) -> dict[str, str]:
    """Maps each source of an object that was built with other pins to that object.

    This goes by the stamps of the objects in the project, for when their records are lost.
    """
    root, own, disk = context.scope.pins.folder, planned.stamp, Disk()
    readers: dict[str, str] = {}

    def enters(name: str) -> bool:
        return "/." not in f"/{name}" and not any(mark in disk.entries(f"{root}/{name}") for mark in ENVIRONMENTS)

    for path in (f"{root}/{name}" for name in disk.files_below(root, enters) if name.endswith((".o", ".so"))):
        for stamp in reader.read_file(path).stamps if reader.has_stamps(path) else ():
            if (stamp.platforms, stamp.artifact) == (own.platforms, own.artifact) and set(own.pins) - set(stamp.pins):
                readers.update((os.path.normpath(f"{root}/{name}"), path) for name, _ in stamp.sources or ())
    return readers


def _renew_after_a_move(made: str, records: list[Record], context: Context, now: Conditions, disk: Disk) -> None:
    readers: dict[str, str] = {}
    moves: set[tuple[Install, Install]] = set()
    for record in records:
        pairs = (
            (then, now.toolchain[name]) for name, then in record.toolchain.items() if then and name in now.toolchain
        )
        moved = [(then, today) for then, today in pairs if then.fingerprint != today.fingerprint]
        moves.update(pair for pair in moved if pair[0].is_checkout)
        # An output that looks old was asked for after an earlier move, and its generated files may be of that one.
        if moved or (os.path.exists(record.output.path) and files.is_backdated(record.output.path)):
            readers.update(dict.fromkeys(generated.code_in(record), record.output.path))
    inputs = {file for record in records for file in record.inputs if file.path in readers}
    edited = {file.path for file in inputs if again(file, disk).digest != file.digest}
    generated.after_a_move(readers, edited, moves, context, made)


def _renew_after_an_edit(
    made: str, records: list[Record], context: Context, seen: SavedSnapshot | None, snapshot: Snapshot
) -> None:
    """Has the generated files made again, since any generator may have read the listed file that changed.

    `seen` has the listed files as they were last time.
    """
    readers = {record.output.path: generated.copies_and_generated(record) for record in records}
    inputs = {file for named in readers.values() for file in named}
    names = snapshot.sources.select(file.path for file in inputs)
    as_read = {(names.get(file.path), file.digest) for file in inputs}
    differing = {name for name, _ in seen.digests.items() ^ snapshot.digests.items()} if seen else ()
    if seen and all((name, snapshot.digests.get(name)) in as_read for name in differing):
        return  # only generated files differ, as they may each time that they are made
    # An input that has changed since it was read has been made again already, or is being edited.
    unchanged = {file.path for file in inputs if again(file, Disk()).digest == file.digest}
    generated.after_an_edit(unchanged, context.scope.pins, made)
    for output in filter(readers.get, readers):  # the build tool may not know that these steps read those files
        with suppress(OSError):
            files.backdate(output)


def _last_readers(records: list[Record]) -> set[str]:
    """The outputs whose records must stay even if they are gone, since `make clean` may leave a generated file.

    Each of those records names some code that no other names.
    """
    known: set[str] = set()
    outputs = set()
    for record in sorted(records, key=lambda record: not os.path.exists(record.output.path)):
        if more := set(filter(os.path.exists, set(generated.code_in(record)) - known)):
            known |= more
            outputs.add(record.output.path)
    return outputs


def _review(family: Family, context: Context, planned: plan.Plan) -> bool:
    """Has the build tool ask for all that is outdated. Returns whether it must ask for steps with no record too."""
    sources, store = context.project.sources_for(context.scope.pins, context.targets), family.store
    seen, records, disk = state.load(family.sources_seen, SavedSnapshot), store.records(), Disk()
    snapshot = Snapshot.take(sources or Sources(context.scope.pins.folder, (), ""), memory=seen and dict(seen.memory))
    snapshot.hash_all()
    share(snapshot)
    has_lost_records = not store.id() or len(records) < len(store.record_files())
    if has_lost_records:
        generated.after_a_move(_objects_with_no_record(context, planned), (), (), context, family.made)
    if state.load(family.latest, str) != family.shim:
        _renew_after_a_move(family.made, records, context, planned.now, disk)
    if seen is None or seen.digests != snapshot.digests:
        _renew_after_an_edit(family.made, records, context, seen, snapshot)
        state.save(family.sources_seen, snapshot.to_save())
    _make_old(store, records, planned.now._replace(build_files=snapshot.build_files_digest()), disk)
    if has_lost_records:
        store.renew()
    store.forget_what_is_gone(kept=_last_readers(records))
    return has_lost_records or (seen is not None and Snapshot.of(seen).state(False) != snapshot.state(False))


def _resolved(command: list[str], planned: plan.Plan, home: str) -> tuple[list[str], str]:
    """Returns the command with the compiler's full path, and the compiler's name.

    The full path keeps a shim that is on PATH from running itself.
    """
    line = CommandLine([*command, "-c"], os.getcwd(), kinds.ROLES)
    at = min(len(line.launchers), len(command) - 1)
    word = command[at]
    folders = [folder for folder in os.get_exec_path() if not files.is_under(folder, home)]
    paths = [word] if "/" in word else [os.path.join(folder, word) for folder in folders]
    if (kind := kinds.OWNERS.get(word)) and kind.name in planned.used:
        paths.insert(0, kind.program(planned.used[kind.name], word))
    path = next(filter(files.is_program, paths), None)
    if path is None:
        raise ProgramMissing(f"cannot run {word}: it is not {'a program' if '/' in word else 'on PATH'}")
    return [*command[:at], os.path.abspath(path), *command[at + 1 :]], os.path.basename(word)


def _place(context: Context, planned: plan.Plan, command: list[str], found: list[str]) -> str:
    """The shim's folder, as FAMILY/TOOLCHAIN. `command` is as the user gave it, and `found` has the compiler's path."""
    scope = context.scope
    names = list(map(os.path.basename, command))
    family = scope.pins.file, list(map(str, context.targets)), names, scope.strict, scope.waive
    toolchain = planned.digest, found, sorted(scope.roots.items()), [one.location for one in planned.used.values()]
    rules = [demand for target in context.targets for demand in scope.pins.demands_of_rules(target)]
    return os.path.join(digest(ascii(family))[:16], digest(ascii((*toolchain, *rules)))[:16])


def _save(shim: Shim, context: Context, planned: plan.Plan) -> None:
    """Writes the shim's script, and reviews the outputs of its family.

    The script gets a new date only if the build tool must ask for every step, as after a move. A new Python environment
    changes the script too, but make must not build again for that.
    """
    family = Family(shim.path)
    files.write_if_changed(family.pins_note, os.fsencode(shim.pins))
    open(spoiled.list_file(), "a").close()  # ccache's direct mode can watch only a file that exists
    before = os.stat(shim.path) if os.path.exists(shim.path) else None
    script = launch_script("pinguard.shims.entry", json.dumps(shim), "run `pinguard shim` again")
    files.write_if_changed(shim.path, script, 0o755)
    asks_for_all = _review(family, context, planned)
    if family.become_latest() or asks_for_all:  # also after a move back to an earlier toolchain
        os.utime(shim.path)
    elif before:
        os.utime(shim.path, ns=(before.st_atime_ns, before.st_mtime_ns))


def write(scope: Scope, artifact: str, command: list[str]) -> str:
    """Writes the shim for `command`, and returns its path. Raises `Rejected` where a build would."""
    if not command:
        raise PinguardError("name the compiler, as in `pinguard shim --platform a5 g++`")
    context, home = context_of(scope, artifact, Toolchain(scope.roots)), os.path.join(cache_folder(), "shims")
    planned = plan.for_targets(scope, context.targets, context.toolchain)
    scope.enforce(planned.findings)
    found, name = _resolved(command, planned, home)
    shim = Shim(
        path=os.path.join(home, _place(context, planned, command, found), name),
        command=found,
        pins=scope.pins.file,
        platforms=list(scope.platforms),
        features=sorted(scope.features),
        artifact=artifact,
        roots=dict(scope.roots),
        waive=list(scope.waive),
        strict=scope.strict,
        remembered=to_remember(planned.used),
        plan_digest=planned.digest,
    )
    if makefile.ONLY_READING in os.environ:
        return shim.path
    try:
        _save(shim, context, planned)
    except OSError as error:
        problem = f"cannot write {shim.path}: {files.cause(error)}"
        raise PinguardError(f"{problem}; point XDG_CACHE_HOME at a folder for it") from None
    return shim.path
