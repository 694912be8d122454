"""Keeping a compiler cache in front of a shim from replaying an object whose stamp is out of date.

Such a cache keys by the preprocessed text, which need not change with the toolchain, a flag or a comment. So the text
that it asks for gets more line markers. One is a digest of the stamp, with its sources. The others name files that
change with the toolchain and the sources, which ccache's direct mode then checks like headers. sccache's direct mode is
turned off, by the name of a file that does not exist.

The cache asks for the text in one call, and for the object in another. So the first leaves a note of what it saw, from
which the second can tell whether a file changed in between. The cache would then store the object under a wrong key.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from contextlib import suppress

from pinguard.base import files, state
from pinguard.base.digest import digest, of_file
from pinguard.base.disk import is_newer
from pinguard.command import flags
from pinguard.command.line import CommandLine
from pinguard.freshness.record import INCLUDED, OTHER, File
from pinguard.shims.makefile import program_of
from pinguard.shims.shim import Shim
from pinguard.shims.shim_project import Family
from pinguard.steps import spoiled
from pinguard.steps.audit import Context

_MARKER = re.compile(rb'^# \d+ "(.*)"', re.MULTILINE)


def _caller() -> str:
    return os.path.basename(program_of(os.getppid()))


def is_for_a_cache() -> bool:
    """Whether a compiler cache has called the shim. Without /proc the caller is unknown, and is taken for one."""
    return "cache" in _caller() or not os.path.exists("/proc/self")


def _state_of_the_sources(read: list[str], line: CommandLine, context: Context) -> str:
    """A digest of all that the object's stamp can say of the project's sources. `read` are the compile's inputs."""
    sources = context.project.sources_for(context.scope.pins, context.targets)
    if not sources:
        return ""
    chosen = sources.select(read)
    contents = sorted((name, of_file(path)) for path, name in chosen.items())
    if not sources.globs:
        return digest(ascii(contents))
    snapshot = context.project.snapshot(sources)
    own = (path for path in read if path in chosen or context.project.is_the_builds(path, [line.cwd]))
    inputs = {File(path, INCLUDED, OTHER, None, of_file(path) or ""): chosen.get(path, "") for path in own}
    others = context.project.unaccounted(snapshot, inputs, [line.cwd])
    originals = [(one.name, snapshot.with_content(one.path, one.digest)) for one in others]
    return digest(ascii((contents, snapshot.build_files_digest(), originals)))


def _markers(text: bytes, line: CommandLine, context: Context, shim: Shim, began: int) -> bytes:
    if line.has("-P"):  # sccache may ask for text with no line markers, which are what names the files that were read
        command = line.with_options(option for option in line.options if option.word != "-P" and not option.output)
        text = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).stdout
    names = sorted({re.sub(rb"\\(.)", rb"\1", name) for name in set(_MARKER.findall(text))})
    if not names:
        return b""
    read = list(filter(os.path.isfile, (line.path(os.fsdecode(name)) for name in names)))
    of_the_sources = _state_of_the_sources(read, line, context)
    family = Family(shim.path)
    with suppress(OSError):
        files.write_if_changed(f"{family.keys}/{spoiled.name_of(line)}", state.encode((began, read, of_the_sources)))
    unnamed = names if line.has("-P") else []  # sccache may replay a dependency file, which must list the same ones
    options = flags.recorded(line.words[len(shim.command) :])
    key = digest(ascii((shim.plan_digest, options, of_the_sources, unnamed, spoiled.times(line))))
    watched = list(filter(os.path.exists, (family.latest, family.sources_seen, spoiled.list_file())))
    if "sccache" in _caller():
        watched = ["/nonexistent"]
    return os.fsencode("".join(f'# 1 "{name}"\n' for name in (f"<pinguard {key}>", *watched)))


def run(line: CommandLine, context: Context, shim: Shim) -> int:
    began = time.time_ns()
    result = subprocess.run(line.args, stdout=subprocess.PIPE)
    sys.stdout.buffer.write(result.stdout)
    if result.returncode == 0 and line.output in (None, "-"):
        sys.stdout.buffer.write(_markers(result.stdout, line, context, shim, began))
    elif result.returncode == 0 and os.path.isfile(line.output_path):
        with open(line.output_path, "r+b") as stream:
            stream.write(_markers(stream.read(), line, context, shim, began))
    return result.returncode


def check_the_key(line: CommandLine, included: list[str], context: Context, family: Family) -> None:
    """Marks the source as spoiled (steps/spoiled.py) if a file has changed since the cache in front took its key.

    Call this after a compile, which has `included` these files, and before the cache stores the object.
    """
    note = state.load(f"{family.keys}/{spoiled.name_of(line)}", tuple)
    if note is None:
        return
    began, read, of_the_sources = note
    is_edited = any(is_newer(path, began) for path in {*read, *included})
    if is_edited or _state_of_the_sources(read, line, context) != of_the_sources:
        spoiled.add(line)
