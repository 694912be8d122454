"""`wrap`, for a command whose output, inputs or kept state may be folders, as with an operator package's script.

pinguard does not see the compiles inside such a command. So it judges the files that the command wrote by the traces of
how they were made, such as a compiler's signature.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import nullcontext, suppress

from pinguard.base import files, versions
from pinguard.base.digest import of_file
from pinguard.base.disk import Disk, Stat, is_newer
from pinguard.base.errors import PinguardError, Unreadable
from pinguard.base.findings import Finding
from pinguard.base.folders import MANIFEST
from pinguard.base.progress import Progress
from pinguard.binaries import manifest, reader
from pinguard.binaries.device import images, signatures
from pinguard.binaries.manifest import Manifest
from pinguard.binaries.stamp import ARCHIVE, MAX_JSON_FILE, Binary, StampedSources, by_project
from pinguard.binaries.writer import merged
from pinguard.freshness.check import Decision
from pinguard.freshness.record import Record
from pinguard.freshness.snapshot import Snapshot, tracked_by_git
from pinguard.freshness.sources import Sources
from pinguard.judge import chips
from pinguard.pins.kinds.cann import component_versions
from pinguard.steps import inputs, scripts, wrap
from pinguard.steps.aside import Aside, entries, writable
from pinguard.steps.audit import Audit, Context
from pinguard.steps.device_code import device_compilers, judge_signatures, signs_with
from pinguard.steps.job import Job, Judged, Outcome
from pinguard.steps.output import Output
from pinguard.steps.recorder import Read, Recorder
from pinguard.steps.runner import Ran
from pinguard.steps.scratch import Scratch, contents_of
from pinguard.steps.step import Prepared, Step

# The variables whose change empties the scratch folder. The whole environment cannot count: it differs between any two
# runs of pip, and all kernels would be compiled again each time.
_DECIDES = re.compile(r"CC|CXX|SOC_VERSION|CMAKE_BUILD_TYPE|(C|CXX|CPP|LD)FLAGS")
_NAME_ITS_STATE = "name the script's build folder with --scratch, or give --stateless if it keeps none"


# The output


def _links(top: str) -> dict[str, str]:
    return {name: os.readlink(f"{top}/{name}") for name in entries(top) if os.path.islink(f"{top}/{name}")}


def _hashes(top: str, names: Iterable[str]) -> dict[str, str]:
    names = sorted(names)
    found: dict[str, str] = {}
    with Progress() as progress:
        for name in names:
            progress.show(len(found), len(names))
            found[name] = manifest.sha256(f"{top}/{name}")
    return found


def _of_the_last_run(top: str) -> set[str]:
    """The last run's manifest, and the files that appeared during that run and are unchanged."""
    if not manifest.is_stamped(top):
        return set()
    try:
        listed = manifest.read_manifest(top)
    except Unreadable as error:
        raise PinguardError(f"{files.shown(top)}: {error}; remove the folder, and build again") from None
    links = _links(top)
    own = entries(top).intersection(listed.files).difference(listed.kept, links)
    hashes = _hashes(top, (name for name in own if os.path.isfile(f"{top}/{name}")))
    same = (name for name, content in hashes.items() if content == listed.files[name])
    return {MANIFEST, *same, *(name for name, target in listed.links.items() if links.get(name) == target)}


class FileOrFolder(Output):
    """An output that may be a file or a folder. Unless `keep` is called, a folder is put back as it was."""

    def __init__(self, path: str, protection: str, aside: Aside) -> None:
        aside.restore()  # after a step that was killed
        self._was_a_folder = os.path.isdir(path)
        super().__init__(os.path.join(path, MANIFEST) if self._was_a_folder else path, protection)
        self._top, self._earlier_files = path, aside
        self._other_code: set[str] = set()
        self._before_the_run: dict[str, Stat] = {}
        self._links_before: dict[str, str] = {}

    def protect(self, keeps_content: bool) -> None:
        if not self._was_a_folder:
            super().protect(keeps_content)
            return
        own = _of_the_last_run(self._top)
        # Compiled code of unknown origin goes too, so that an installer's chmod cannot pass for writing it.
        others = entries(self._top).difference(own, _links(self._top))
        self._other_code = {name for name in others if inputs.is_code(f"{self._top}/{name}")}
        self._earlier_files.take(own | self._other_code)
        self._before_the_run, self._links_before = manifest.list_all(self._top, Disk()), _links(self._top)

    def _written(self) -> list[str]:
        present = manifest.list_all(self._top, Disk())
        return sorted(name for name, now in present.items() if self._before_the_run.get(name) != now)

    def is_written(self) -> bool:
        return bool(self._written()) if os.path.isdir(self._top) else super().is_written()

    def complete(self) -> tuple[list[str], Manifest]:
        """Brings back the compiled code of unknown origin that was moved aside.

        Returns the files that the command wrote, and a manifest with no stamps yet.
        """
        written = self._written()
        self._earlier_files.give_back(self._other_code)
        present = manifest.list_all(self._top, Disk())
        links = {name: target for name, target in _links(self._top).items() if self._links_before.get(name) != target}
        # A file that was there may be the user's, though the command has touched it.
        new = set(written).difference(self._before_the_run)
        return written, Manifest((), _hashes(self._top, present), present.keys() - new, links)

    def __exit__(self, *arguments: object) -> None:
        if not (self._was_a_folder or os.path.isdir(self._top)):
            super().__exit__(*arguments)
        elif self._kept:
            self._earlier_files.discard()
        elif self._was_a_folder:
            self._earlier_files.restore()
        elif self._started:
            self._earlier_files.undo_a_first_run()


# What its files show


def _unsigned(path: str) -> Finding:
    reason = "a device image in it names no compiler, so which one made it is unknown"
    return Finding("unverified", "unverified", reason, "compile without -fno-ident, and do not strip .comment", path)


def _judge_device_code(audit: Audit, path: str) -> set[str]:
    """Judges the signatures and the chips of a file's device images, and returns those chips."""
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
            if reader.has_stamps(path):  # another step made it, perhaps long ago, so it is judged as an input
                audit.take(inputs.read([path]))
            elif inputs.is_code(path) and reader.role_of(path) != ARCHIVE:
                try:
                    families |= _judge_device_code(audit, path)
                except Unreadable:
                    continue  # it is no ELF file, and has no device code that could be read
    audit.chips = tuple(sorted(families))
    if not audit.takes_code:  # otherwise the inputs' stamps may cover the other chips
        lacking = chips.with_no_code(audit.pins, families, audit.plan.stamp.platforms)
        audit.enforce(one._replace(file=audit.name) for one in lacking)


def _judge_old_twins(audit: Audit, written: list[str], began: int) -> None:
    """Refuses a package whose compiled code equals an unstamped file that lay in the project before the run.

    Such a file shows that the script keeps state. This is the test for a run with no earlier package to compare.
    """
    code = {os.path.basename(path): path for path in written}
    namesakes = (path for path in scripts.files_in([audit.pins.folder], Disk()) if os.path.basename(path) in code)
    old = (path for path in namesakes if not (is_newer(path, began) or reader.has_stamps(path)))
    twins = {path for path in old if of_file(path) == of_file(code[os.path.basename(path)])}
    if kept := sorted(twins - tracked_by_git(twins)):
        problem = f"it holds a copy of {files.shown(kept[0])}, which is from before this run, so its origin is unknown"
        audit.lacks_evidence(problem, _NAME_ITS_STATE)


class StepWithFolders(Step):
    """A step whose output, inputs or state may be folders. Whether the output is one may show only after the run."""

    _fix_for_leftovers = _NAME_ITS_STATE

    def __init__(self, job: Job, context: Context, scratch: str, is_stateless: bool) -> None:
        if scratch and is_stateless:
            raise PinguardError("a command with a scratch folder is not stateless; give only one of the two")
        self._may_write_a_folder = bool(job.output)  # a compiler's -o names a file
        job, build = wrap.completed(job, context), wrap.build_of(context)
        folders = list(filter(os.path.isdir, job.inputs))
        job = job._replace(inputs=[path for path in job.inputs if path not in folders], input_folders=folders)
        project, output = os.path.realpath(context.scope.pins.folder), os.path.realpath(job.output)
        scratch = scratch and os.path.realpath(job.line.path(scratch))
        self._own = (output, scratch) if scratch else (output,)
        for path in (context.scope.pins.folder, *folders):
            if self._is_own(os.path.realpath(path)):
                raise PinguardError(
                    f"{files.shown(path)} lies in the output or the scratch folder; name a narrower one"
                )
        if scratch and files.is_under(scratch, output):
            raise PinguardError("the scratch folder lies in the output, which would then change; name one beside it")

        sources = build.sources and build.sources._replace(built_files=self._own)
        # What the command may read
        self._roots = list(map(self._all_of, folders)) or ([sources] if sources and sources.globs else [])
        self._scratch_path = scratch
        self._scratch: Scratch | None = None  # once the command is to run
        is_in_scratch = scratch and files.is_under(output, scratch)  # the command may remove the scratch folder
        self._aside = Aside(job.output, scratch + "-output" if is_in_scratch else output, project)
        self._state_is_unknown = not (scratch or is_stateless)
        self._earlier_output: Binary | None = None
        self._may_have_kept_work = False  # the command may have kept work of its last run, and that is still good
        self._manifest: Manifest | None = None  # once the command has written a folder
        super().__init__(job, build._replace(sources=sources))

    def _is_own(self, path: str) -> bool:
        return any(files.is_under(path, own) for own in self._own)

    def _all_of(self, folder: str) -> Sources:
        """The `Sources` that list the whole folder, whether or not `sources` in pins.toml covers it."""
        return Sources(folder, (".",), "", built_files=self._own)

    def _beyond_the_line(self) -> object:
        folders = self.job.input_folders
        return super()._beyond_the_line(), folders, contents_of(map(self._all_of, folders))

    def _output(self) -> Output:
        if self._may_write_a_folder:
            return FileOrFolder(self.job.output, self.job.protection, self._aside)
        return super()._output()

    # What the command has kept of its last run

    def _read_the_earlier_output(self) -> Binary | None:
        """The stamps of what the script wrote last time, if any.

        A damaged manifest gives None here, and is reported when the folder's files are to be moved aside.
        """
        with suppress(Unreadable):
            if os.path.isdir(self.job.output):
                return manifest.read_manifest(self.job.output).binary
            if self.job.line.is_a_script and reader.has_stamps(self.job.output):
                return reader.read_file(self.job.output)
        return None

    def _what_has_changed(self, earlier: Binary) -> str:
        """Says what has changed since the earlier output was built. Empty if nothing has.

        An operator package's script may also read files that no stamp names. For those, the dates decide.
        """
        audit = self.audit
        if not any(stamp.pins == audit.plan.stamp.pins for stamp in earlier.stamps):
            return "the toolchain has changed"
        if changed := audit.changed_sources(earlier):
            return changed[0].reason
        if not manifest.is_an_operator_package(self.job.output):
            return ""
        if self.job.input_folders:
            roots = [one for one in self._roots if not (audit.sources and audit.is_in_the_source_tree(one.root))]
        else:
            roots = [] if self._roots else [self._all_of(audit.pins.folder)]
        built = os.stat(os.path.join(self.job.output, MANIFEST)).st_mtime_ns
        paths = (one.coverage.path(name) for one in map(Snapshot.take, roots) for name in one.listed)
        return next((f"{files.shown(path)} was written" for path in paths if is_newer(path, built)), "")

    def _begin_the_scratch_folder(self, earlier: Binary | None) -> bool:
        """Prepares the scratch folder for the run, and returns whether it keeps its files."""
        audit, line, now = self.audit, self.job.line, self.audit.now()
        environment = line.environment(self.job.environment)
        variables = sorted((name, value) for name, value in environment.items() if _DECIDES.fullmatch(name))
        waived = sorted(self._build.context().scope.waived())
        setting = line.words, line.cwd, self.job.output, now.toolchain, now.settings, variables, waived
        programs = inputs.programs(line, self.job.environment)
        named = [path for path in (*audit.named(), *programs) if not self._is_own(path)]
        project, output = os.path.realpath(audit.pins.folder), os.path.realpath(self.job.output)
        # The earlier stamps may name a header that only a compiler's report showed. If that has changed, the folder
        # must be emptied, since a compile that the script skips reports nothing.
        is_outdated = bool(earlier and audit.changed_sources(earlier))
        self._scratch = Scratch(self._scratch_path, output, project, self._roots, named)
        return self._scratch.begin(setting, is_outdated)

    def _prepare(self, earlier: Record | None) -> Prepared:
        prepared = super()._prepare(earlier)
        last = self._earlier_output = self._read_the_earlier_output()
        if self._scratch_path:
            self._may_have_kept_work = self._begin_the_scratch_folder(last)
        elif last and self._state_is_unknown:
            change = self._what_has_changed(last)
            self._may_have_kept_work = not change
            if change and manifest.is_an_operator_package(self.job.output):
                problem = f"{change}, and whether the script has kept kernels of its last run is unknown"
                self.audit.lacks_evidence(problem, _NAME_ITS_STATE)
        return prepared

    def _may_keep(self, path: str) -> bool:
        if self._scratch:
            return self._is_own(path)
        return self._may_have_kept_work or not self._state_is_unknown

    def _run(self, prepared: Prepared) -> Ran:
        with self._scratch.watching() if self._scratch else nullcontext():
            return super()._run(prepared)

    def make(self, decision: Decision, earlier: Record | None) -> Outcome:
        outcome = None
        try:
            outcome = super().make(decision, earlier)
            return outcome
        finally:
            if self._scratch:
                self._scratch.end(outcome is not None and outcome.status == 0)

    # What it has written

    def _judge_a_folder(self, ran: Ran, written: list[str], kept: Iterable[str]) -> Judged:
        audit, top = self.audit, self.job.output
        audit.use_every_pin()
        code = list(filter(inputs.is_code, (f"{top}/{name}" for name in written)))
        read = [path for path in audit.judge_a_script(ran, code) if not self._is_own(os.path.realpath(path))]
        audit.judge_the_sources(ran, read)
        _judge_the_files(audit, top, written, kept)
        is_a_package = manifest.is_an_operator_package(top)  # a package's kept kernels are judged by other checks
        if not is_a_package:
            if code and not (audit.takes_code or audit.chips):  # device code has at least its compiler's signature
                audit.require_a_report(ran, code)
        elif not self._earlier_output and self._state_is_unknown:
            _judge_old_twins(audit, code, ran.began)
        return self._with_leftovers(audit.as_judged(ran, read), [] if is_a_package else code)

    def _judge(self, prepared: Prepared, ran: Ran, output: Output) -> Judged:
        # Kept code was judged when it was compiled.
        if self._scratch and self._may_have_kept_work and ran.report is None:
            ran = ran._replace(report=[])
        if isinstance(output, FileOrFolder) and os.path.isdir(self.job.output):
            written, self._manifest = output.complete()
            judged = self._judge_a_folder(ran, written, sorted(self._manifest.files.keys() - written))
        else:
            judged = super()._judge(prepared, ran, output)
        if not (self._earlier_output and self._may_have_kept_work):
            return judged
        pins = self.audit.pins
        stamped = by_project(self._earlier_output.stamps).get(pins.project, StampedSources())
        read_last_time = (os.path.join(pins.folder, name) for name, _ in stamped.entries)
        return judged._replace(inputs=[*judged.inputs, *filter(os.path.isfile, read_last_time)])

    def _require_steady_sources(self, recorder: Recorder, read: Read) -> None:
        """Repeats the run if a source was written during it, unless the output is a folder.

        A second run would find the first one's kernels and keep them. So a folder is left stale instead.
        """
        if self._manifest is None:
            super()._require_steady_sources(recorder, read)

    def _stamp(self, prepared: Prepared, ran: Ran, sources: StampedSources | None) -> None:
        if self._manifest is None:
            super()._stamp(prepared, ran, sources)
            return
        audit, top = self.audit, self.job.output
        made = self._manifest._replace(stamps=tuple(merged(audit.stamps(sources))))
        audit.judge_the_whole(made.binary)
        text = made.render()
        if len(text) > MAX_JSON_FILE:
            raise PinguardError(
                f"{audit.name} has too many files: its {MANIFEST} would exceed {MAX_JSON_FILE >> 20} MiB"
            )
        with writable(top):
            files.write_atomic(os.path.join(top, MANIFEST), text, os.stat(top).st_mode & 0o444 | 0o600)
