import json
from argparse import Namespace

from pinguard import build
from pinguard.base.targets import KERNEL
from pinguard.cli import common


def run(args: Namespace) -> int:
    key = build.key(common.guard(args), args.rest, args.artifact or KERNEL)
    print(json.dumps({"key": key}) if args.json else key)
    return 0
