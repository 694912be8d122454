"""What pinguard keeps in a build folder, under CMakeFiles/pinguard."""

from __future__ import annotations

import marshal
import os

from pinguard import __version__
from pinguard.system import files
from pinguard.values.errors import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypedDict

    from pinguard.steps.compile import Shortcut
    from pinguard.steps.record import Sources
    from pinguard.system.watch import Dump
    from pinguard.toolchain.baseline import Baseline

    class State(TypedDict):
        """The last survey as plain data, which the probe and the launcher read without importing the judge."""

        version: str
        units: dict[str, Shortcut]
        commands: set[str]
        listings: dict[str, str]  # the output of each command, and its dependency file
        unlisted: set[str]  # the outputs whose dependency file the build tool cannot read
        baselines: list[Baseline]
        scripts: list[Baseline]  # those that each build must ask again
        watch: Dump  # the pins, and what decided the locations
        sources: Sources | None
        sub_builds: dict[str, list[str]]  # the file that guards each, and those that mark it as built
        is_ninja: bool
        roles: dict[str, str]
        warnings: str


RELATIVE = "CMakeFiles/pinguard"
BAKED = ".baked"  # after a command's key: the key of every pin that its target uses


def read_marshalled(path: str) -> Any:
    """None if the file is missing or damaged."""
    try:
        return marshal.loads(files.read_bytes(path, 256 << 20))
    except (Unreadable, EOFError, ValueError, TypeError):
        return None


def target_files(place: str) -> dict[str, str]:
    """The file of each target in `Folder.archives` or `Folder.products`, and that target."""
    texts = (files.read_listing(os.path.join(place, name)) for name in files.list_folder(place))
    return {path: name for text in texts for name, _, path in (line.partition(" ") for line in text.splitlines())}


class Folder:
    def __init__(self, build_dir: str) -> None:
        self.build_dir = os.path.realpath(build_dir)
        self.path = os.path.join(self.build_dir, RELATIVE)
        self.config = self.path + "/config.json"  # what the last configure declared
        self.state = self.path + "/state"  # what was last observed, ready for the probe and the launcher
        self.trigger = self.path + "/trigger.cmake"  # rewritten to make the build configure again
        self.asked = self.path + "/asked"  # names the run of Ninja that has asked the scripts already
        self.stamps = self.path + "/stamps"
        self.commands = self.path + "/commands"
        self.began = self.path + "/began"  # the toolchain as the running configure first saw it
        self.archives = self.path + "/archives"  # for each configuration, the static libraries that are not guarded
        self.holders = self.path + "/holders"  # for each file that embeds device images, where they came from
        self.receipts = self.path + "/receipts"  # what each output was made from, where `sources` are recorded
        self.swept = self.path + "/swept"  # the watch on those and their sources
        self.configured = self.path + "/configured"
        self.running = self.path + "/running"  # the marks of steps that have not ended
        self.made = self.path + "/made"  # the marks of those that have, for the build tool's own files
        self.delivered = self.path + "/delivered"  # and for any other file
        self.products = self.path + "/products"  # for each configuration, the files of the guarded targets
        self.unswept = self.path + "/unswept"  # is there from a configure until the next probe has compared the marks

    def create(self) -> None:
        for path in (self.stamps, self.commands, self.holders, self.receipts, self.running, self.made, self.delivered):
            os.makedirs(path, exist_ok=True)

    def load_state(self) -> State | None:
        state: State = read_marshalled(self.state)
        return state if isinstance(state, dict) and state.get("version") == __version__ else None

    def save_state(self, state: State) -> None:
        files.write_atomic(self.state, marshal.dumps(dict(state), 4))

    def request_configure(self) -> None:
        files.write_atomic(self.trigger, b"# pinguard rewrites this file to make the build configure again.\n")

    def name_of(self, output: str) -> str:
        """Relative where it lies inside, so that a copy of the build folder speaks of its own files."""
        path = os.path.join(os.path.realpath(os.path.dirname(output)), os.path.basename(output))
        return os.path.relpath(path, self.build_dir) if files.is_under(path, self.build_dir) else path
