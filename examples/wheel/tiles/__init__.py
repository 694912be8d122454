"""Importing this package checks its extensions against the pins that it shipped with, and this machine's CANN."""

import os

import pinguard

_platform = os.environ.get("TILES_PLATFORM", "a5sim")
_guard = pinguard.Guard.of_package(__name__, platform=_platform)

tiles_for = _guard.import_module(f"{__name__}._core").tiles_for
try:
    tile_size = _guard.import_module(f"{__name__}._{_platform}").tile_size
except ModuleNotFoundError:
    raise ImportError(f"this wheel was built without {_platform}") from None
