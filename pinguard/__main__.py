"""The `pinguard` program."""

import gc
import sys


def program() -> int:
    """A process that wraps one step is mostly imports, which leave no garbage to collect, then or at its exit."""
    gc.set_threshold(100_000)
    from pinguard.cli import main

    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(program())
