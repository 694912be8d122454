import json
from argparse import Namespace

from pinguard.base.folders import hooks_folder


def run(args: Namespace) -> int:
    print(json.dumps({"cmake_dir": hooks_folder()}) if args.json else hooks_folder())
    return 0
