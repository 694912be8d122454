"""`wrap`, for a command whose output, inputs or kept state may be folders, as with an operator package's script.

Such a command compiles out of our sight. So its files are judged by what they show of how they were made.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from pinguard.base import files, versions
from pinguard.base.digest import digest, of_file
from pinguard.base.disk import is_newer, watch_on
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.findings import Finding
from pinguard.base.folders import MANIFEST
from pinguard.base.progress import Progress
from pinguard.binaries import manifest, reader
from pinguard.binaries.device import images, signatures
from pinguard.binaries.stamp import ARCHIVE, MAX_JSON_FILE, Binary, StampedSources, by_project
from pinguard.binaries.writer import merged
from pinguard.freshness.check import Conditions, Decision
from pinguard.freshness.record import Record
from pinguard.freshness.snapshot import Snapshot, tracked_by_git
from pinguard.freshness.sources import Sources
from pinguard.judge import chips
from pinguard.pins.kinds.cann import component_versions
from pinguard.steps import inputs, traces, wrap
from pinguard.steps.aside import Aside, writable
from pinguard.steps.audit import Audit, Context
from pinguard.steps.command_audit import CommandAudit
from pinguard.steps.device_code import device_compilers, judge_signatures, signs_with
from pinguard.steps.folder_output import FileOrFolder
from pinguard.steps.job import Job, Judged
from pinguard.steps.output import Output
from pinguard.steps.recorder import Read, Recorder
from pinguard.steps.runner import Ran
from pinguard.steps.scratch import Scratch
from pinguard.steps.sequence import Outcome
from pinguard.steps.step import Prepared, Step

# The whole environment differs between any two runs of pip, and would have all kernels compiled again each time.
_DECIDES = re.compile(r"CC|CXX|SOC_VERSION|CMAKE_BUILD_TYPE|(C|CXX|CPP|LD)FLAGS")
_NAME_ITS_STATE = "name the script's build folder with --scratch, or give --stateless if it keeps none"


def _unsigned(path: str) -> Finding:
    reason = "a device image in it names no compiler, so which one made it is unknown"
    return Finding("unverified", "unverified", reason, "compile without -fno-ident, and do not strip .comment", path)


def _judge_device_code(audit: Audit, path: str) -> set[str]:
    """Returns the chips of the file's images."""
    name, can_sign = files.shown(path), any(signs_with(*one) for one in device_compilers(audit))
    with reader.Opened(path) as opened:
        if signed := signatures(opened.view):
            judge_signatures(audit, signed, False, (), True, name)
        found = [image for _, image in images(opened.view)]
        for image in found:
            wrong = chips.of_code(audit.pins, [image.chip], audit.plan.stamp.platforms)
            wrong = wrong or chips.of_a_kernel_in(manifest.soc_of(path), image.chip)
            audit.enforce(one._replace(file=name) for one in wrong)
            if can_sign and not signatures(image.view):
                audit.enforce([_unsigned(name)])
    return {image.chip for image in found}


def _judge_version_info(audit: Audit, top: str) -> None:
    from pinguard.judge import vendors  # late: it imports the loader, which a compile does not need

    named, name = vendors.built_with(top), files.shown(os.path.join(top, "version.info"))
    for _, seen in device_compilers(audit):
        ours = (*seen.identity.names, *component_versions(seen.root)) if seen.identity else ()
        for other in named:
            if not any(versions.same(other, version) for version in ours):
                reason = f"it says that the package was built with {other}, but {seen.root} is {ours[0]}"
                fix = "make the command use that CANN, and name the folder that it keeps with --scratch"
                audit.enforce([Finding("shadowed", seen.name, reason, fix, name, ours[0], other)])


def _judge_the_files(audit: Audit, top: str, written: list[str], kept: Iterable[str]) -> None:
    for path in filter(inputs.is_code, (f"{top}/{name}" for name in kept)):
        reason = f"{files.shown(path)} was there before the command ran, so what it was built from is unknown"
        audit.enforce([Finding("unstamped", "unstamped", reason, "remove it, or the whole folder", audit.name)])
    _judge_version_info(audit, top)
    families: set[str] = set()
    with Progress() as progress:
        for done, path in enumerate(f"{top}/{name}" for name in written):
            progress.show(done, len(written))
            if reader.has_stamps(path):  # a step of its own made it, which may have been long ago
                audit.take(inputs.read([path]))
            elif inputs.is_code(path) and reader.role_of(path) != ARCHIVE:
                try:
                    families |= _judge_device_code(audit, path)
                except Unreadable:
                    continue  # it is no ELF file, and has no device code that could be read
    audit.chips = tuple(sorted(families))
    if not audit.takes_code:  # or their stamps may speak for the other chips
        lacking = chips.with_no_code(audit.pins, families, audit.plan.stamp.platforms)
        audit.enforce(one._replace(file=audit.name) for one in lacking)


def _judge_old_twins(audit: Audit, written: list[str], began: int) -> None:
    """With no earlier package to compare, compiled code that lay in the project before the run shows kept state."""
    code = {os.path.basename(path): path for path in written}
    namesakes = (path for path in traces.files_in([audit.pins.folder]) if os.path.basename(path) in code)
    old = (path for path in namesakes if not (is_newer(path, began) or reader.has_stamps(path)))
    twins = {path for path in old if of_file(path) == of_file(code[os.path.basename(path)])}
    if kept := sorted(twins - tracked_by_git(twins)):
        problem = f"it holds a copy of {files.shown(kept[0])}, which is from before this run, so its origin is unknown"
        audit.lacks_evidence(problem, _NAME_ITS_STATE)


class StepWithFolders(Step):
    """Whether the output is a folder may show only once the command has run."""

    _fix_for_leftovers = _NAME_ITS_STATE

    def __init__(self, job: Job, context: Context, scratch: str, is_stateless: bool) -> None:
        if scratch and is_stateless:
            raise PinguardError("a command with a scratch folder is not stateless; give only one of the two")
        self._is_stateless, self._waived = is_stateless, sorted(context.scope.waived())
        self._earlier_output: Binary | None = None
        self._change = ""  # since the earlier output was built, if the script's state is unknown
        self._keeps_its_scratch = False
        self._read_last_time: list[str] = []
        self._may_write_a_folder = bool(job.output)  # a compiler's -o names a file
        job = wrap.completed(job, context)
        folders = list(filter(os.path.isdir, job.inputs))
        job = job._replace(inputs=[path for path in job.inputs if path not in folders], input_folders=folders)
        real_output = os.path.realpath(job.output)
        real_scratch = os.path.realpath(job.line.path(scratch)) if scratch else ""
        self._own = (real_output, real_scratch) if scratch else (real_output,)
        for path in (context.scope.pins.folder, *folders):
            if self._is_own(os.path.realpath(path)):
                raise PinguardError(
                    f"{files.shown(path)} lies in the output or the scratch folder; name a narrower one"
                )
        if scratch and files.is_under(real_scratch, real_output):
            raise PinguardError("the scratch folder lies in the output, which would then change; name one beside it")
        project = os.path.realpath(context.scope.pins.folder)
        self._scratch_folder = Scratch(real_scratch, real_output, project) if scratch else None
        self._disturbed: set[str] = set()
        is_in_scratch = scratch and files.is_under(real_output, real_scratch)  # which the command may make anew
        self._aside = Aside(job.output, real_scratch + "-output" if is_in_scratch else real_output, project)
        build = wrap.build_of(context)
        sources = build.sources and build.sources._replace(built_files=self._own)
        super().__init__(job, build._replace(sources=sources))

    def _is_own(self, path: str) -> bool:
        return any(files.is_under(path, own) for own in self._own)

    def _snapshots(self, roots: Iterable[Sources]) -> list[Snapshot]:
        return [Snapshot.take(sources._replace(built_files=self._own)) for sources in roots]

    def _contents(self, roots: Iterable[Sources]) -> dict[str, str]:
        """The digest of each file, by its path."""
        snapshots = self._snapshots(roots)
        return {one.coverage.path(name): content for one in snapshots for name, content in one.hash_all().items()}

    def _all_of_the_input_folders(self) -> list[Sources]:
        """Each input folder as a whole, whether or not `sources` covers it."""
        return [Sources(path, (".",), "") for path in self.job.input_folders]

    def _beyond_the_line(self) -> object:
        return super()._beyond_the_line(), self.job.input_folders, self._contents(self._all_of_the_input_folders())

    def _roots(self) -> list[Sources]:
        sources = self._build.sources
        return self._all_of_the_input_folders() or ([sources] if sources and sources.globs else [])

    def _what_it_may_read(self, named: Iterable[str]) -> dict[str, str | None]:
        """The digest of each file that the command may read. Empty if neither `sources` nor an input folder says."""
        roots = self._roots()
        outside = (path for path in named if not self._is_own(path))
        return {**self._contents(roots), **{path: of_file(path) for path in outside}} if roots else {}

    def _state(self, read: Mapping[str, str | None], now: Conditions) -> str:
        """What the scratch folder's content is good for, or empty if that is unknown."""
        line = self.job.line
        environment = line.environment(self.job.environment)
        variables = sorted((name, value) for name, value in environment.items() if _DECIDES.fullmatch(name))
        state = line.words, line.cwd, self.job.output, now.toolchain, now.settings, sorted(read.items()), variables
        return digest(ascii((state, self._waived))) if read else ""

    def _output(self) -> Output:
        if self._may_write_a_folder:
            return FileOrFolder(self.job.output, self.job.protection, self._aside)
        return super()._output()

    def _read_the_earlier_output(self) -> Binary | None:
        """What a script wrote last time. A damaged manifest is reported when its files are to be moved aside."""
        with suppress(Unreadable):
            if os.path.isdir(self.job.output):
                return manifest.read_manifest(self.job.output).binary
            if self.job.line.is_a_script and reader.has_stamps(self.job.output):
                return reader.read_file(self.job.output)
        return None

    def _state_is_unknown(self) -> bool:
        return not (self._scratch_folder or self._is_stateless)

    def _what_has_changed(self, audit: Audit, earlier: Binary) -> str:
        """Since the earlier output was built."""
        own = audit.plan.stamp
        if not any(stamp.pins == own.pins for stamp in earlier.stamps):
            return "the toolchain has changed"
        if changed := audit.changed_sources(earlier):
            return changed[0].reason
        return self._written_since_the_package(audit) if manifest.is_an_operator_package(self.job.output) else ""

    def _written_since_the_package(self, audit: Audit) -> str:
        """Of what the script may read and no stamp names, only the dates can tell."""
        if self.job.input_folders:
            roots = [one for one in self._roots() if not (audit.sources and audit.is_in_the_source_tree(one.root))]
        else:
            roots = [] if self._roots() else [Sources(audit.pins.folder, (".",), "")]
        built, snapshots = os.stat(os.path.join(self.job.output, MANIFEST)).st_mtime_ns, self._snapshots(roots)
        paths = (one.coverage.path(name) for one in snapshots for name in one.names)
        return next((f"{files.shown(path)} was written" for path in paths if is_newer(path, built)), "")

    def _prepare(self, earlier: Record | None) -> Prepared:
        prepared = super()._prepare(earlier)
        self._earlier_output = last = self._read_the_earlier_output()
        if last and self._state_is_unknown():
            self._change = self._what_has_changed(self.audit, last)
        if self._change and manifest.is_an_operator_package(self.job.output):
            problem = f"{self._change}, and whether the script has kept kernels of its last run is unknown"
            self.audit.lacks_evidence(problem, _NAME_ITS_STATE)
        if self._scratch_folder:
            named = (*self.audit.named(), *inputs.programs(self.job.line, self.job.environment))
            read = self._what_it_may_read(named)
            watch = watch_on(read)

            def stood_still() -> bool:
                """Nothing says which content of an edited file the command saw, even if that has been put back."""
                return not watch.changed() and self._what_it_may_read(named) == read

            # A compiler may have reported a header that nothing lists, and one that does not run reports nothing.
            is_outdated = bool(last and self.audit.changed_sources(last))
            state = self._state(read, self.audit.now())
            self._keeps_its_scratch = self._scratch_folder.begin(state, stood_still, is_outdated)
        if last and (self._keeps_its_scratch or (self._state_is_unknown() and not self._change)):
            pins = self.audit.pins
            stamped = by_project(last.stamps).get(pins.project, StampedSources())
            self._read_last_time = [os.path.join(pins.folder, name) for name, _ in stamped.entries]
        return prepared

    def _run(self, prepared: Prepared) -> Ran:
        """Notes the source folders, and links to them, that were changed and yet hold the same names afterwards."""
        snapshots = self._snapshots(self._roots() if self._scratch_folder else ())
        folders = (path for one in snapshots for path in one.disk.watch().files if os.path.isdir(path))
        names = {path: set(files.list_folder(path)) for path in folders if not self._is_own(os.path.realpath(path))}
        watch = watch_on(names)
        ran = super()._run(prepared)
        self._disturbed.update(path for path in watch.changed() if set(files.list_folder(path)) == names.get(path))
        return ran

    def make(self, decision: Decision, earlier: Record | None) -> Outcome:
        outcome = None
        try:
            outcome = super().make(decision, earlier)
            return outcome
        finally:
            if self._scratch_folder:
                self._scratch_folder.end(outcome is not None and outcome.status == 0, self._disturbed)

    def _may_keep(self, path: str) -> bool:
        """With no scratch folder, what the last run has left is good while nothing has changed."""
        if self._scratch_folder:
            return self._is_own(path)
        return self._is_stateless or bool(self._earlier_output and not self._change)

    def _judge_a_folder(self, audit: CommandAudit, ran: Ran, output: FileOrFolder) -> Judged:
        audit.use_every_pin()
        top, (written, self._manifest) = self.job.output, output.complete()
        code = list(filter(inputs.is_code, (f"{top}/{name}" for name in written)))
        read = [path for path in audit.judge_a_script(ran, code) if not self._is_own(os.path.realpath(path))]
        audit.judge_the_sources(ran, read)
        _judge_the_files(audit, top, written, sorted(self._manifest.files.keys() - written))
        is_a_package = manifest.is_an_operator_package(top)  # whose kept kernels have rules of their own
        if not is_a_package:
            if code and not (audit.takes_code or audit.chips):  # device code has at least its compiler's signature
                audit.require_a_report(ran, code)
        elif not self._earlier_output and self._state_is_unknown():
            _judge_old_twins(audit, code, ran.began)
        return self._with_leftovers(audit.as_judged(ran, read), [] if is_a_package else code)

    def _judge(self, prepared: Prepared, ran: Ran, output: Output) -> Judged:
        if self._keeps_its_scratch and ran.report is None:  # what lies there was judged when it was compiled
            ran = ran._replace(report=[])
        if isinstance(output, FileOrFolder) and os.path.isdir(self.job.output):
            judged = self._judge_a_folder(self.audit, ran, output)
        else:
            judged = super()._judge(prepared, ran, output)
        return judged._replace(inputs=[*judged.inputs, *filter(os.path.isfile, self._read_last_time)])

    def _require_steady_sources(self, recorder: Recorder, read: Read) -> None:
        """A second run would find the first one's kernels. So a source that was written meanwhile leaves it stale."""
        if not os.path.isdir(self.job.output):
            super()._require_steady_sources(recorder, read)

    def _stamp(self, prepared: Prepared, ran: Ran, output: Output, sources: StampedSources | None) -> None:
        top = self.job.output
        if not (isinstance(output, FileOrFolder) and os.path.isdir(top)):
            super()._stamp(prepared, ran, output, sources)
            return
        audit = self.audit
        made = self._manifest._replace(stamps=tuple(merged(audit.stamps(sources))))
        audit.judge_the_whole(made.binary)
        text = made.render()
        if len(text) > MAX_JSON_FILE:
            raise PinguardError(
                f"{audit.name} has too many files: its {MANIFEST} would exceed {MAX_JSON_FILE >> 20} MiB"
            )
        with writable(top):
            files.write_atomic(os.path.join(top, MANIFEST), text, os.stat(top).st_mode & 0o444 | 0o600)
