"""The record of a compile that stamps itself. It is known only afterwards, so it is added to the finished object."""

from __future__ import annotations

import os

from pinguard.command import search
from pinguard.command.line import CommandLine
from pinguard.stamps import elf
from pinguard.stamps.append import append_note
from pinguard.steps import receipt, record
from pinguard.system import files
from pinguard.system.folders import SIDECAR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pinguard.steps.provenance import Territory
    from pinguard.steps.receipt import Receipts
    from pinguard.steps.record import Sources

_PRECOMPILED = ("", ".gch", ".pch")


class Recording:
    def __init__(self, line: CommandLine, sources: Sources, state: str, receipts: Receipts) -> None:
        self._line, self._sources, self._receipts, self._output = line, sources, receipts, line.output_path
        self._recorder = record.Recorder()
        self._inherited: dict[str, str] = {}
        self._precompiled: dict[str, str] = {}  # path: digest
        # What went into a precompiled header is not listed again for the compiles that use it.
        for word in (
            word for option in line.options if option[0] in ("-include", "-include-pch", "-Xclang") for word in option
        ):
            for path in (line.path(word) + suffix for suffix in _PRECOMPILED if word[0] != "-"):
                if path != self._output and (made := receipts.load(path)) and os.path.exists(path):
                    self._inherited.update(made["record"])
                    self._precompiled[path] = made["files"].get(path, (0, 0, ""))[2]
        self._command = receipt.command_digest(line, os.environ, state)

    def answers_a_touch(self) -> bool:
        made = self._receipts.load(self._output) if os.path.exists(self._output) else None
        own = (path for path, (ctime, _, content) in made["files"].items() if content and ctime >= 0) if made else ()
        if receipt.hides_a_file(path for path in own if path not in self._precompiled):
            return False
        return receipt.answers_a_touch(self._receipts, self._output, self._command)

    def start(self) -> int:
        return self._recorder.start()

    def leaves_out(self, territories: list[Territory]) -> tuple[str, ...]:
        """The folders of checkouts that hold none of the project's sources. The plan already says what is in them."""
        if any(glob.startswith("..") for glob in self._sources["globs"]):
            return ()
        root, used = (
            os.path.realpath(self._sources["root"]),
            (one for one in territories if one["used"] and one["files"]),
        )
        folders = (folder for one in used for folder in one["folders"])
        return tuple(one + "/" for one in folders if not (files.is_under(one, root) or files.is_under(root, one)))

    def take(self, read: list[str] | None) -> bool:
        """False if the compile must run again."""
        self._is_whole = read is not None
        self._read = search.as_spelled(
            self._line, [os.path.join(self._line.cwd, name) for name in read or self._line.sources]
        )
        self._named = receipt.files_in_options(self._line)
        used = (*self._read, *self._named, *self._line.response_files)
        chosen = record.select(self._sources, used).items()
        self._chosen = {name: path for name, path in chosen if not os.path.exists(path + SIDECAR)}
        taken = self._recorder.take(self._chosen, self._output)
        self._own = taken or {}
        return taken is not None

    def attach(self, stamp: str) -> None:
        texts = record.with_record(stamp, self._sources["project"], {**self._own, **self._inherited})
        if not os.path.isfile(self._output) or self._line.precompiles:
            return
        data = files.read_bytes(self._output, 1 << 40)
        if data.startswith(elf.MAGIC):
            files.write_atomic(self._output, append_note(data, texts, allocated=True), os.stat(self._output).st_mode)
            files.remove(self._output + SIDECAR)
        else:  # LLVM bitcode, or Mach-O
            from pinguard.stamps import writer
            from pinguard.stamps.stamp import decode

            writer.write(self._output, [decode(text.encode()) for text in texts], force_sidecar=True)

    def save(self, listing: str | None) -> None:
        known = {self._chosen[name]: content for name, content in self._own.items()}
        by_content = set(map(self._line.path, self._line.sources))
        read = receipt.of_files(
            (*self._read, *self._named, *self._precompiled),
            {**known, **self._precompiled},
            by_content,
            self._recorder.started,
        )
        self._receipts.save(
            self._output,
            {
                "command": self._command if self._is_whole and read else "",
                "files": {**(read or {}), **receipt.of_output(self._output)},
                "listing": receipt.listing_at(listing),
                "nearby": receipt.nearby(self._line, self._read),
                "record": {**self._own, **self._inherited},
                "toolchain": {},
            },
        )
