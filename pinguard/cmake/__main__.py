"""python -m pinguard.cmake VERB BUILD_DIR: reads CMake's request and writes the script that answers it."""

import os
import sys

from pinguard.base import process
from pinguard.base.errors import PinguardError, print_warnings
from pinguard.cmake import configure_finish, configure_init, protocol
from pinguard.cmake.build_folder import Folder


def main(verb: str, build_dir: str) -> int:
    folder = Folder(build_dir)
    os.chdir("/")  # so that messages give full paths: where the user ran CMake is unknown
    groups = protocol.read_request(folder, verb)
    try:
        {"init": configure_init, "finish": configure_finish}[verb].answer(groups, folder)
    except PinguardError as error:
        protocol.write_answer(folder, verb, protocol.message("FATAL_ERROR", process.error_message(error)))
    return 0


print_warnings()
process.conclude(lambda: main(*sys.argv[1:]))
