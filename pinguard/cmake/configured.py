"""The record of the project's own files that the configure read. CMake lists them only once it has generated."""

from __future__ import annotations

import marshal
import os
import time

from pinguard.cmake import receipts
from pinguard.cmake.folder import Folder, read_marshalled
from pinguard.system import files, process
from pinguard.system.watch import Watch, is_newer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.steps.record import Sources


def _parent_started() -> int:
    """CMake read the top CMakeLists.txt before it ran us. Without /proc, that first moment goes unwatched."""
    try:
        ticks = process.origin(os.getppid())[1] + 1
        return time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) + ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    except OSError:
        return time.time_ns()


def begin(folder: Folder) -> None:
    last = read_marshalled(folder.configured) or {}
    files.write_atomic(folder.configured, marshal.dumps({"started": _parent_started(), "late": last.get("late", [])}))


def _listed(build_dir: str, is_ninja: bool) -> list[str]:
    import re

    def text(name: str) -> str:
        return files.read_listing(os.path.join(build_dir, name), missing_ok=True)

    if is_ninja:
        rules = re.findall(
            r"^build .*: RERUN_CMAKE(.*)$", text("build.ninja") + text("CMakeFiles/common.ninja"), re.MULTILINE
        )
        names = [re.sub(r"\$(.)", r"\1", word) for rule in rules for word in re.findall(r"(?:\$.|[^ $])+", rule)]
    else:
        block = text("CMakeFiles/Makefile.cmake").partition("set(CMAKE_MAKEFILE_DEPENDS")[2].partition("\n  )")[0]
        names = re.findall(r'^  "(.*)"$', block, re.MULTILINE)
    return [path for path in (os.path.join(build_dir, name) for name in names) if os.path.isfile(path)]


def record(folder: Folder, sources: Sources, is_ninja: bool) -> dict[str, str] | None:
    """None if one of the files has changed since the configure read it, so that it must be done again."""
    saved = read_marshalled(folder.configured)
    if not saved or saved.get("void"):
        return None
    found: dict[str, str] | None = saved.get("record")
    if found is not None and not Watch(saved["watch"]).changed():
        return found
    watch = Watch()
    now: dict[str, str | None] = {}
    if found is None:
        from pinguard.steps.record import select

        chosen = select(sources, _listed(folder.build_dir, is_ninja))
        receipts.differs(sources["root"], dict.fromkeys(chosen, ""), watch, now)
        late = [name for name, path in chosen.items() if is_newer(path, saved["started"])]
        # A file that is written during two configures in a row is the configure's own product.
        if not set(late) <= set(saved["late"]):
            files.write_atomic(folder.configured, marshal.dumps({"late": late, "void": True}))
            return None
        found = {name: now[name] or "" for name in chosen if name not in late}
        saved["late"] = late
    elif receipts.differs(sources["root"], found, watch, now):
        return None
    files.write_atomic(folder.configured, marshal.dumps({**saved, "record": found, "watch": watch.dump()}))
    return found
