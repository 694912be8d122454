"""python -m pinguard.cmake VERB BUILD_DIR: reads CMake's request and writes the script that answers it."""

import os
import sys

from pinguard.cmake import configure, protocol
from pinguard.cmake.folder import Folder
from pinguard.system import files
from pinguard.values.errors import PinguardError, Rejected


def main(verb: str, build_dir: str) -> None:
    folder = Folder(build_dir)
    folder.create()
    groups = protocol.parse(files.read_bytes(os.path.join(folder.path, "request"), 256 << 20))
    try:
        script = (configure.init if verb == "init" else configure.finish)(groups, folder)
    except (PinguardError, OSError) as error:
        script = protocol.message("FATAL_ERROR", str(error) if isinstance(error, Rejected) else f"pinguard: {error}")
    files.write_atomic(os.path.join(folder.path, f"{verb}.cmake"), os.fsencode(script))


main(*sys.argv[1:])
