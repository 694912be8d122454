"""Importing this package checks its extension against the pins that it shipped with, and this machine's CANN."""

import os
from pathlib import Path

import pinguard

_platform = os.environ.get("TILES_PLATFORM", "a5sim")
_guard = pinguard.Guard(Path(__file__).with_name("pins.toml"), platform=_platform)
try:
    tile_size = _guard.import_module(f"{__name__}._{_platform}").tile_size
except ModuleNotFoundError:
    raise ImportError(f"this wheel was built without {_platform}") from None
