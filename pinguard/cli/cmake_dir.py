from argparse import Namespace

from pinguard.base.folders import hooks_folder
from pinguard.cli import printing


def run(args: Namespace) -> int:
    return printing.value(args.json, "cmake_dir", hooks_folder())
