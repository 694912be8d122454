"""The check that hooks/ccache-prefix.sh makes after the compiler, before ccache stores the result.

To refuse, it takes the object away. ccache then stores nothing and runs the compiler once more by itself, so that the
command ends as it would have without us, and the step gives the verdict.
"""

import marshal
import os

from pinguard.system.watch import is_newer
from pinguard.toolchain.baseline import has_moved

TAKEN = ".taken"  # after the path of the expectations, while an object has been taken away and not made again


def _read_an_edit(listing: str, cwd: str, started: int, scratch: str) -> bool:
    from pinguard.command import depfile

    paths = (os.path.join(cwd, name) for name in depfile.read(listing) or ())
    newer = (path for path in paths if is_newer(path, started))
    return any(os.path.realpath(os.path.dirname(path)) != scratch for path in newer)  # there lies the stamp's header


def main(path: str, args: list[str]) -> None:
    """`path` holds what `Caches.expect` wrote, and `args` is the compiler's command."""
    if os.path.exists(path + TAKEN):
        os.unlink(path + TAKEN)
        os._exit(0)
    with open(path, "rb") as stream:
        baselines, cwd, listing, started = marshal.loads(stream.read())
    scratch = os.path.realpath(os.path.dirname(path))
    if any(map(has_moved, baselines)) or (listing and _read_an_edit(listing, cwd, started, scratch)):
        outputs = [word for before, word in zip(args, args[1:]) if before == "-o" and os.path.isfile(word)]
        if not outputs:
            os._exit(1)
        open(path + TAKEN, "wb").close()
        os.unlink(outputs[-1])
    os._exit(0)
