from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from pinguard.system.folders import hooks_folder


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> int:
    print(json.dumps({"cmake_dir": hooks_folder()}) if args.json else hooks_folder())
    return 0
