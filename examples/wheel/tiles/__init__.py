"""Importing this package checks its runtime against the pins that it shipped with, and this machine's CANN."""

import os
from pathlib import Path

import pinguard

_here = Path(__file__).parent
_platform = os.environ.get("TILES_PLATFORM", "a5sim")
_library = _here / f"libruntime_{_platform}.so"
if not _library.exists():
    raise ImportError(f"this wheel was built without {_platform}")

tile_size = pinguard.Guard(_here / "pins.toml", platform=_platform).load(_library).tile_size
