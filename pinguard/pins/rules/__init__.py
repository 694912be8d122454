"""The actions of [[rule]], and the sets of rules that pinguard ships. A set is a pins file in this folder."""

import os

SETS = {f"pinguard:{name}": os.path.join(os.path.dirname(__file__), f"{name}.toml") for name in ("ascend", "pto")}
