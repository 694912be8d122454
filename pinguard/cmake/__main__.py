"""python -m pinguard.cmake VERB BUILD_DIR: reads CMake's request and writes the script that answers it."""

import os
import sys

from pinguard.base import files, process, state
from pinguard.base.answers import Answer
from pinguard.base.disk import Watch, joined
from pinguard.base.errors import PinguardError, print_warnings
from pinguard.cmake import (
    cmake_cache,
    configure_finish,
    configure_init,
    configure_record,
    protocol,
    unchanged,
    user_settings,
)
from pinguard.cmake.build_folder import Folder
from pinguard.cmake.saved_survey import SurveyForProbe
from pinguard.freshness.snapshot import SavedSnapshot


def _allow_a_repeat(folder: Folder, groups: list[protocol.Group]) -> None:
    last, record = state.load(folder.survey, Answer), configure_record.load(folder)
    kept = user_settings.kept_in(cmake_cache.in_request(groups))
    if last and record and kept:
        survey: SurveyForProbe = last.value
        snapshot = state.load(folder.snapshot, SavedSnapshot) if survey.sources else None
        watch = joined(last.watch, record.watch(), snapshot.watch if snapshot else Watch())
        unchanged.allow_a_repeat(folder, watch, [*survey.key_files.values(), *survey.preloads], kept.named)


def main(verb: str, build_dir: str) -> int:
    folder = Folder(build_dir)
    os.chdir("/")  # so that messages give full paths: where the user ran CMake is unknown
    files.remove(folder.may_repeat)
    groups = protocol.parse(files.read_bytes(folder.request(verb), 256 << 20))
    if not groups or groups[-1].kind != "end":
        raise PinguardError(f"CMake could not write all of {folder.request(verb)}; make room there, and try again")
    try:
        script = configure_init.answer(groups, folder) if verb == "init" else configure_finish.answer(groups, folder)
    except PinguardError as error:
        files.write_atomic(
            folder.answer(verb), os.fsencode(protocol.message("FATAL_ERROR", process.error_message(error)))
        )
        return 0
    files.write_atomic(folder.answer(verb), os.fsencode(script))
    if verb == "finish":
        _allow_a_repeat(folder, groups)
    return 0


print_warnings()
process.conclude(lambda: main(*sys.argv[1:]))
