"""What pinguard keeps in a build folder, under CMakeFiles/pinguard, and what CMake lists there."""

from __future__ import annotations

import os
import re
from functools import cached_property
from typing import TYPE_CHECKING

from pinguard.base import files
from pinguard.base.errors import PinguardError
from pinguard.base.folders import SAVED, WAITING, is_cmakes_own

if TYPE_CHECKING:
    from pinguard.freshness.store import FolderStore

RELATIVE = "CMakeFiles/pinguard"
WRITTEN_LAST = "CMakeFiles/cmake.check_cache"  # CMake writes this file at the end of a configure, after its cache


class Folder:
    def __init__(self, build_dir: str) -> None:
        self.build_dir = os.path.realpath(build_dir)
        self.path = os.path.join(self.build_dir, RELATIVE)

        # What a configure leaves for the builds. The probe renews the survey and the plans, and completes the record.
        self.run = self.path + "/run"  # the script that the build rules call
        self.declared = self.path + "/config.json"  # what the project declared, as a `Declared`
        self.survey = self.path + "/survey"  # a `SurveyForProbe` with its watch
        self.plans = self.path + "/plans"  # a `SurveyForSteps`, of the same look at the toolchain
        self.commands = self.path + "/commands"  # for each pinguard_command, its key file and later its dependency file
        self.archives = self.path + "/archives"  # for each configuration, the libraries that are not guarded
        self.guarded_files = self.path + "/products"  # for each configuration, the files of the guarded targets
        self.probe = self.path + "/probe"  # only where the path has a #: see hooks/PinguardInit.cmake
        self.configure = self.path + "/configure"  # the record of the configure
        self.began = self.path + "/began"  # when the first configure since the last build began
        self.may_repeat = self.path + "/answers"  # tells whether the next configure may repeat this one's answers
        self.exchange = [f"{self.path}/{verb}.{end}" for verb in ("init", "finish") for end in ("request", "cmake")]

        # What one build leaves for the next
        self.records = self.path + "/records"
        self.index = self.path + "/index"  # the files that the records name, as the probe last saw them
        self.quiet = self.path + "/quiet"  # is there while the next probe may find that nothing has changed
        self.snapshot = self.path + "/snapshot"  # the sources as the probe last saw them
        self.scratch = self.path + "/scratch"
        self.trigger = self.path + "/trigger.cmake"  # rewritten to make the build configure again

        # What is known of generated files must last as long as they do, and `cmake --fresh` removes CMakeFiles.
        self.origins = self.build_dir + "/.pinguard/origins"
        # Holds the files that the configure is to write again.
        self.hidden = f"{self.build_dir}/.pinguard/files{WAITING}"
        # Holds each hidden file that the configure then wrote differently.
        self.replaced = f"{self.build_dir}/.pinguard/files{SAVED}"

    @cached_property
    def store(self) -> FolderStore:
        from pinguard.freshness.store import FolderStore  # late, because a build with nothing to do reads no record

        return FolderStore(self.records, self.build_dir)

    def request_configure(self, asker: str = "") -> None:
        """Rewrites the trigger file, so that the build configures again. `asker` names the run of Ninja, if any."""
        text = f"# pinguard rewrites this file to make the build configure again.\n#{asker}"
        files.write_atomic(self.trigger, text.encode())

    def unconfigured(self) -> PinguardError:
        """Has the next build configure, and returns the error for a step that misses a file of the configure's."""
        self.request_configure()
        return PinguardError("this build folder was not configured to the end; build again")


def cmake_target_files(place: str) -> dict[str, str]:
    """Maps each file that is listed in `place` to the CMake target that makes it.

    `place` is `Folder.archives` or `Folder.guarded_files`.
    """
    texts = (files.read_listing(os.path.join(place, name)) for name in files.list_folder(place))
    return {path: name for text in texts for name, _, path in (line.partition(" ") for line in text.splitlines())}


def paths_in_ninja_rule(text: str) -> list[str]:
    """The paths in one part of a `build` line. A $ escapes the next character, and a | begins the implicit paths."""
    words = re.findall(r"(?:\$.|[^ $])+", text)
    return [re.sub(r"\$(.)", r"\1", word) for word in words if word != "|" and not word.startswith("${")]


def listed_by_cmake(build_dir: str) -> list[str]:
    """The files after whose change CMake configures again. The outputs of configure_file are among them."""

    def text(name: str) -> str:
        return files.read_listing(os.path.join(build_dir, name), missing_ok=True)

    if block := text("CMakeFiles/Makefile.cmake").partition("set(CMAKE_MAKEFILE_DEPENDS")[2].partition("\n  )")[0]:
        names = re.findall(r'(?m)^  "(.*)"$', block)
    else:
        rules = re.findall(r"(?m)^build .*: RERUN_CMAKE(.*)$", text("build.ninja") + text("CMakeFiles/common.ninja"))
        names = [name for rule in rules for name in paths_in_ninja_rule(rule)]
    return [path for path in (os.path.join(build_dir, name) for name in names) if os.path.isfile(path)]


def flags_files(output: str) -> tuple[str, ...]:
    """The flags.make of the target that `output` belongs to, if there can be one.

    That file holds the flags of all the target's objects, and make asks for each object that is older than it.
    """
    folder, found, _ = output.rpartition(".dir/")
    if found:
        return (folder + ".dir/flags.make",)
    # Since CMake 4.2, a target's folder can have a short name that does not end in .dir.
    return (os.path.join(os.path.dirname(output), "flags.make"),) if is_cmakes_own(output) else ()
