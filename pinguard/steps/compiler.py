"""Running a wrapped command: with the toolchain in the compiler cache's key, and a list of what it read."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from typing import Any

from pinguard.command import depfile, flags
from pinguard.command.line import CommandLine
from pinguard.system import files
from pinguard.system.digest import digest
from pinguard.system.folders import cache_folder

_REFUSALS = ("-MD", "-MF", "unknown option", "unknown argument", "unrecognized", "unsupported option")


def scratch_folder() -> str:
    folder = os.path.join(cache_folder(), "states")
    try:
        os.makedirs(folder, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass
    import atexit
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="pinguard-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def keyed_environment(base: Mapping[str, str], line: CommandLine, state: str, folder: str) -> dict[str, str]:
    """`base`, changed so that ccache and sccache keep each `state` apart."""
    path = os.path.join(folder, digest(state))
    files.write_if_changed(path, state.encode())
    extra = base.get("CCACHE_EXTRAFILES")
    ccache = next((word for word in line.launchers if os.path.basename(word) == "ccache"), None)
    if extra is None and ccache:  # the variable would hide the same setting in ccache.conf
        try:
            asked = subprocess.run([ccache, "-k", "extra_files_to_hash"], capture_output=True, env=base, cwd=line.cwd)
            extra = os.fsdecode(asked.stdout).strip()
        except OSError:
            pass  # running the command itself will say so
    return {
        **base,
        "CCACHE_EXTRAFILES": os.pathsep.join(filter(None, (extra, path))),
        "SCCACHE_C_CUSTOM_CACHE_BUSTER": base.get("SCCACHE_C_CUSTOM_CACHE_BUSTER", "") + digest(state),
    }


def _text(output: str | bytes | None) -> str:
    return os.fsdecode(output or "")


def _listed_separately(line: CommandLine, options: dict[str, Any]) -> list[str] | None:
    """With several sources each one's list overwrites the last, so the preprocessor is asked for all."""
    dropped = ("-MF", "-MT", "-MQ", "-Wp,-M", *flags.DEPENDENCY_SWITCHES)
    kept = [
        word
        for option in line.options
        if not flags.output_of(option) and option[0] != "-c" and not option[0].startswith(dropped)
        for word in option
    ]
    command = [*line.launchers, line.program, *kept, "-M", "-w"]
    result = subprocess.run(command, capture_output=True, cwd=line.cwd, env=options["env"], stdin=subprocess.DEVNULL)
    return None if result.returncode else depfile.parse(os.fsdecode(result.stdout)) or None


def run(
    line: CommandLine, scratch: str, options: dict[str, Any]
) -> tuple[subprocess.CompletedProcess[Any], list[str] | None]:
    """Runs the command. For a compiler, also returns the files that it read, if it can tell."""
    if not line.sources or not line.takes_compiler_options:
        return subprocess.run(line.args, **options), None
    if len(line.sources) > 1:
        result = subprocess.run(line.args, **options)
        return result, None if result.returncode else _listed_separately(line, options)

    args, listing = depfile.request(line, scratch)
    # Some compilers refuse -MD. That shows in their errors, which the user then need not see.
    listens = not line.is_host_compiler and not options.get("capture_output") and options.get("stderr") is None
    try:
        files.remove(listing)
        result = subprocess.run(args, **({**options, "stderr": subprocess.PIPE} if listens else options))
        read = depfile.read(listing)
    finally:
        files.remove(scratch)
    said = _text(result.stderr or result.stdout)
    if result.returncode and args != line.args and not line.is_host_compiler and any(w in said for w in _REFUSALS):
        return subprocess.run(line.args, **options), None
    if listens:
        os.write(2, os.fsencode(result.stderr))
        result.stderr = None
    return result, read
