import math
import os
from argparse import Namespace

from pinguard.base.errors import PinguardError, warn
from pinguard.cli import printing
from pinguard.kernels import cache_folder, prune


def _amount(size: int) -> str:
    power = min((size.bit_length() - 1) // 10, 3) if size else 0
    return f"{size / 1024**power:.1f} {'KMG'[power - 1]}iB" if power else f"{size} bytes"


def run(args: Namespace) -> int:
    if args.cache and not os.path.isdir(args.cache):
        raise PinguardError(f"there is no folder {args.cache}")
    if args.older_than is not None and not args.older_than >= 0:
        raise PinguardError("--older-than takes a number of days that is not negative")
    age = None if args.older_than is None else args.older_than * 24 * prune.HOUR
    cache = cache_folder.CacheFolder(args.cache)
    limit = prune.MAX_SIZE if args.max_size is None else prune.parse_size(args.max_size)
    freed = prune.prune(cache, limit, math.inf if age is None else age)
    if freed.refused:
        warn(f"{freed.refused} of the kernels that were to go stay, since this account may not remove them")
    state = prune.clear_old_state(prune.STATE_AGE if age is None else age)
    kernels = f"{freed.kernels} kernel{'' if freed.kernels == 1 else 's'}"
    line = f"freed {_amount(freed.size + state)}: {kernels} from {cache.path}, and {_amount(state)} of old state"
    return printing.success(args.json, [line], freed=freed.size + state, kernels=freed.kernels)
