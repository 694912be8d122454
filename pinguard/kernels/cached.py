"""`cached`, with a short way for a hit that this process has had before."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from pinguard.checking.scope import Scope
from pinguard.kernels import key, prune
from pinguard.kernels.call import Call
from pinguard.kernels.folder import Folder
from pinguard.kernels.places import Places
from pinguard.steps.evidence.audit import context_of
from pinguard.steps.job import Job
from pinguard.system import files
from pinguard.system.watch import Watch, joined
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import PinguardError
from pinguard.values.memo import remember

_MAX_HITS = 256


class Request(NamedTuple):
    scope: Scope
    artifact: str
    command: list[str]
    inputs: Sequence[str]
    cache: str
    max_size: int
    options: dict[str, Any]  # the keywords of subprocess.run


class Result(NamedTuple):
    path: str
    is_a_hit: bool


class _Hit(NamedTuple):
    """While the key is the same and nothing in the watch has changed, `check` would say the same again."""

    scope: Scope  # kept so that no other gets its id
    path: str
    places: Places
    key: key.Key
    watch: Watch


_hits: dict[object, _Hit | None] = {}  # None after the first call: most kernels are asked for only once


def _is_as_before(hit: _Hit, request: Request) -> bool:
    line = Job(request.command, hit.path).line(request.options.get("cwd"))
    return not hit.watch.changed() and key.of(line, request.inputs, request.options, hit.places) == hit.key


def _watch_on(call: Call, toolchain: Toolchain) -> Watch | None:
    """None if a file has been written too recently to show a further write."""
    watch = joined((toolchain.search, *(baseline.watch for baseline in toolchain.baselines.values())))
    return watch if call.disk.add_to(watch) else None


def _look_up_or_make(request: Request, folder: Folder, asked_as: object) -> Result:
    toolchain = Toolchain(request.scope.roots)
    context = context_of(request.scope, request.artifact, toolchain)
    call = Call(context, request.command, request.inputs, folder, request.options)
    path = call.path()
    if not call.was_a_hit:
        prune.after_a_miss(folder, request.max_size)
    # A waiver warns at each call, and a dependency file is written at each.
    is_worth_a_watch = call.was_a_hit and asked_as in _hits and not (call.met_a_waiver or call.line.value("-MF"))
    watch = _watch_on(call, toolchain) if is_worth_a_watch else None
    hit = _Hit(request.scope, path, call.places, call.key, watch) if watch else None
    remember(_hits, asked_as, hit, _MAX_HITS)
    return Result(path, call.was_a_hit)


def cached(request: Request) -> Result:
    folder, cwd = Folder(request.cache), os.path.abspath(request.options.get("cwd") or ".")
    asked_as = id(request.scope), request.artifact, tuple(request.command), folder.path, cwd
    try:
        hit = _hits.get(asked_as)
        if hit and _is_as_before(hit, request):
            folder.mark_as_used(os.path.dirname(hit.path))
            return Result(hit.path, True)
        return _look_up_or_make(request, folder, asked_as)
    except PinguardError:
        raise
    except OSError as error:
        raise PinguardError(files.told(error)) from None
