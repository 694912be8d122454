"""setuptools' build_ext, or a subclass of it, with shims for compilers.

setuptools trusts what earlier builds left by its dates, so those files are reviewed first.
"""

from __future__ import annotations

import filecmp
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from pinguard.base import files, state
from pinguard.base.disk import Disk
from pinguard.base.errors import PinguardError, ProgramMissing, warn
from pinguard.base.folders import is_installed
from pinguard.base.targets import RUNTIME
from pinguard.binaries import reader
from pinguard.command.line import CommandLine
from pinguard.freshness.check import FOREIGN, FRESH
from pinguard.freshness.outputs import Outputs
from pinguard.freshness.record import FAILED, NAMED, SOURCE, File, Record, describe
from pinguard.freshness.snapshot import Snapshot
from pinguard.freshness.sources import Sources
from pinguard.freshness.store import Store
from pinguard.judge.scope import Scope
from pinguard.pins import kinds
from pinguard.pins.toolchain import Toolchain
from pinguard.shims import shim
from pinguard.shims.shim_project import ShimStore
from pinguard.steps import plan
from pinguard.steps.audit import context_of

_SETUP_FILES = ("setup.py", "setup.cfg", "pyproject.toml")
_SETUP_ENDINGS = (".py", ".cfg", ".toml")


def _is_built_by_a_shim(path: str) -> bool:
    """Whether the file has a runtime's stamp. A kernel that setup.py has put among the objects has none."""
    return reader.has_stamps(path) and any(stamp.artifact == RUNTIME for stamp in reader.read_file(path).stamps)


def _sources(scope: Scope) -> Sources | None:
    context = context_of(scope, RUNTIME, Toolchain(scope.roots))
    return context.project.sources_for(scope.pins, context.targets)


class _SetuptoolsOutputs(Outputs):
    def is_the_build_tools(self, path: str) -> bool:
        """Whether a shim built the file. Only objects and extensions in setuptools' own folders are asked about."""
        return _is_built_by_a_shim(path)


def _renew(scope: Scope, folder: str, extensions: Iterable[str], store: Store) -> bool:
    """Has setuptools ask for every step that is not fresh. Returns whether it will ask for a link.

    `folder` has the objects of earlier builds. Raises `Rejected` where a build would.
    """
    planned, sources = plan.for_targets(scope, scope.targets(RUNTIME), Toolchain(scope.roots)), _sources(scope)
    scope.enforce(one for one in scope.report(planned.findings).findings if not one.waived)
    now = planned.now._replace(build_files=Snapshot.take(sources).build_files_digest() if sources else "")
    outputs, will_link = _SetuptoolsOutputs(Disk()), False

    def record_of(path: str) -> Record:
        return store.load(path) or Record.unfinished(path, FAILED)

    def is_fresh(record: Record) -> bool:
        """Whether the output is fresh. If it is not, it is removed or backdated, so that setuptools asks for it."""
        action = outputs.drop_or_backdate(record, now).action
        if action == FOREIGN:
            outputs.drop(record)
        return action == FRESH

    paths = (os.path.abspath(f"{folder}/{name}") for name in Disk().files_below(folder) if name.endswith(".o"))
    objects = {path: is_fresh(record_of(path)) for path in paths if _is_built_by_a_shim(path)}
    for record in map(record_of, extensions):
        own = [file.path for file in record.inputs if file.path in objects]
        if not (is_fresh(record) and all(map(objects.get, own)) and planned.still_passes(scope, record.output.path)):
            will_link = True
            outputs.drop(record)
            for path in own:  # setuptools compiles all of an extension or nothing
                outputs.ask_for(path)  # the shim then knows why it is asked, and keeps the code
    return will_link


def _shimmed(scope: Scope, command: list[str]) -> list[str]:
    """`command` with a shim in place of the compiler and its launchers.

    A launcher such as ccache is run by the shim. There it still gets hits after a move back to an earlier toolchain.
    """
    length = min(len(CommandLine([*command, "-c"], os.getcwd(), kinds.ROLES).launchers) + 1, len(command))
    try:
        return [shim.write(scope, RUNTIME, command[:length]), *command[length:]]
    except ProgramMissing:  # setuptools names g++ where only clang is installed, and fails by itself if it needs that
        return command


def _as_cxx(command: list[str]) -> dict[str, str]:
    """The environment variables that make torch run `command` as its compiler.

    Some releases of torch quote $CXX and some do not, so a shim whose path needs quotes is found through PATH.
    """
    if shlex.quote(command[0]) == command[0]:
        return {"CXX": shlex.join(command)}
    folder, name = os.path.split(command[0])
    return {"CXX": shlex.join([name, *command[1:]]), "PATH": folder + os.pathsep + os.environ.get("PATH", os.defpath)}


@contextmanager
def _shims(scope: Scope, compiler: Any, store: ShimStore, decided_by: dict[str, list[File]]) -> Iterator[None]:
    """Puts shims in place of the compilers while the block runs.

    setuptools runs the commands of `compiler`. Under Ninja, torch runs $CXX. So both are replaced.
    """
    names = [name for name in compiler.executables if name.startswith(("compiler", "linker"))]
    commands = {name: getattr(compiler, name) for name in names}
    variables = _as_cxx(_shimmed(scope, shlex.split(os.environ.get("CXX") or "c++")))
    variables[shim.BUILD_EXT] = state.encode(shim.Told(store.folder, decided_by)).decode()
    before = {name: os.environ[name] for name in variables if name in os.environ}
    try:
        for name, command in commands.items():
            setattr(compiler, name, command and _shimmed(scope, command))
        os.environ.update(variables)
        yield
    finally:
        vars(compiler).update(commands)
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def _setup_files(scope: Scope, known: dict[str, File]) -> dict[str, File]:
    """The sources among setup.py, its settings and the modules that it has imported so far.

    Each is hashed when it is first seen, since a later edit changes nothing in this build.
    """
    sources = _sources(scope)
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    paths = (path for path in (*_SETUP_FILES, *modules) if isinstance(path, str) and path.endswith(_SETUP_ENDINGS))
    own = (path for path in map(os.path.abspath, paths) if not is_installed(path) and os.path.isfile(path))
    chosen = sources.select(own) if sources else {}
    return {path: known.get(path) or describe(path, NAMED, SOURCE, Disk()) for path in chosen}


def _warn_if_hidden(path: str) -> None:
    stem = os.path.join(os.path.dirname(path), os.path.basename(path).partition(".")[0])
    first = next(filter(os.path.isfile, (stem + suffix for suffix in EXTENSION_SUFFIXES)), path)
    if first != path and path.removeprefix(stem) in EXTENSION_SUFFIXES:
        warn(f"Python imports {first} in place of the new {os.path.basename(path)}; remove it")


def _rebuild_libraries(scope: Scope, command: Any, store: ShimStore, is_due: bool) -> None:
    """Builds the C libraries of `setup(libraries=...)` again, through shims.

    setuptools has made them already, by dates and with its own compiler. `is_due` says that some extension is out of
    date. The same change may have given the libraries other macros, so their steps are asked for too.
    """
    if not command.distribution.has_c_libraries():
        return
    clib = command.get_finalized_command("build_clib")
    for name, info in clib.libraries:
        objects = list(filter(os.path.isfile, clib.compiler.object_filenames(info["sources"], False, clib.build_temp)))
        if is_due or not all(map(reader.has_stamps, objects)):
            # `ar` would keep the member of a source that is gone, and setuptools a file of the same second.
            files.remove(clib.compiler.library_filename(name, output_dir=clib.build_clib))
            for path in objects:
                files.backdate(path)
    with _shims(scope, clib.compiler, store, {}):
        clib.build_libraries(clib.libraries)


def guarded(scope: Scope, base: Any) -> type:
    imported_first = _setup_files(scope, {})

    class build_ext(base):  # type: ignore[misc]  # the class's name is the command's
        def run(self) -> None:
            super().run()
            for one in self.extensions or ():
                _warn_if_hidden(self.get_ext_fullpath(one.name))

        def copy_file(self, infile: str, outfile: str, *args: Any, **options: Any) -> Any:
            """Copies an extension for --inplace if it differs. setuptools would keep any file that is not older."""
            if os.fspath(outfile).endswith(tuple(EXTENSION_SUFFIXES)) and os.path.isfile(outfile):
                if filecmp.cmp(infile, outfile, shallow=False):
                    return outfile, False  # left alone, so that a process that has loaded it still passes its checks
                files.backdate(outfile)
            return super().copy_file(infile, outfile, *args, **options)

        def build_extensions(self) -> None:
            outputs = [os.path.abspath(self.get_ext_fullpath(one.name)) for one in self.extensions]
            try:
                store = ShimStore(os.path.abspath(os.path.join(self.build_temp, "pinguard")))
                store.forget_what_is_gone()
                if self.distribution.has_c_libraries():
                    # This does nothing if `build` has run it. Without it, an old archive would be linked all the same.
                    self.run_command("build_clib")
                will_link = _renew(scope, self.build_temp, outputs, store)
                if any(os.path.isfile(path) and not reader.has_stamps(path) for path in outputs):
                    self.force = self.compiler.force = True
                _rebuild_libraries(scope, self, store, is_due=will_link)
                setup_files = list(_setup_files(scope, imported_first).values())
                with _shims(scope, self.compiler, store, dict.fromkeys(outputs, setup_files)):
                    super().build_extensions()
            except PinguardError as error:  # setuptools prints its own errors without a traceback
                raise import_module("setuptools.errors").CompileError(str(error)) from None

    return build_ext
