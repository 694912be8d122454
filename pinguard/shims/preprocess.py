"""Keeping a compiler cache in front of a shim from replaying an object whose stamp is out of date.

Such a cache keys by the preprocessed text, which need not change with the toolchain, a flag or a comment. So the text
that it asks for gets more line markers. One is a digest of the stamp, with its sources. The others name files that
change with the toolchain and the sources, which ccache's direct mode then checks like headers.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys

from pinguard.command import flags
from pinguard.command.line import CommandLine
from pinguard.records.record import INCLUDED, OTHER, File
from pinguard.shims.shim import Shim
from pinguard.sources.names import CODE, COMPILED
from pinguard.sources.selection import Sources
from pinguard.sources.snapshot import Snapshot
from pinguard.steps.evidence.audit import Context
from pinguard.system import files
from pinguard.system.digest import digest, of_file

_MARKER = re.compile(rb'^# \d+ "(.*)"', re.MULTILINE)


def is_for_a_cache() -> bool:
    """Without /proc, anyone may be one."""
    try:
        return "cache" in os.path.basename(os.readlink(f"/proc/{os.getppid()}/exe"))
    except OSError:
        return not os.path.exists("/proc/self")


def _state_of_the_sources(read: list[str], line: CommandLine, context: Context, sources: Sources) -> object:
    """All that the stamp can say of the sources. Which untraced files count shows only after the compile."""
    snapshot, chosen = Snapshot(sources), sources.select(read)
    inputs = {File(path, INCLUDED, OTHER, "", ""): chosen.get(path, "") for path in read if os.path.isfile(path)}
    own = {file: name for file, name in inputs.items() if name or context.project.is_the_builds(file.path, [line.cwd])}
    with_code = any(one.is_generated for one in context.project.unaccounted(snapshot, own, [line.cwd]))
    others = [name for name in snapshot.names if (with_code or not name.endswith(CODE)) and snapshot.digest(name)]
    return (
        sorted((name, of_file(path)) for path, name in chosen.items()),
        [(name, snapshot.digest(name)) for name in others],
        [name for name in snapshot.names if name.endswith(COMPILED)],
    )


def _with_line_markers(line: CommandLine) -> bytes:
    """sccache 0.4 asks for text without them, by -P. They are what names the files that were read."""
    command = line.with_options(option for option in line.options if option.word != "-P" and not option.output)
    return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).stdout


def _markers(text: bytes, line: CommandLine, context: Context, shim: Shim) -> bytes:
    text = _with_line_markers(line) if line.has("-P") else text
    names = {re.sub(rb"\\(.)", rb"\1", name) for name in set(_MARKER.findall(text))}
    if not names:
        return b""
    sources, read = context.project.sources(context.scope.pins), [line.path(os.fsdecode(name)) for name in names]
    state = sources and _state_of_the_sources(read, line, context, sources)
    key = digest(ascii((shim.plan_digest, flags.recorded(line.words[len(shim.command) :]), state)))
    watched = filter(os.path.exists, (shim.latest, shim.sources_seen))
    return os.fsencode("".join(f'# 1 "{name}"\n' for name in (f"<pinguard {key}>", *watched)))


def run(line: CommandLine, context: Context, shim: Shim) -> int:
    result = subprocess.run(line.args, stdout=subprocess.PIPE)
    sys.stdout.buffer.write(result.stdout)
    if result.returncode == 0 and line.output in (None, "-"):
        sys.stdout.buffer.write(_markers(result.stdout, line, context, shim))
    elif result.returncode == 0 and os.path.isfile(line.output_path):
        markers = _markers(files.read_bytes(line.output_path, 1 << 30), line, context, shim)
        with open(line.output_path, "ab") as stream:
            stream.write(markers)
    return result.returncode
