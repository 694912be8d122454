"""A compile in a guarded CMake target.

The compiler knows nothing of the stamp, which is appended to the object afterwards. So the same object can get another
stamp later, and a compiler cache can keep it across a bump. Only an object that cannot take a note gets its stamp
through a force-included header, and is compiled again at each move.

Most compiles are plain: a host compiler, flags that have passed before, headers from where they should be, and no
device code. The plan that the configure saved is enough to tell, so the judge is imported only for the others.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from pinguard.command.line import CommandLine
from pinguard.records.check import Conditions
from pinguard.records.record import INCLUDED, File, Record
from pinguard.records.store import Store
from pinguard.sources.selection import Sources
from pinguard.stamps import binary, device, elf, header, reader, writer
from pinguard.stamps.facts import UNACCOUNTED
from pinguard.stamps.recorded import Recorded
from pinguard.stamps.sources import with_sources
from pinguard.stamps.stamp import Stamp
from pinguard.steps import listing, precompiled, runner
from pinguard.steps.caches.compiler_cache import CompilerCache
from pinguard.steps.command_digest import command_digest
from pinguard.steps.evidence.headers import HeaderCheck, PinHeaders
from pinguard.steps.output import DISPOSABLE
from pinguard.steps.recorder import Recorder
from pinguard.steps.sequence import Step
from pinguard.system import files
from pinguard.system.digest import digest
from pinguard.system.folders import SIDECAR
from pinguard.toolchain.baseline import Baseline

if TYPE_CHECKING:  # these import the judge
    from pinguard.steps.evidence.audit import Audit, Context


class CompilePlan(NamedTuple):
    """What the configure has judged once for all the compiles of some targets."""

    stamp: Stamp  # without flags
    now: Conditions
    sources: Sources | None
    baselines: list[Baseline]
    pin_headers: list[PinHeaders]
    project_folders: tuple[str, ...]
    flag_rules: str  # a digest of them; empty if there is none


def _takes_a_note(path: str) -> bool:
    with reader.Opened(path) as opened:
        return opened.view.head().startswith(elf.MAGIC) and reader.describe(opened.view).role != binary.LTO


class Compile(Step):
    verb, protection = "compiling", DISPOSABLE
    store: Store
    cache: CompilerCache

    def __init__(
        self,
        line: CommandLine,
        plan: CompilePlan,
        store: Store,
        scratch: str,
        context: Callable[[], Context],
        unaccounted: Callable[[Iterable[File]], Mapping[File, str]],
    ) -> None:
        """`unaccounted` picks the inputs that may be copies or generated, and gives each a name for the stamp."""
        self._unaccounted = unaccounted
        self.output, self.store = line.output_path, store
        self._line, self._plan, self._scratch, self._context = line, plan, scratch, context
        self._uses_a_header = line.optimizes_at_link or line.is_for_macos or line.has("-S")
        self._header = ""
        self._audit: Audit | None = None
        self._is_restamp = False
        self._embedded: list[str] = []
        self._has_own_device_code = False

    def _now(self, inputs: Iterable[File]) -> Conditions:
        toolchain = self._plan.now.toolchain
        # A precompiled header holds the paths of what it read, so it cannot follow a checkout to another folder.
        holds_paths = self._line.precompiles and any(file.owner in toolchain for file in inputs)
        command = command_digest(self._line, os.environ, {} if holds_paths else toolchain, None)
        return self._plan.now._replace(command=command)

    def now(self, record: Record) -> Conditions:
        return self._now(record.inputs)

    def skip(self, record: Record) -> bool:
        os.utime(self.output)  # a new date is all that the build tool wants
        listing.write_depfile(self._line, record)
        return True

    def _audited(self) -> Audit:
        if self._audit is None:
            from pinguard.steps.evidence import audit, inputs, intent

            line = self._line
            taken = inputs.read(map(line.path, line.sources))
            self._audit = audit.Audit(self._context(), self.output, taken, line.flags)
            self._audit.check(self._audit.check_command(intent.started_by(line, os.environ), ()))
        return self._audit

    def _stamps(self, sources: Recorded | None) -> list[Stamp]:
        if self._audit:  # it may have met a waived finding, or an included or embedded file that has stamps
            return self._audit.stamps_with(sources)
        own = self._plan.stamp._replace(flags=self._line.flags)
        if sources is None or self._plan.sources is None:
            return [own]
        return with_sources(own, self._plan.sources.project, sources)

    def prepare(self) -> None:
        line, plan = self._line, self._plan
        self._recorder = Recorder(self.output, plan.sources, self.store)
        approval = os.path.join(self._scratch, digest(ascii((plan.flag_rules, line.flags))) + ".approved")
        has_new_flags = bool(plan.flag_rules) and not os.path.exists(approval)
        is_generated = any(os.path.exists(line.path(source) + SIDECAR) for source in line.sources)
        if has_new_flags or is_generated or not line.is_host_compiler:
            self._audited()
        if has_new_flags:
            files.write_if_changed(approval, b"")
        self._precompiled = precompiled.require_fresh(line, os.environ, self.store, plan.now.toolchain)
        if self._precompiled.unstamped:
            self._audited().enforce(self._precompiled.unstamped)
        lists_all = listing.lists_all(line) and not self._precompiled.why_unknown
        self.cache = CompilerCache(line, os.environ, self._scratch, plan.now.toolchain, plan.baselines, lists_all)
        if self.earlier and self.earlier.search.rivals:
            self.cache.avoid_direct_mode()

    def run(self) -> int:
        line, args = self._line, list(self._line.args)
        if line.precompiles and self.output.endswith(".pch"):
            args += ["-Xclang", "-fno-pch-timestamp"]  # or clang refuses it once a header has been touched
        if self._uses_a_header:
            self._compiled_in = self._stamps(None)
            self._header = header.write(self._scratch, [stamp.encode() for stamp in self._compiled_in])
            # Last, because gcc uses a precompiled header only if it comes first. Relative, for shared caches.
            args += ["-include", os.path.relpath(self._header)]
        self._is_restamp = False
        self._recorder.start()
        ran = runner.run(line.with_args(args), self._scratch, {"close_fds": False}, self.cache)
        self._listed = listing.headers(line, ran.headers, self._recorder, os.environ)
        self._listed = self._precompiled.added_to(self._listed)
        return ran.result.returncode

    def run_from(self, record: Record) -> None:
        self._is_restamp, self._listed = True, record.paths(INCLUDED)
        self._recorder.start_from(record)
        listing.write_depfile(self._line, record)
        os.utime(self.output)  # for a precompiled header, which gets no stamp

    def baselines(self) -> list[Baseline]:
        return [] if self.cache.saw_no_move else self._plan.baselines

    def _gather_device_code(self) -> bool:
        from pinguard.steps.evidence.device import examine, named_in

        line = self._line
        candidates = named_in(line.words, self._listed or map(line.path, line.sources), line.cwd)
        found = examine(self._audited(), (), candidates, go_past_caches=self.cache.go_past)
        if found is None:
            return False
        self._embedded, self._has_own_device_code = found.origins, found.has_other_images
        listing.add_to_depfile(line, found.origins, self._recorder)
        return True

    def _take_inputs(self) -> bool:
        line, recorder, toolchain = self._line, self._recorder, self._plan.now.toolchain
        recorder.know(self._precompiled.inputs)
        included = [path for path in self._listed or map(line.path, line.sources) if path != self._header]
        named = [*listing.named_files(line, os.environ), *(file.path for file in self._precompiled.inputs)]
        where = listing.where_it_searches(line, os.environ)
        is_steady = recorder.take(toolchain, included=included, embedded=self._embedded, named=named, where=where)
        if self._plan.sources:
            unaccounted = self._unaccounted(recorder.plain_inputs())
            recorder.untraced = {(UNACCOUNTED, name, file.digest) for file, name in unaccounted.items()}
        return is_steady

    def gather(self) -> bool:
        line, plan = self._line, self._plan
        # First, because a list that a cache has replayed may be out of date, and must not be held against the compile.
        if not self._take_inputs() or listing.must_ask_again(self.cache, self._recorder, plan.now.toolchain):
            return False
        search = listing.include_folders(line, os.environ)
        header_check = HeaderCheck(plan.pin_headers, plan.project_folders)
        if not (line.is_host_compiler and header_check.passes(self._listed, search)):
            self._audited().check_headers(self._listed, search)
        if os.path.isfile(self.output) and device.has_traces(self.output):
            return self._gather_device_code() and (not self._embedded or self._take_inputs())
        return True

    def stamp(self) -> bool:
        if self._uses_a_header and self._stamps(None) != self._compiled_in:
            return False
        if self._line.precompiles or not os.path.isfile(self.output):
            return True
        takes_a_note, stamps = _takes_a_note(self.output), self._stamps(self._recorder.sources())
        if not (takes_a_note or self._uses_a_header):  # an option or a wrapper that we do not know has made it so
            self._uses_a_header = True
            return False
        if self._uses_a_header and stamps == self._compiled_in:
            files.remove(self.output + SIDECAR)
        elif writer.is_elf(self.output):
            writer.write_to_object(self.output, stamps, self._is_restamp)
        else:
            writer.write(self.output, stamps, force_sidecar=True)
        return True

    def record(self) -> Record:
        line, recorder, toolchain = self._line, self._recorder, self._plan.now.toolchain
        why_no_skip = (
            ("" if self._listed else "the compiler did not list what it read")
            or self._precompiled.why_unknown
            or listing.why_unlisted(line)
            or recorder.unlisted_input(toolchain, with_clock=True)
            or ("it embeds a device image" if self._embedded else "")
        )
        why_no_restamp = "its stamp is compiled in" if self._uses_a_header else ""
        if self._has_own_device_code:
            why_no_restamp = listing.DEVICE_PASS
        return recorder.record(self._now(recorder.inputs.values()))._replace(
            scratch_files=(self._header,) if self._header else (),
            why_no_skip=why_no_skip,
            why_no_restamp=why_no_restamp,
        )
