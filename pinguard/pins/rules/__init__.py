"""The actions of [[rule]]. A new one is a subclass of `action.Action` and a line in this table."""

# Key in pins.toml: module and class. A module is imported only when a rule uses it.
ACTIONS = {
    "deny": ("deny", "Deny"),
    "unsupported": ("deny", "Unsupported"),
    "require-flag": ("flag", "RequireFlag"),
    "forbid-flag": ("flag", "ForbidFlag"),
    "require-symbol": ("symbol", "RequireSymbol"),
    "forbid-rpath": ("dynamic", "ForbidRpath"),
    "forbid-needed": ("dynamic", "ForbidNeeded"),
    "require-ancestor": ("ancestor", "RequireAncestor"),
    "forbid-source": ("repository", "ForbidSource"),
    "in-sync": ("repository", "InSync"),
}
