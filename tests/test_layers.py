"""Imports point one way."""

import ast
import sys

from support import ROOT, run

LAYERS = [
    *("values", "system", "command", "stamps", "rules", "pins", "toolchain", "judge", "steps"),
    *("cmake", "memory", "guard", "build", "repo", "doctor", "cli", "__main__", "__init__"),
]


def test_a_layer_imports_only_those_below_it():
    for path in (ROOT / "pinguard").rglob("*.py"):
        own = path.relative_to(ROOT / "pinguard").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("pinguard"):
                for alias in node.names:
                    layer = f"{node.module}.{alias.name}".split(".")[1]
                    assert layer == "__version__" or LAYERS.index(layer) <= LAYERS.index(own), (path, layer)


def test_the_probe_and_the_launcher_import_nothing_slow():
    modules = "pinguard.cmake.entry, pinguard.cmake.probe, pinguard.cmake.launcher"
    code = f"import sys; sys.path.append({str(ROOT)!r}); import {modules}; print(*sys.modules)"
    imported = run(sys.executable, "-IS", "-c", code).stdout.split()
    assert {"re", "json", "typing", "enum", "collections", "subprocess", "hashlib"}.isdisjoint(imported)


def test_the_public_names_load_on_first_use():
    code = "import pinguard as p; print(p.build.sync.__name__, *(getattr(p, name).__name__ for name in p.__all__))"
    names = ["sync", "Finding", "Guard", "PinguardError", "PinsError", "Rejected", "Report", "read_stamps"]
    assert run(sys.executable, "-c", code).stdout.split() == names
