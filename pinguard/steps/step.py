"""One command of a build, run so that its output gets a true stamp.

Every command comes here: from `pinguard_command`, `wrap`, a shim or the kernel cache, and the compiles and the link of
a CMake target (target_compile.py, link.py). Only its archive does not (cmake/launcher.py). The order of events:

1. `check` compares the output's record with today's state. If the output is fresh, the step ends here.
2. The audit judges the toolchain, the command and the inputs that it names.
3. The command runs. For a restamp it does not, and the record says what it would have read.
4. The toolchain must have stood still meanwhile.
5. The audit judges what was read and written, the recorder hashes what was read, and the stamps are put in.
   Each of them may raise `RunAgain`, which leads back to 3.
6. The output takes its place, and its record is saved.

A plain compile in a CMake target needs no judge, so all that imports one is imported late here.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from pinguard.base import files
from pinguard.base.disk import Disk
from pinguard.base.errors import refusal, warn
from pinguard.base.findings import printable
from pinguard.binaries.facts import BUILD_FILES, Fact
from pinguard.binaries.stamp import StampedSources
from pinguard.freshness.check import FRESH, RERUN, RESTAMP, Conditions, Decision, check
from pinguard.freshness.directives import directives_of
from pinguard.freshness.reasons import Reason, Why, because, explain
from pinguard.freshness.record import INCLUDED, LINKED, Record, Search
from pinguard.freshness.store import Store
from pinguard.pins.baseline import Baseline, require_no_move
from pinguard.steps import listing, precompiled, runner, stamp_header
from pinguard.steps.compiler_cache import CompilerCache
from pinguard.steps.job import Build, Job, Judged, Outcome, command_digest
from pinguard.steps.output import (
    DISPOSABLE,
    EDITED,
    HELD,
    STAGED,
    Output,
    RunAgain,
    alone,
    redirected,
    staged,
    unwinding,
)
from pinguard.steps.precompiled import Precompiled
from pinguard.steps.recorder import Read, Recorder, Searched
from pinguard.steps.runner import Ran

if TYPE_CHECKING:
    from pinguard.steps.command_audit import CommandAudit
    from pinguard.steps.scripts import Leftovers
    from pinguard.steps.untraced import Untraced


class Prepared(NamedTuple):
    """What a step has before its command runs."""

    recorder: Recorder
    cache: CompilerCache
    precompiled: Precompiled
    untraced: Untraced | None
    scratch: str


def keeping_a_record(
    store: Store, output: str, target_set: str, earlier: Record | None, make: Callable[[], Outcome]
) -> Outcome:
    """Calls `make`, and saves its record.

    Meanwhile the store notes that the step is running, so that the output is not trusted if the step is killed.
    """
    store.begin(output, target_set)
    try:
        outcome = make()
    except Exception:  # and not KeyboardInterrupt, which may leave the output as a kill would
        store.undo(output, earlier)
        raise
    if outcome.record:
        store.save(outcome.record._replace(target_set=target_set))
    else:
        store.undo(output, earlier)
    return outcome


class Step:
    _fix_for_leftovers = "have the script remove it first"
    _is_in_a_target = False  # a compile or the link of a guarded CMake target
    _is_audited = True  # False for a compile in a CMake target, as long as the saved plan is enough

    def __init__(self, job: Job, build: Build) -> None:
        self.job, self._build, line = job, build, job.line
        self._store = Store() if job.reuse else build.store
        # CMake vouches that the program is a compiler or a linker, whatever its name.
        self._is_a_known_tool = line.is_known_tool or self._is_in_a_target
        self._is_a_script = line.is_a_script and not self._is_in_a_target
        self._leaves_its_record = line.precompiles and line.output_path in ("", job.output) and not self._is_in_a_target
        self._needs_a_record = bool(self._store or job.is_part or self._leaves_its_record)
        self._leftovers: Leftovers | None = None  # what a script found from earlier builds, in this step's latest run
        self._memory = self._store.recall_headers() if self._store else {}
        self._rest_of_the_command = self._beyond_the_line() if self._store and not job.key else None

    @cached_property
    def audit(self) -> CommandAudit:
        """The step's audit. Its first use observes the toolchain, and reads the stamps of the inputs."""
        from pinguard.steps.command_audit import CommandAudit

        return CommandAudit(self._build.context(), self.job)

    def _now(self) -> Conditions:
        return self.audit.now()

    def _baselines(self) -> list[Baseline]:
        return self.audit.baselines()

    # Whether the command has to run

    def _beyond_the_line(self) -> object:
        """What goes into the digest of the command, beside its command line."""
        job = self.job
        named = job.output, list(job.inputs), list(job.depends), [file.path for file in job.decided_by]
        if not job.reuse:
            return named, job.sidecar, job.options.get("input")
        from pinguard.steps.surroundings import deciding_variables, surroundings

        around = surroundings(job.line, job.environment, job.options)
        return named, job.sidecar, job.options.get("input"), around, deciding_variables(job.line, job.environment)

    def _with_command(self, now: Conditions, owners: set[str]) -> Conditions:
        """`now` with the digest of today's command. `owners` are the owners of the command's inputs."""
        job = self.job
        # A precompiled header holds the paths of what it read, so it cannot follow a checkout to another folder.
        movable = {} if job.line.precompiles and owners & now.toolchain.keys() else now.toolchain
        command = job.key or command_digest(job.line, job.environment, movable, self._rest_of_the_command)
        return now._replace(command=command, dated_by=None if job.reuse else job.dated_by)

    def _today(self, record: Record) -> tuple[Conditions, Callable[[], bool]]:
        """What to compare the record with, and a test of whether its output still passes the rules."""
        from pinguard.steps import plan

        context, sources = self._build.context(), self._build.sources
        planned = plan.for_record(context.scope, context.targets, context.toolchain, record)
        listed = context.project.snapshot(sources) if sources and BUILD_FILES in record.untraced else None
        now = planned.now._replace(build_files=listed.build_files_digest()) if listed else planned.now
        return now, partial(planned.still_passes, context.scope, record.output.path)

    def decide(self, record: Record | None, disk: Disk) -> Decision:
        if record is None:
            return Decision(RERUN, because(Why.NO_RECORD))
        now, still_passes = self._today(record)
        decision = check(record, self._with_command(now, {file.owner for file in record.inputs}), disk)
        return Decision(RERUN, because(Why.REJECTED)) if decision.action == FRESH and not still_passes() else decision

    def _look(self, store: Store) -> tuple[Decision, Record | None]:
        """What is to be done, and the output's last record."""
        earlier = store.load(self.job.output)
        return self.decide(earlier, Disk(self._memory)), earlier

    def _skip_or_make(self, store: Store, decision: Decision, earlier: Record | None) -> Outcome:
        job, record = self.job, decision.record
        if decision.action == FRESH and record:
            listing.write_depfile(job.line, record)
            if not job.reuse:
                os.utime(job.output)  # a new date is all that the build tool wants
            if record != earlier:  # so that touched files are not read each time
                store.save(record)
            return Outcome(runner.skipped(job.line.args, job.options), record)
        # A step that is asked for writes over a foreign output, as its command would without us.
        outcome = keeping_a_record(store, job.output, job.target_set, earlier, partial(self.make, decision, earlier))
        if outcome.record:
            store.keep_headers(self._memory, set(outcome.record.paths(INCLUDED)))
        return outcome

    def perform(self) -> Outcome:
        job, store = self.job, None if self.job.is_part else self._store
        if job.is_shared and store:  # many ranks get a fresh output without waiting for the lock
            decision, earlier = self._look(store)
            if decision.action == FRESH:
                return self._skip_or_make(store, decision, earlier)
        # With `unwinding`, a signal brings the earlier output back.
        with unwinding(), alone(job.output) if job.is_shared else nullcontext():
            if store:
                return self._skip_or_make(store, *self._look(store))
            return self.make(Decision(RERUN, because(Why.NOT_RECORDED)), None)

    # Making the output

    def _output(self) -> Output:
        return Output(self.job.output, self.job.protection)

    def _untraced(self, earlier: Record | None) -> Untraced | None:
        from pinguard.steps.untraced import Untraced

        job, sources = self.job, self._build.sources
        untraced = sources and Untraced(self._build.context().project, sources, job.output, earlier, job.input_folders)
        if untraced and self._is_a_script:
            untraced.hash_before_a_script()
        return untraced

    def _judge_the_command(self) -> None:
        self.audit.judge_the_command()

    def _prepare(self, earlier: Record | None) -> Prepared:
        job, build, line = self.job, self._build, self.job.line
        sources = build.sources
        if sources and job.key:  # the cache outlives a generated file, which the next variant overwrites
            from pinguard.freshness.snapshot import without_the_ignored

            sources = without_the_ignored(sources)
        recorder = Recorder(job.output, sources, self._store, self._memory, job.contents)
        untraced = self._untraced(earlier)
        scratch = build.scratch or runner.scratch_folder()
        self._judge_the_command()
        toolchain = self._now().toolchain
        taken = precompiled.require_fresh(line, job.environment, build.store, toolchain)
        if taken.unstamped:
            self.audit.enforce(taken.unstamped)
        lists_all = self._is_a_known_tool and listing.lists_all(line) and not taken.why_unknown
        environment = {**job.environment, HELD: job.output}
        cache = CompilerCache(line, environment, scratch, toolchain, self._baselines(), lists_all)
        if earlier and earlier.search.rivals:
            cache.avoid_direct_mode()
        return Prepared(recorder, cache, taken, untraced, scratch)

    def _verb(self, decision: Decision) -> str:
        line = self.job.line
        if decision.action == RESTAMP:
            return "restamping"
        if line.sources and line.takes_compiler_options:
            return "compiling"
        return "linking" if line.links else "running"

    def make(self, decision: Decision, earlier: Record | None) -> Outcome:
        """Restamps the output or runs the command, as `decision` says. `earlier` is the output's last record."""
        if not self.job.is_part:  # several commands for one output share one line of explanation
            explain(self.job.output, self._verb(decision), decision.reason)
        restamp = decision.record if decision.action == RESTAMP else None
        with self._output() as output:
            prepared = self._prepare(earlier)
            output.protect(keeps_content=restamp is not None)
            outcome = None
            try:
                while outcome is None:
                    with suppress(RunAgain):
                        outcome = self._attempt(prepared, output, restamp)
                    restamp = None
            finally:
                prepared.cache.close(outcome.status if outcome else None)
        if outcome.record and self._leaves_its_record:  # so that the compiles that use the header find it
            Store().save(outcome.record)
        return outcome

    def _command(self, scratch: str) -> tuple[list[str], str]:
        """The command to run, and the file through which it takes in the stamps, if any."""
        line = self.job.line
        args = redirected(line, staged(line.output or "")) if self.job.protection == STAGED else line.args
        if not (line.is_for_macos and line.takes_compiler_options and self.audit.compiles):
            return args, ""
        header = stamp_header.write(scratch, self.audit.stamps(None))  # Mach-O takes no note later
        return [*args, "-include", header], header

    def _run(self, prepared: Prepared) -> Ran:
        job, line = self.job, self.job.line
        args, stamp_file = self._command(prepared.scratch)
        if self._is_a_script and not line.takes_compiler_options:
            from pinguard.steps.scripts import Leftovers

            self._leftovers = Leftovers(self.audit, job, self._may_keep)
        with self._leftovers.watching() if self._leftovers else nullcontext():
            ran = runner.run(line.with_args(args), prepared.scratch, job.options, prepared.cache)
        ran.result.args = line.args
        within = (file.path for file in prepared.precompiled.inputs if file.role == INCLUDED)  # which gcc does not list
        headers = ran.headers and [path for path in dict.fromkeys((*ran.headers, *within)) if path != stamp_file]
        linked = [path for path in ran.linked if path != stamp_file]
        return ran._replace(headers=headers, linked=linked, stamp_file=stamp_file)

    def _attempt(self, prepared: Prepared, output: Output, restamp: Record | None) -> Outcome:
        job, recorder, cache = self.job, prepared.recorder, prepared.cache
        recorder.start()
        if restamp:
            result, headers = runner.skipped(job.line.args, job.options), restamp.paths(INCLUDED)
            ran = Ran(result, recorder.started, headers, restamp.spellings, restamp.paths(LINKED), restamped=restamp)
            listing.write_depfile(job.line, restamp)
        else:
            ran = self._run(prepared)
            if self._is_audited and ran.result.returncode == 0:
                self.audit.note_run(output.is_written())
        require_no_move(self._baselines(), job.output)  # after a failure too, since a move may be its cause
        named = [*self.audit.named(), *(ran.headers or ())] if job.is_part else []
        if ran.result.returncode or (job.is_part and not output.is_written()):
            return Outcome(ran.result, None, named)
        output.require_written()

        needs_its_inputs = self._needs_a_record or self._build.sources
        searched = self._search(prepared, ran) if needs_its_inputs or cache.may_have_answered else Searched()
        judged = self._with_embedded_files(prepared, ran, self._judge(prepared, ran, output))
        if not job.line.links:
            ran = ran._replace(spellings={**ran.spellings, **listing.add_to_depfile(job.line, judged.embedded)})
        read = self._read(prepared, ran, judged, searched) if needs_its_inputs else None
        self._stamp(prepared, ran, read and read.for_the_stamp())
        output.keep()
        record = self._record(prepared, ran, judged, read) if read and self._needs_a_record else None
        return Outcome(ran.result, record, named)

    def _where_it_searches(self) -> Search:
        return listing.where_it_searches(self.job.line, self.job.environment)

    def _search(self, prepared: Prepared, ran: Ran) -> Searched:
        """Repeats the search for headers and libraries, and raises `RunAgain` if a cache's hit cannot be trusted.

        Call it before the audit, so that the compile is not refused over an old list of headers that a cache replayed.
        """
        where = self._where_it_searches()
        if not ran.headers:
            return prepared.recorder.search(ran, Search(missing_libraries=where.missing_libraries))
        searched = prepared.recorder.search(ran, where)
        if prepared.cache.may_have_answered:
            code = listing.own_code(ran.headers, self._now().toolchain)
            prepared.cache.distrust([directives_of(path, prepared.recorder.disk) for path in code], searched.has_rivals)
        return searched

    def _may_keep(self, path: str) -> bool:
        """Whether a script may take this file from an earlier run."""
        return False

    def _with_leftovers(self, judged: Judged, outputs: list[str]) -> Judged:
        if self._leftovers is None:
            return judged
        return self._leftovers.judge(judged, outputs, self._fix_for_leftovers)

    def _judge(self, prepared: Prepared, ran: Ran, output: Output) -> Judged:
        return self._with_leftovers(self.audit.judge_run(ran, prepared.cache), [self.job.written])

    def _with_embedded_files(self, prepared: Prepared, ran: Ran, judged: Judged) -> Judged:
        line = self.job.line
        assembly = [line.path(name) for name in line.operands if name.endswith(".s") and self._is_a_known_tool]
        code = listing.own_code([*(ran.headers or ()), *assembly], self._now().toolchain)
        if not any(directives_of(path, prepared.recorder.disk).has_assembler_read for path in code):
            return judged
        read = listing.read_by_the_assembler(line, code, self.job.written)
        return judged._replace(embedded=list(dict.fromkeys((*judged.embedded, *read))))

    def _stamp(self, prepared: Prepared, ran: Ran, sources: StampedSources | None) -> None:
        self.audit.stamp_output(sources, self.job.sidecar, self.job.line.links, ran.restamped is not None)

    # Its record

    def _read(self, prepared: Prepared, ran: Ran, judged: Judged, searched: Searched) -> Read:
        job, known = self.job, (*prepared.precompiled.inputs, *self.job.decided_by)
        read = prepared.recorder.take(
            self._now().toolchain,
            ran,
            searched,
            embedded=judged.embedded,
            named=(*judged.inputs, *listing.named_files(job.line, job.environment), *(file.path for file in known)),
            known=known,
            is_for_a_record=self._needs_a_record,
        )
        self._require_steady_sources(prepared.recorder, read)
        return read.with_facts(self._facts(prepared, judged, read))

    def _require_steady_sources(self, recorder: Recorder, read: Read) -> None:
        recorder.require_steady_sources(read, can_repeat=self.job.protection != EDITED)

    def _facts(self, prepared: Prepared, judged: Judged, read: Read) -> set[Fact]:
        """The facts for the stamp about the files that no tool listed."""
        if not prepared.untraced:
            return set()
        facts = prepared.untraced.of_a_command(self.job, read, judged, self.audit.binaries)
        if path := prepared.untraced.unrecorded(self.job, read, facts):
            problem = f"{files.shown(path)} lies outside the project, so a load will not notice an edit of it"
            if self.audit.is_strict:
                fix = "add it to `sources`, or build it with its own project's pins.toml"
                raise refusal("unverified", "sources", problem, fix, self.audit.name)
            warn(printable(problem))
        return facts

    def _why_unlisted(self, judged: Judged) -> Why | None:
        """Why the command may read more than its record names, going by what sort of command it is."""
        job, line = self.job, self.job.line
        takes_input = job.options.get("stdin") not in (None, subprocess.DEVNULL) or "-" in line.sources
        if job.protection == EDITED:
            return Why.IN_PLACE
        if takes_input or (self._is_a_script and job.reuse and runner.has_input(job.options)):
            return Why.STANDARD_INPUT
        if not all(map(os.path.isfile, job.depends)):
            return Why.DEPENDS_ON_NO_FILE
        if judged.has_unknowns:
            return Why.UNKNOWN_INPUTS
        if self._is_a_script and not job.reuse:
            return Why.SCRIPT
        if judged.is_unlisted and not ((self._build.sources and self._build.sources.globs) or job.input_folders):
            return Why.NO_SOURCES
        return Why.EMBEDS if judged.embedded and job.protection == DISPOSABLE else None

    def _why_no_skip(self, prepared: Prepared, ran: Ran, judged: Judged, read: Read) -> Reason | None:
        if why := self._why_unlisted(judged):
            return because(why)
        if judged.compiles and (reason := prepared.precompiled.why_unknown or listing.why_unlisted(self.job.line)):
            return reason
        if ran.restamped:
            return None  # the sources are the same as in the last run, when their text gave no reason
        code = listing.own_code(read.code(), self._now().toolchain)
        return listing.why_in_the_text(code, prepared.recorder.disk, with_clock=not self.job.reuse)

    def _why_no_restamp(self, ran: Ran, judged: Judged) -> Why | None:
        line = self.job.line
        if not (judged.compiles and ran.headers and self._is_a_known_tool):
            return Why.NO_COMPILER
        if line.has_a_device_pass or judged.has_own_device_code:
            return Why.DEVICE_PASS
        if line.links and not ran.linked:
            return Why.NO_LINKER_LIST
        if line.precompiles and not self._is_in_a_target:
            return Why.HOLDS_PATHS
        return Why.COMPILED_IN if ran.stamp_file else None

    def _record(self, prepared: Prepared, ran: Ran, judged: Judged, read: Read) -> Record:
        now = self._with_command(self._now(), {file.owner for file in read.inputs.values()})
        no_restamp = self._why_no_restamp(ran, judged)
        pins = self.audit.pins_of_the_targets if self._is_audited else ()
        return read.record(self.job.output, now, pins)._replace(
            spellings=ran.spellings,
            scratch_files=(ran.stamp_file,) if ran.stamp_file else (),
            why_no_skip=self._why_no_skip(prepared, ran, judged, read),
            why_no_restamp=no_restamp and because(no_restamp),
        )
