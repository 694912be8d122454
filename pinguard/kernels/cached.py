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
from pinguard.steps.wrap import line_of
from pinguard.system import files
from pinguard.system.answers import Memo
from pinguard.system.disk import joined
from pinguard.toolchain.observe import Toolchain
from pinguard.values.errors import PinguardError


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


_hits = Memo()


def _has_the_same_key(hit: _Hit, request: Request) -> bool:
    line = line_of(request.command, request.options)
    return key.of(line, request.inputs, request.options, hit.places) == hit.key


def _look_up_or_make(request: Request, folder: Folder, asked_as: object) -> Result:
    toolchain = Toolchain(request.scope.roots)
    context = context_of(request.scope, request.artifact, toolchain)
    call = Call(context, request.command, request.inputs, folder, request.options)
    path = call.path()
    if not call.was_a_hit:
        prune.after_a_miss(folder, request.max_size)
    elif not (request.scope.waived() or call.line.value("-MF")):  # those call for a warning or a file each time
        _hits.keep(
            asked_as, _Hit(request.scope, path, call.places, call.key), joined(toolchain.watch(), call.disk.watch())
        )
    return Result(path, call.was_a_hit)


def cached(request: Request) -> Result:
    folder, cwd = Folder(request.cache), os.path.abspath(request.options.get("cwd") or ".")
    asked_as = id(request.scope), request.artifact, tuple(request.command), folder.path, cwd
    try:
        earlier = _hits.recall(asked_as)
        if earlier and _has_the_same_key(earlier.value, request):
            folder.mark_as_used(os.path.dirname(earlier.value.path))
            return Result(earlier.value.path, True)
        return _look_up_or_make(request, folder, asked_as)
    except PinguardError:
        raise
    except OSError as error:
        raise PinguardError(files.told(error)) from None
