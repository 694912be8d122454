"""Prints, as a CMake list, those of the given platforms that this machine can build."""

import sys

import pinguard
from pinguard import build

platforms = []
for platform in sys.argv[1:]:
    report = build.check(pinguard.Guard("pins.toml", platform=platform), artifact="runtime")
    if report.ok:
        platforms.append(platform)
    else:
        print(f"skipping {platform}:\n{report}", file=sys.stderr)
print(";".join(platforms), end="")
