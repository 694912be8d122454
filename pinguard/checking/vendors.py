"""Whether CANN's search would take its operators from a vendor folder, and from no other."""

from __future__ import annotations

import os

from pinguard.loader import vendors
from pinguard.loader.vendors import VARIABLE, Vendor
from pinguard.system import files
from pinguard.values.findings import Finding, first_few

SUBJECT = "vendor"


def _shadowed(folder: str, earlier: Vendor, shared: list[str]) -> Finding:
    reason = f"{files.shown(earlier.folder)} comes first (from {earlier.source}), and has {first_few(shared)} too"
    fix = f"put {os.path.abspath(folder)} first in {VARIABLE}, or take the other folder out of {earlier.source}"
    return Finding("shadowed", SUBJECT, reason, fix, folder, found=earlier.folder)


def findings(folder: str) -> list[Finding]:
    order = vendors.searched()
    real = [os.path.realpath(vendor.folder) for vendor in order]
    if os.path.realpath(folder) not in real:
        reason = f"CANN does not look there: neither {VARIABLE} nor vendors/config.ini names it"
        fix = f"put {os.path.abspath(folder)} first in {VARIABLE}, before torch_npu or CANN is loaded"
        return [Finding("unverified", SUBJECT, reason, fix, folder)]
    earlier = [vendor for vendor in order[: real.index(os.path.realpath(folder))] if os.path.isdir(vendor.folder)]
    ours = vendors.operators(folder) if earlier else {}
    shared = ((one, sorted(ours[key] for key in vendors.operators(one.folder) if key in ours)) for one in earlier)
    return [_shadowed(folder, vendor, names) for vendor, names in shared if names]
