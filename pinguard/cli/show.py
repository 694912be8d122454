import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import Any

from pinguard.cli import binaries, common, output
from pinguard.judge.stamped import unreadable, unstamped
from pinguard.kinds.kind import Pin
from pinguard.repo import export
from pinguard.stamps.stamp import Stamp
from pinguard.system import files
from pinguard.values.errors import Unreadable
from pinguard.values.findings import Finding, Report
from pinguard.values.targets import Target


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="*", help="a file, a folder or a wheel; none for the pins")
    binaries.add_exclude(parser)


def _label(stamp: Stamp) -> str:
    return str(Target("+".join(stamp.platforms), stamp.artifact, frozenset(stamp.features)))


def _describe(stamp: Stamp) -> list[str]:
    rows = [
        (name, " ".join(filter(None, (*one.names, one.build, one.edited and f"edited {one.edited}", "ran" * one.ran))))
        for name, one in stamp.pins
    ]
    rows += [("flags", shlex.join(stamp.flags))] if stamp.flags is not None else []
    rows += [("waived", f"{code} ({subject})") for code, subject in stamp.waived]
    return [f"  {_label(stamp)}", *(f"    {key:<8} {value}" for key, value in rows)]


def _stamps(args: Namespace) -> int:
    findings: list[Finding] = []
    listed = []
    summary: Counter[str] = Counter()
    for item in binaries.each(args, findings):
        stamps: tuple[Stamp, ...] = ()
        try:
            with item.open() as (binary, _):
                stamps = binary.stamps
            findings += [] if stamps else [unstamped()._replace(file=item.name)]
        except Unreadable as error:
            findings.append(unreadable(error, item.name))
        summary.update(set(map(_label, stamps)))
        if args.json:
            listed.append({"file": item.name, "stamps": [stamp.to_dict() for stamp in stamps]})
        elif stamps:
            output.lines([item.name, *(line for stamp in stamps for line in _describe(stamp))])
    status = output.report(Report(findings), args.json, files=listed, summary=summary)
    if not args.json and sum(summary.values()) > 1:
        output.lines([f"{label}: {count} stamped" for label, count in sorted(summary.items())])
    return status


def _origin(pin: Pin) -> str:
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in pin.key)
    return files.shown(pin.file) + (" (submodule)" if pin.submodule else key and f": {key[1:]}")


def _pins(args: Namespace) -> int:
    scope = common.scope(args)
    platforms: dict[str, Any] = {}
    lines = []
    for platform in scope.platforms or scope.pins.platforms:
        values = export.resolved(scope._replace(platforms=(platform,)), args.artifact)
        platforms[platform] = {
            name: {**export.value_table(pin), "source": _origin(pin)} for name, pin in values.items()
        }
        width = max((len(pin.required) for pin in values.values()), default=0)
        lines += [platform, *(f"  {name:<8} {pin.required:<{width}}  {_origin(pin)}" for name, pin in values.items())]
    if args.json:
        output.print_json({"file": scope.pins.file, "platforms": platforms})
    else:
        output.lines(lines)
    return 0


def run(args: Namespace) -> int:
    return _stamps(args) if args.paths else _pins(args)
