"""Where CANN looks for custom operators, and which ones a vendor folder has."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from pinguard.loader import symbols
from pinguard.stamps.manifest import KERNELS
from pinguard.system import files, text
from pinguard.values.errors import Unreadable

VARIABLE, HOME_VARIABLE = "ASCEND_CUSTOM_OPP_PATH", "ASCEND_OPP_PATH"
_LIBRARY = "op_api/lib/libcust_opapi.so"
_VERSION_KEYS = ("custom_opp_compiler_version", "compiler_version")


class Vendor(NamedTuple):
    folder: str
    source: str  # what names it


def _assignments(path: str) -> dict[str, str]:
    try:
        return text.assignments(text.read(path))
    except Unreadable:
        return {}


def searched() -> list[Vendor]:
    """In the order of the search. The first folder that has an operator wins, and CANN's own operators come last."""
    found = [Vendor(folder, VARIABLE) for folder in os.environ.get(VARIABLE, "").split(":") if folder]
    if home := os.environ.get(HOME_VARIABLE):
        config = os.path.join(home, "vendors", "config.ini")
        names = map(str.strip, _assignments(config).get("load_priority", "").split(","))
        found += (Vendor(os.path.join(home, "vendors", name), config) for name in names if name)
    return found


def built_with(folder: str) -> list[str]:
    """The versions of CANN that its version.info names."""
    values = _assignments(os.path.join(folder, "version.info"))
    return [one.strip() for key in _VERSION_KEYS for one in values.get(key, "").split(",") if one.strip()]


def operators(folder: str) -> dict[str, str]:
    """Those that it has kernels or a function for. aclnnAddCustom and add_custom are one, under the key addcustom."""
    kernels = os.path.join(folder, KERNELS)
    socs = (soc for soc in files.list_folder(kernels) if soc != "config")
    names = [
        name for soc in socs for name in files.list_folder(kernels + soc) if os.path.isdir(f"{kernels}{soc}/{name}")
    ]
    functions = (name for name in symbols.exported(os.path.join(folder, _LIBRARY)) if name.startswith("aclnn"))
    names += (name.removesuffix("GetWorkspaceSize") for name in functions)
    return {re.sub(r"^aclnn|_", "", name).lower(): name for name in names}
