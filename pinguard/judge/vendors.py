"""Where CANN looks for custom operators, and whether it would take them from a vendor folder and from no other."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from pinguard.base import files, text
from pinguard.base.errors import Unreadable
from pinguard.base.findings import Finding, first_few
from pinguard.binaries.library import exported
from pinguard.binaries.manifest import KERNELS

_VARIABLE, _HOME_VARIABLE = "ASCEND_CUSTOM_OPP_PATH", "ASCEND_OPP_PATH"
_LIBRARY = "op_api/lib/libcust_opapi.so"
_VERSION_KEYS = ("custom_opp_compiler_version", "compiler_version")
_SUBJECT = "vendor"


class Vendor(NamedTuple):
    folder: str
    source: str  # the variable or the file that names the folder


def _assignments(path: str) -> dict[str, str]:
    return text.assignments(text.read_or_empty(path))


def searched() -> list[Vendor]:
    """The vendor folders, in order. The first that has an operator wins, and CANN's own operators come last."""
    found = [Vendor(folder, _VARIABLE) for folder in os.environ.get(_VARIABLE, "").split(":") if folder]
    if home := os.environ.get(_HOME_VARIABLE):
        config = os.path.join(home, "vendors", "config.ini")
        names = map(str.strip, _assignments(config).get("load_priority", "").split(","))
        found += (Vendor(os.path.join(home, "vendors", name), config) for name in names if name)
    return found


def built_with(folder: str) -> list[str]:
    """The versions of CANN that the folder's version.info names."""
    values = _assignments(os.path.join(folder, "version.info"))
    return [one.strip() for key in _VERSION_KEYS for one in values.get(key, "").split(",") if one.strip()]


def _operators(folder: str) -> dict[str, str]:
    """The names of the operators that the folder has kernels or a function for.

    They are keyed so that the two spellings of an operator meet: aclnnAddCustom and add_custom both have addcustom.
    """
    kernels = os.path.join(folder, KERNELS)
    socs = (soc for soc in files.list_folder(kernels) if soc != "config")
    names = [
        name for soc in socs for name in files.list_folder(kernels + soc) if os.path.isdir(f"{kernels}{soc}/{name}")
    ]
    with suppress(Unreadable):  # then nothing could load it either
        names += (name.removesuffix("GetWorkspaceSize") for name in exported(f"{folder}/{_LIBRARY}", "aclnn"))
    return {re.sub(r"^aclnn|_", "", name).lower(): name for name in names}


def _shadowed(folder: str, earlier: Vendor, shared: list[str]) -> Finding:
    reason = f"{files.shown(earlier.folder)} comes first (from {earlier.source}), and has {first_few(shared)} too"
    fix = f"put {os.path.abspath(folder)} first in {_VARIABLE}, or take the other folder out of {earlier.source}"
    return Finding("shadowed", _SUBJECT, reason, fix, folder, found=earlier.folder)


def unsearched(folder: str) -> list[Finding]:
    if any(os.path.realpath(vendor.folder) == os.path.realpath(folder) for vendor in searched()):
        return []
    reason = f"CANN does not look there: neither {_VARIABLE} nor vendors/config.ini names it"
    fix = f"put {os.path.abspath(folder)} first in {_VARIABLE}, before torch_npu or CANN is loaded"
    return [Finding("unverified", _SUBJECT, reason, fix, folder)]


def hiding(folder: str) -> list[Finding]:
    """A finding for each vendor folder that CANN searches before `folder`, and that has some of its operators.

    If CANN does not search `folder` at all, every vendor folder comes before it.
    """
    real = os.path.realpath(folder)
    earlier = list(takewhile(lambda vendor: os.path.realpath(vendor.folder) != real, searched()))
    ours = _operators(folder) if earlier else {}
    shared = ((one, sorted(ours[key] for key in _operators(one.folder) if key in ours)) for one in earlier if ours)
    return [_shadowed(folder, vendor, names) for vendor, names in shared if names]
