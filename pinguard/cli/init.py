from argparse import Namespace

from pinguard.cli import common, output
from pinguard.repo.init import init
from pinguard.system import files

_NEXT = """
In CMakeLists.txt (configure with -DPinguard_DIR=$(pinguard cmake-dir)):
  find_package(Pinguard CONFIG REQUIRED)
  pinguard_init(PINS pins.toml PLATFORM {platform})  # before project()
  pinguard_target(host_runtime)  # after add_library

In Python, before a binary is loaded:
  guard = pinguard.Guard("pins.toml", platform="{platform}")
  guard.require(runtime_path)

Then run `pinguard doctor`."""


def run(args: Namespace) -> int:
    path, notes = init(args.pins, common.roots(args))
    if args.json:
        output.print_success(file=path, notes=notes)
    else:
        output.lines([f"wrote {files.shown(path)}", *(f"  {note}" for note in notes)])
        print(_NEXT.format(platform=args.platform[0] if args.platform else "a2a3"))
    return 0
