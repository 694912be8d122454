"""Any command as a step. Its stamps are appended to what it wrote.

Where its record goes depends on who asks. With `reuse` it lies beside the output. Under CMake, a shim or `build_ext` it
lies in that build's store. A plain `wrap` keeps none, except of a precompiled header.
"""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from pinguard.checking.checker import Batch, Checker
from pinguard.checking.scope import warn_of_waivers
from pinguard.command import redirect
from pinguard.records.check import Conditions
from pinguard.records.record import INCLUDED, LINKED, Record
from pinguard.records.store import Store
from pinguard.stamps import header, reader
from pinguard.steps import hand_edits, listing, plan, precompiled, runner, surroundings
from pinguard.steps.caches.compiler_cache import CompilerCache
from pinguard.steps.command_digest import command_digest
from pinguard.steps.evidence import compiled, device, inputs, linked
from pinguard.steps.evidence.audit import Audit, Context
from pinguard.steps.evidence.intent import Intent
from pinguard.steps.evidence.named import NamedFiles
from pinguard.steps.job import Job
from pinguard.steps.output import EDITED, HELD, STAGED, staged
from pinguard.steps.recorder import Recorder
from pinguard.steps.sequence import Step
from pinguard.steps.untraced import Untraced
from pinguard.system import files
from pinguard.system.disk import lstat
from pinguard.toolchain.baseline import Baseline
from pinguard.values.errors import Unreadable


class Wrap(Step):
    result: subprocess.CompletedProcess[Any]
    audit: Audit
    recorder: Recorder
    _headers: list[str] | None
    _lacks_device_headers = False
    cache: CompilerCache
    input_folders: Sequence[str] = ()  # if there are any, a script reads these and not all of `sources`

    def __init__(self, context: Context, job: Job, options: dict[str, Any]) -> None:
        """`options` are the keywords of subprocess.run, without `check`."""
        line = self._line = job.line(options.get("cwd"))
        output = self.output = line.path(job.output) if job.output else line.output_path
        self._context, self._job, self._options = context, job, options
        self._environment = runner.environment_of(options)
        self.sources = context.project.sources(context.scope.pins)
        self.result = runner.skipped(job.command, options)
        self.has_written = self.met_a_waiver = False
        self.contents_before: Mapping[str, str] = {}  # the digests of inputs that the caller has hashed already
        if line.sources and line.takes_compiler_options:
            self.verb = "compiling"
        elif line.links:
            self.verb = "linking"
        if job.reuse:
            self.store = Store()
        elif not job.is_part:
            self.store = context.project.store
        self.is_shared = not context.project.orders_its_steps
        self.must_write = not job.is_part
        self.leaves_its_record = line.precompiles and line.output_path == output
        self._adds_to_archive = inputs.adds_to_archive(line, output)
        is_edited_in_place = line.edits_in_place and output in inputs.named_on(line)
        if output in map(line.path, job.inputs) or self._adds_to_archive or is_edited_in_place:
            self.protection = EDITED
        elif self.is_shared and line.output_path == output and redirect.is_safe(line):
            self.protection = STAGED

    @cached_property
    def beyond_the_command(self) -> object:
        """What else goes into the digest of the command."""
        job, line, environment = self._job, self._line, self._environment
        named = job.output, list(job.inputs), list(job.depends), [file.path for file in job.decided_by]
        around = []
        if job.reuse:
            around = surroundings.in_words(line, environment, self._options) + surroundings.variables(line, environment)
        return named, job.sidecar, self._options.get("input"), job.reuse, around

    def with_command(self, now: Conditions) -> Conditions:
        command = command_digest(self._line, self._environment, now.toolchain, self.beyond_the_command)
        return now._replace(command=command, dated_by=None if self._job.reuse else self._job.dated_by)

    def now(self, record: Record) -> Conditions:
        """The pins that the record rests on are observed, and no other. One that is absent is judged by its pin."""
        scope, targets, toolchain = self._context.scope, self._context.targets, self._context.toolchain
        unused = [name for name, install in record.toolchain.items() if install is None]
        absent = [name for name in plan.absent(scope, targets, toolchain, unused) if name in record.toolchain]
        self._planned = plan.for_targets(scope, targets, toolchain, without=(*unused, *absent))
        # The command still names the folder of an absent checkout.
        installs = {
            name: one._replace(fingerprint="") for name, one in record.toolchain.items() if one and name in absent
        }
        return self.with_command(self._planned.now._replace(toolchain={**installs, **self._planned.now.toolchain}))

    def read_output(self, path: str, batch: Batch) -> None:
        with reader.Opened(path) as opened:
            batch.add(files.shown(path), opened.read(), opened.view)

    def passes(self, path: str) -> bool:
        """For a fresh output, after `now`. A rule or a waiver may have changed, which no record shows."""
        scope, planned = self._context.scope, self._planned
        batch = Batch(Checker(scope, {name: seen for name, seen in planned.used.items() if seen.identity}), deep=True)
        try:
            self.read_output(path, batch)
        except Unreadable:
            return False
        report = scope.report([*planned.findings, *batch.findings])
        if report.ok:
            warn_of_waivers(report)
            self.met_a_waiver = bool(report.findings)
        return report.ok

    def skip(self, record: Record) -> bool:
        if not self.passes(self.output):
            return False
        listing.write_depfile(self._line, record)
        if not self._job.reuse:
            os.utime(self.output)  # a new date is all that the build tool wants
        return True

    def prepare(self) -> None:
        line, output, context = self._line, self.output, self._context
        self.recorder = Recorder(output, self.sources, self.store or context.project.store)
        self.recorder.saw_before(self.contents_before)
        self._untraced = self.sources and Untraced(context.project, self.sources, output, self.earlier)
        self._scratch = context.scratch or runner.scratch_folder()
        intent = self._intent = Intent(line, self._environment, output)
        written = staged(output) if self.protection == STAGED else output
        reads_its_output = self.protection == EDITED and not self._adds_to_archive
        self._named = NamedFiles(line, self._job, "" if reads_its_output else output, intent.compiles)
        audit = self.audit = Audit(context, written, self._named.sure_inputs, intent.flags, intent.generator, output)
        if intent.script_compiles:
            audit.use_every_pin()
        audit.check(audit.check_command(intent.started, self._named.paths))
        for run in intent.runs:
            if not run.is_resolved:
                problem = f"the script changes its own environment, so which {run.name} it runs is unknown"
                fix = f"name {run.name} by its full path, or set the environment outside the step"
                audit.lacks_evidence(problem, fix)
        toolchain = audit.now().toolchain
        self._precompiled = precompiled.require_fresh(line, self._environment, context.project.store, toolchain)
        audit.enforce(self._precompiled.unstamped)
        lists_all = line.is_known_tool and listing.lists_all(line) and not self._precompiled.why_unknown
        environment = {**self._environment, HELD: output}
        self.cache = CompilerCache(line, environment, self._scratch, toolchain, audit.baselines(), lists_all)
        if self.earlier and self.earlier.search.rivals:
            self.cache.avoid_direct_mode()
        self._header, self._device_code, self._headers = "", device.DeviceCode([]), None
        if self._untraced and surroundings.is_a_script(line):
            self._untraced.hash_before_a_script()
        if self.protection != EDITED:
            hand_edits.keep_a_copy(output)

    def run(self) -> int:
        line, args = self._line, self._line.args
        if self.protection == STAGED:
            args = redirect.to(line, staged(line.output or ""))
        if self._intent.compiles and line.is_for_macos and line.takes_compiler_options:  # Mach-O takes no note later
            self._header = header.write(self._scratch, [stamp.encode() for stamp in self.audit.stamps()])
            args = [*args, "-include", self._header]
        self._is_restamp = False
        self.recorder.start()
        self._began, output_before = time.time_ns(), lstat(self.output)
        ran = runner.run(line.with_args(args), self._scratch, self._options, self.cache)
        self._headers = listing.headers(line, ran.headers, self.recorder, self._environment)
        self._headers = self._precompiled.added_to(self._headers)
        self._lacks_device_headers = ran.lacks_device_headers
        self._linked, self.result = ran.linked or [], ran.result
        self.result.args = self._job.command
        if self.result.returncode == 0:
            self.audit.note_output()
            self.audit.take(self._named.further_inputs(has_new_output=lstat(self.output) != output_before))
        return self.result.returncode

    def run_from(self, record: Record) -> None:
        self._is_restamp, self._began = True, time.time_ns()
        self._headers, self._linked = record.paths(INCLUDED), record.paths(LINKED)
        self.recorder.start_from(record)
        listing.write_depfile(self._line, record)

    def baselines(self) -> list[Baseline]:
        return self.audit.baselines()

    def named(self) -> list[str]:
        """The files that the command names, and those that it turned out to read."""
        return [*self._named.paths, *self._named.given, *(self._headers or ())]

    def gather(self) -> bool:
        line, audit = self._line, self.audit
        # First, because a list that a cache has replayed may be out of date, and must not be held against the compile.
        if self._headers and self.cache.may_have_answered:
            self.take_inputs()
            if listing.must_ask_again(self.cache, self.recorder, audit.now().toolchain):
                return False
        compiled.judge(audit, line, self._intent, self._headers, listing.include_folders(line, self._environment))
        if self._headers and self._lacks_device_headers:
            problem = "the compiler did not report the headers of its device pass, so which it read is unknown"
            audit.lacks_evidence(problem, "use a compiler that is based on clang, and let CC_PRINT_HEADERS reach it")
        if self._adds_to_archive:
            audit.take(inputs.kept_members(self.output, audit.binaries))
        vouched = linked.gather(audit, line, self._linked, self._named.paths, self._began)
        candidates = chain(self.named(), device.named_in(line.words, self.named(), line.cwd))
        go_past = None if line.links and not line.sources else self.cache.go_past
        found = device.examine(audit, vouched, candidates, bool(self._linked) or not line.links, go_past)
        if found is None:
            return False
        self._device_code = found
        if not line.links and self._context.project.orders_its_steps:
            listing.add_to_depfile(line, found.origins, self.recorder)
        return self.take_inputs() if self.store or self.sources or self._job.is_part or self.leaves_its_record else True

    @property
    def _is_script(self) -> bool:
        """Whether the command may have read files that nothing names."""
        line = self._line
        is_unlisted = self._intent.compiles and not (self._headers or line.takes_ir)
        is_unlisted = is_unlisted or self._lacks_device_headers
        return is_unlisted or not (line.is_known_tool or line.role or self._headers or self._linked)

    def take_inputs(self) -> bool:
        line, recorder, toolchain = self._line, self.recorder, self.audit.now().toolchain
        recorder.know((*self._precompiled.inputs, *self._job.decided_by))
        named = [*self.named(), *self.audit.binaries, *listing.named_files(line, self._environment)]
        named += inputs.programs(line, self._environment)
        named += reader.thin_members_among((*named, *self._linked))
        named = list(filter(os.path.isfile, named))
        named += (file.path for file in (*self._precompiled.inputs, *self._job.decided_by))
        is_steady = recorder.take(
            toolchain,
            included=(path for path in self._headers or () if path != self._header),
            embedded=self._device_code.origins if self._intent.compiles else (),
            linked=self._linked,
            named=(path for path in named if path != self._header),
            where=listing.where_it_searches(line, self._environment) if self._headers else None,
            can_repeat=self.protection != EDITED,
        )
        if self._untraced:
            self._take_untraced(self._untraced)
        self.audit.sources = recorder.sources()
        return is_steady

    def _take_untraced(self, untraced: Untraced) -> None:
        line, recorder = self._line, self.recorder
        if self.input_folders and (self._is_script or self._job.reuse):
            recorder.untraced = untraced.copies_only(recorder, line.cwd) | untraced.of_folders(self.input_folders)
        elif self._job.reuse and not self._is_script:
            recorder.untraced = untraced.copies_only(recorder, line.cwd)
        else:
            recorder.untraced = untraced.facts(recorder, self.audit.input_stamps(), line.cwd, self._is_script)
            recorder.untraced |= untraced.of_folders(self.input_folders)
        for folder in untraced.uncovered(self.input_folders):
            problem = f"`sources` does not cover {files.shown(folder)}, so a load will not notice an edit in it"
            self.audit.warn_or_refuse(problem, "add that folder to `sources` by its own path")
        if self._intent.compiles and (source := untraced.unrecorded(map(line.path, line.sources), recorder)):
            problem = f"{files.shown(source)} lies outside the project, so a load will not notice an edit of it"
            self.audit.warn_or_refuse(problem, "add it to `sources`, or build it with its own project's pins.toml")

    def stamp(self) -> bool:
        self.audit.append(self._job.sidecar, self._line.links, self._is_restamp)
        self.has_written = True
        return True

    def _why_no_skip(self) -> str:
        line, job = self._line, self._job
        if self.protection == EDITED:
            return "it edits its output in place"
        if self._options.get("stdin") not in (None, subprocess.DEVNULL) or "-" in line.sources:
            return "it reads its standard input"
        if not all(map(os.path.isfile, job.depends)):
            return "it depends on a target or a folder"
        if self.audit.has_unknowns or (self._intent.compiles and self._device_code.has_unknown_images):
            return "not all that it read is known"
        if not (job.reuse or line.is_known_tool or line.role):
            return "a script does not say what it reads"
        if self._is_script and not (self.sources or self.input_folders):
            return "it does not say what it reads, and pins.toml has no `sources`"
        if surroundings.is_a_script(line) and runner.has_input(self._options):
            return "it may read its standard input"
        why = (self._precompiled.why_unknown or listing.why_unlisted(line)) if self._intent.compiles else ""
        return why or self.recorder.unlisted_input(self.audit.now().toolchain, with_clock=not job.reuse)

    def _why_no_restamp(self) -> str:
        line = self._line
        if not (self._intent.compiles and self._headers and line.is_known_tool):
            return "only a compiler lists all that it reads"
        if line.has_a_device_pass or self._device_code.has_other_images:
            return listing.DEVICE_PASS
        if line.links and not self._linked:
            return "the linker did not list what it read"
        if line.precompiles:
            return "a precompiled header holds the paths of what it read"
        return "its stamp is compiled in" if self._header else ""

    def record(self) -> Record:
        record = self.recorder.record(self.with_command(self.audit.now()), self.audit.pins_of_the_targets)
        return record._replace(
            scratch_files=(self._header,) if self._header else (),
            why_no_skip=self._why_no_skip(),
            why_no_restamp=self._why_no_restamp(),
        )
