"""python -m pinguard.cmake VERB BUILD_DIR: reads CMake's request and writes the script that answers it."""

import os
import sys

from pinguard.checking.scope import print_warnings
from pinguard.cmake import configure, protocol
from pinguard.cmake.folder import Folder
from pinguard.system import files, process
from pinguard.values.errors import PinguardError


def main(verb: str, build_dir: str) -> int:
    folder = Folder(build_dir)
    os.chdir("/")  # so that messages give full paths: where the user ran CMake is unknown
    folder.create()
    request = os.path.join(folder.path, "request")
    groups = protocol.parse(files.read_bytes(request, 256 << 20))
    if not groups or groups[-1].kind != "end":
        raise PinguardError(f"CMake could not write all of {request}; make room there, and try again")
    try:
        script = (configure.init if verb == "init" else configure.finish)(groups, folder)
    except PinguardError as error:
        script = protocol.message("FATAL_ERROR", process.message(error))
    files.write_atomic(os.path.join(folder.path, f"{verb}.cmake"), os.fsencode(script))
    return 0


print_warnings()
process.conclude(lambda: main(*sys.argv[1:]))
