"""The user's cache folder: what was observed earlier."""

import marshal
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pinguard import __version__
from pinguard.system import files
from pinguard.system.digest import digest
from pinguard.system.folders import cache_folder
from pinguard.system.lock import locked
from pinguard.system.watch import Watch
from pinguard.values.errors import Unreadable


def _recall(path: str, watch: Watch) -> Any:
    try:
        dump, value = marshal.loads(files.read_bytes(path, 64 << 20))
        seen = Watch(dump)
        if seen.changed():
            return None
    except (Unreadable, EOFError, ValueError, TypeError, AttributeError):
        return None
    watch.merge(seen)
    return value


def cached(key: object, watch: Watch, look: Callable[[Watch], tuple[Any, bool]], ask_again: bool = False) -> Any:
    """The value of `look`, reused across processes while all that it watched is unchanged.

    `look` returns plain data and whether it may be kept. Without a writable cache it runs each time.
    """
    path = os.path.join(cache_folder(), "observed", digest(repr((__version__, key))))
    value = None if ask_again else _recall(path, watch)
    if value is not None:
        return value
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    with locked(path + ".lock"):  # parallel steps look once, not once each
        value = None if ask_again else _recall(path, watch)
        if value is not None:
            return value
        seen = Watch()
        try:
            value, keep = look(seen)
        finally:
            watch.merge(seen)
        try:
            if keep:
                files.write_atomic(path, marshal.dumps((seen.dump(), value), 4))
            else:
                files.remove(path)
        except OSError:
            pass
        return value
