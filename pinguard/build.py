"""Building from Python. Each call looks at the toolchain afresh, and takes the pins from its guard."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pinguard.base import files
from pinguard.base.digest import digest
from pinguard.base.errors import PinguardError, warn
from pinguard.base.findings import Report
from pinguard.base.folders import hooks_folder
from pinguard.base.targets import KERNEL
from pinguard.command import response
from pinguard.command.flags import keyed
from pinguard.guard import BYTES, Data, Guard, Path
from pinguard.judge.installed import judge_pin
from pinguard.judge.scope import warn_of_waivers
from pinguard.pins.toolchain import Toolchain
from pinguard.steps import plan, runner
from pinguard.steps.audit import Context, context_of
from pinguard.steps.folder_step import StepWithFolders
from pinguard.steps.job import Job
from pinguard.steps.wrap import line_of, only_asks

if TYPE_CHECKING:
    import pathlib

__all__ = ["build_ext", "cached", "check", "cmake_dir", "derive", "invalidate", "key", "shim", "sync", "wrap"]


def _words(value: Iterable[Path], what: str) -> list[str]:
    if isinstance(value, (str, bytes, os.PathLike)):
        raise PinguardError(f"{what} must be a list, not one string")
    return [os.fspath(word) for word in value]


def _paths(value: Iterable[Path], what: str) -> list[str]:
    """The paths with ~ expanded. This is for paths that are given to pinguard: a command's words stay as they are."""
    return [os.path.expanduser(word) for word in _words(value, what)]


def _run_options(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("shell") or options.get("executable"):
        raise PinguardError("pinguard must see the program and its arguments: shell= and executable= would hide them")
    if not options.get("cwd"):
        return options
    cwd = os.path.expanduser(options["cwd"])
    if not os.path.isdir(cwd):
        raise PinguardError(f"cwd={cwd} is no folder; create it, or correct the path")
    return {**options, "cwd": cwd}


def _context(guard: Guard, artifact: str) -> Context:
    return context_of(guard._scope, artifact, Toolchain(guard._scope.roots))


def _plan(guard: Guard, artifact: str) -> plan.Plan:
    context = _context(guard, artifact)
    return plan.for_targets(context.scope, context.targets, context.toolchain)


def check(guard: Guard, artifact: str = KERNEL) -> Report:
    """The report that a build of this target would be refused with. Never raises over the toolchain."""
    report = guard._scope.report(_plan(guard, artifact).findings)
    warn_of_waivers(report)
    return report


def key(guard: Guard, flags: Iterable[Path] = (), artifact: str = KERNEL) -> str:
    """One digest of the target, its observed toolchain and `flags`. Raises `Rejected` where a build would."""
    planned = _plan(guard, artifact)
    guard._scope.enforce(planned.findings)
    words = response.expand(_words(flags, "flags"), os.getcwd())[0]
    roots = {root: name for name, seen in planned.used.items() for root in (seen.location, seen.root)}
    return digest(planned.digest + ascii(keyed(words, {guard._scope.pins.folder: "project", **roots})))


def wrap(
    guard: Guard,
    command: Sequence[Path],
    *,
    artifact: str = KERNEL,
    output: Path | None = None,
    inputs: Iterable[Path] = (),
    sidecar: bool = False,
    reuse: bool = False,
    scratch: Path | None = None,
    stateless: bool = False,
    **options: Any,
) -> subprocess.CompletedProcess[Any]:
    """Runs one build step and stamps what it wrote. `options` and the result are those of `subprocess.run`.

    With `reuse`, the command is skipped if its output is already what it would write. The `output` and the `inputs` may
    be folders. `scratch` is a folder in which the command keeps state, and `stateless` says that it keeps none.
    """
    options = _run_options(options)
    must_succeed = options.pop("check", False)
    output, scratch = os.path.expanduser(output or ""), os.path.expanduser(scratch or "")
    line = line_of(_words(command, "command"), options)
    if only_asks(line) and not output:
        result = runner.plainly(line.args, options)
    else:
        job = Job(line, options, output, _paths(inputs, "inputs"), sidecar=sidecar, reuse=reuse)
        result = StepWithFolders(job, _context(guard, artifact), scratch, stateless).perform().result
    if must_succeed:
        result.check_returncode()
    return result


def cached(
    guard: Guard,
    command: Sequence[Path],
    *,
    cache: Path | None = None,
    artifact: str = KERNEL,
    inputs: Iterable[Path] = (),
    max_size: int | str | None = None,
    source: str | bytes | None = None,
    **options: Any,
) -> pathlib.Path:
    """The stamped output of `command` in the kernel cache. The command runs only on a miss.

    Its -o gives the file's name, and nothing is written there. With `source`, that text is compiled, and the command's
    one source file gives only its name. `options` are those of `subprocess.run`.
    """
    # Late, because `pinguard wrap` imports this module for each compile.
    import pathlib

    from pinguard.kernels.cached import cached as look_up_or_make

    if not isinstance(source, (str, bytes, type(None))):
        raise PinguardError("source must be the text itself, as str or bytes")
    options = _run_options(options)
    options.pop("check", None)
    job = Job(line_of(_words(command, "command"), options), options, inputs=_paths(inputs, "inputs"))
    return pathlib.Path(look_up_or_make(guard._scope, artifact, job, os.fsdecode(cache or ""), max_size, source).path)


def shim(guard: Guard, compiler: Path | Sequence[Path], *, artifact: str = KERNEL) -> str:
    """The path of a program that behaves as `compiler`, with each compile and link guarded.

    The program is valid only for the current toolchain.
    """
    from pinguard.shims.shim import write

    words = [compiler] if isinstance(compiler, (str, os.PathLike)) else compiler
    return write(guard._scope, artifact, _words(words, "compiler"))


def build_ext(guard: Guard, base: type | None = None) -> type:
    """A subclass of `base`, by default setuptools' build_ext, that guards every extension as a runtime."""
    from pinguard.shims.extensions import guarded

    return guarded(guard._scope, base or import_module("setuptools.command.build_ext").build_ext)


def derive(
    guard: Guard,
    output: Path,
    data: Data | str,
    inputs: Iterable[Path | Data] = (),
    *,
    artifact: str = KERNEL,
    sidecar: bool = False,
) -> None:
    """A step done in Python: checks `inputs`, writes `data` to `output`, and carries their stamps over."""
    from pinguard.steps.derive import derive as write

    if isinstance(inputs, (str, os.PathLike, *BYTES)):
        raise PinguardError("inputs must be a list, not one string")
    taken = [bytes(one) if isinstance(one, BYTES) else files.absolute(os.path.expanduser(one)) for one in inputs]
    content = data.encode() if isinstance(data, str) else bytes(memoryview(data))
    write(_context(guard, artifact), files.absolute(os.path.expanduser(output)), content, taken, sidecar)


def sync(guard: Guard, timeout: float | None = None, *, adopt: bool = False) -> dict[str, str]:
    """Makes the checkout of each git pin exist, and returns the folders by pin.

    With `adopt`, a clean checkout at a pin's `path` that something else has made is taken over.
    """
    from pinguard.pins.sync import ensure, git_pins, take_over

    scope = guard._scope
    folders: dict[str, str] = {}
    for pin in git_pins(scope.pins, scope.platforms, scope.features):
        if adopt:
            take_over(pin)
        folder = ensure(pin, Toolchain(scope.roots), timeout)
        folders.setdefault(pin.name, folder)
        in_use = Toolchain(scope.roots).observe(pin)
        if in_use.location != folder:
            problem = f"builds will take {pin.name} from {in_use.location} (from {in_use.origin}), not from {folder}"
            warn(f"{problem}; check the pinned commit out there, or point that setting at the new folder")
            in_use = Toolchain({pin.name: folder}).observe(pin)
        scope.enforce(judge_pin(pin, in_use))
    return folders


def invalidate(build_dir: Path, dry_run: bool = False) -> list[str]:
    """Drops what moved pins made stale in a CMake build folder. Returns one line for each cause and removal."""
    from pinguard.cmake import invalidate as invalidation

    return invalidation.invalidate(os.path.expanduser(build_dir), dry_run)


def cmake_dir() -> str:
    """The folder for -DPinguard_DIR."""
    return hooks_folder()
