"""Keeping a compiler cache in front of a shim from replaying an object whose stamp is out of date.

Such a cache keys by the preprocessed text, which need not change with the toolchain, a flag or a comment. So the text
that it asks for gets two more line markers. One is a digest of the stamp, with its sources. The other names a file that
changes with the toolchain, which ccache's direct mode then checks like a header.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys

from pinguard.command import flags
from pinguard.command.line import CommandLine
from pinguard.shims.shim import Shim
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


def _markers(text: bytes, line: CommandLine, context: Context, shim: Shim) -> bytes:
    names = {re.sub(rb"\\(.)", rb"\1", name) for name in set(_MARKER.findall(text))}
    sources = context.project.sources(context.scope.pins)
    chosen = sources.select(line.path(os.fsdecode(name)) for name in names) if sources else {}
    contents = sorted((name, of_file(path)) for path, name in chosen.items())
    key = digest(ascii((shim.plan_digest, flags.recorded(line.words[len(shim.command) :]), contents)))
    return os.fsencode(f'# 1 "<pinguard {key}>"\n# 1 "{shim.latest}"\n') if names else b""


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
