"""The actions of [[rule]], and the sets of rules that pinguard ships.

A new action is a subclass of `action.Action` and a line in the table. A set is a pins file in this folder.
"""

import os

SETS = {f"pinguard:{name}": os.path.join(os.path.dirname(__file__), f"{name}.toml") for name in ("ascend", "pto")}

# Key in pins.toml: module and class. A module is imported only when a rule uses it.
ACTIONS = {
    "deny": ("binary", "Deny"),
    "unsupported": ("binary", "Unsupported"),
    "require-flag": ("binary", "RequireFlag"),
    "forbid-flag": ("binary", "ForbidFlag"),
    "require-symbol": ("symbol", "RequireSymbol"),
    "forbid-rpath": ("binary", "ForbidRpath"),
    "forbid-needed": ("binary", "ForbidNeeded"),
    "require-ancestor": ("binary", "RequireAncestor"),
    "forbid-source": ("repository", "ForbidSource"),
    "in-sync": ("repository", "InSync"),
}
