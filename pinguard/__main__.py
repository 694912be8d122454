"""The `pinguard` program."""

import gc
import sys


def program() -> int:
    """Runs the command line with little garbage collection.

    A process that wraps one step spends most of its time on imports, which leave no garbage, so collecting during them
    or at exit would only cost time.
    """
    gc.set_threshold(100_000)
    from pinguard.cli import main

    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(program())
