"""`make bench`: times each row beside its baseline, counts what each policy gets wrong, and prints Markdown.

`make bench ROWS="start warm"` runs some of it. The exit status is 1 if a row misses its limit.
"""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROWS = (
    *("full_build", "start", "warm", "load", "no_op", "reconfigure", "wrap", "sources", "reuse", "cached", "verify"),
    *("folder", "moves", "growth", "policies"),
)


def in_a_clean_install(top: Path, rows: list[str]) -> int:
    """An editable install, or setuptools' .pth file, would slow the bare interpreter and flatter every ratio."""
    source, python = top / "source", top / "env/bin/python"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", top / "env"], check=True)
    packages = (source, "pyelftools")  # the second is the baseline of some rows
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *packages], check=True)
    return subprocess.run([python, __file__, "--measure", *rows], cwd=top).returncode


def _amount(value: float, unit: str) -> str:
    return _duration(value) if unit == "s" else f"{value:,.0f} {unit}"


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.1f} {unit}"


def measure(top: Path, rows: list[str]) -> int:
    sys.path.append(str(ROOT / "examples"))
    import growth
    import moves

    import fixture
    import policies
    import timings

    tools = [subprocess.getoutput(f"{tool} --version").splitlines()[0] for tool in ("c++", "cmake", "ninja", "ccache")]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()};", "; ".join(tools))
    fixture.make(top)
    missed = False
    print("\n| Work | Cost | Baseline | Its cost | Ratio | Limit | Holds | Note |\n|" + "---|" * 8)
    modules = {"growth": growth, "moves": moves}
    works = (getattr(modules.get(name, timings), name) for name in rows if name != "policies")
    for row in (row for work in works for row in work(top)):
        holds = row.ratio <= row.limit and row.holds_otherwise
        missed |= not holds
        ours, theirs = (_amount(value, row.unit) for value in (row.amount, row.baseline_amount))
        cells = (row.work, ours, row.baseline, theirs, f"{row.ratio:#.3g}")
        print("|", " | ".join((*cells, f"{row.limit:g}", "yes" if holds else "NO", row.note)), "|", flush=True)
    if "policies" in rows:
        print("\nStale binaries accepted / objects needlessly compiled\n")
        print(f"| Change | {' | '.join(policies.POLICIES)} |\n|" + "---|" * 4)
        for change, results in policies.count(top / "policies"):
            stale, needless = results[policies.POLICIES.index("pinguard")]
            missed |= stale > 0 or (needless > 0 and "CANN" not in change)  # CANN's files are known by version alone
            print(f"| {change} |", " | ".join(f"{stale} / {needless}" for stale, needless in results), "|", flush=True)
    return missed


def main(args: list[str]) -> int | str:
    if args[:1] == ["--measure"]:
        return measure(Path.cwd(), args[1:])
    if not set(args) <= set(ROWS):
        return f"the rows are {', '.join(ROWS)}"
    if not shutil.which("ccache"):
        return "the benchmark needs ccache"
    with tempfile.TemporaryDirectory(prefix="pinguard-bench-") as folder:
        return in_a_clean_install(Path(folder).resolve(), args or list(ROWS))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
