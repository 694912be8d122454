"""The shape of the package: which way imports point, what the hot paths import, and where tools are named."""

import ast
import graphlib
import re
import sys
from collections import Counter
from pathlib import Path

import pytest

from pinguard.cli import VERBS

from support import ROOT, run, write

LAYERS = [
    *("base", "system", "command", "binaries", "freshness", "pins", "judge", "steps", "kernels", "cmake", "shims"),
    *("guard", "build", "cli", "pytest_plugin", "__main__", "__init__"),
]
PURE = ("chips", "installed", "stamped")  # the modules of judge/ that decide
MODULES = {path.relative_to(ROOT): path.read_text() for path in (ROOT / "pinguard").rglob("*.py")}


def imported(path, source):
    """The full name of all that a module imports, in any spelling and at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = path.parts[: -node.level] if node.level else ()
            yield from (".".join(filter(None, (*package, node.module, alias.name))) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("__import__", "import_module")):
            yield from re.findall(r"pinguard\.\w+", ast.unparse(node.args[0]))


def upward(path, source):
    own = LAYERS.index(path.parts[1].removesuffix(".py"))
    layers = {name.split(".")[1] for name in imported(path, source) if name.startswith("pinguard.")}
    return {layer for layer in layers - {"__version__"} if LAYERS.index(layer) > own}


def test_a_layer_imports_only_those_below_it():
    assert {path: found for path, source in MODULES.items() if (found := upward(path, source))} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import pinguard.cli",
        "def f():\n    import os, pinguard.cli.show as show",
        "from pinguard import cli",
        "from ..cli import main",
        "importlib.import_module('pinguard.cli')",
    ],
)
def test_no_spelling_of_an_upward_import_is_missed(source):
    assert upward((ROOT / "pinguard/base/errors.py").relative_to(ROOT), source) == {"cli"}


def import_graph(modules):
    """Late imports and those for type checkers count too. The package's own __init__.py only hands names on."""
    names = {path: ".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in modules}
    known = {name: path for path, name in names.items() if name != "pinguard"}
    wanted = {path: set(imported(path, source)) for path, source in modules.items() if names[path] in known}
    return {
        path: {known.get(name) or known.get(name.rpartition(".")[0]) for name in wanted[path]} - {None, path}
        for path in wanted
    }


def folder_graph(modules):
    """The files at the top of the package each stand for themselves."""

    def folder(path):
        return path.parent if len(path.parts) > 2 else path

    graph = {}
    for path, others in import_graph(modules).items():
        graph.setdefault(folder(path), set()).update(set(map(folder, others)) - {folder(path)})
    return graph


@pytest.mark.parametrize("graph_of", [import_graph, folder_graph])
def test_there_is_no_circle_of_modules_or_of_folders(graph_of):
    graph = graph_of(MODULES)
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def test_a_circle_of_subfolders_is_found_though_their_modules_have_none():
    sources = {"a/x": "import pinguard.cmake.b.y", "b/y": "", "b/z": "from pinguard.cmake.a import w", "a/w": ""}
    modules = {Path(f"pinguard/cmake/{name}.py"): source for name, source in sources.items()}
    graphlib.TopologicalSorter(import_graph(modules)).prepare()
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(folder_graph(modules)).prepare()


def test_no_two_modules_have_one_name():
    """A verb is named as the user types it, and saved scripts import the two `entry` modules."""
    verbs = {Path("pinguard/cli", verb.replace("-", "_") + ".py") for verb in VERBS}
    names = Counter(path.stem for path in MODULES.keys() - verbs if not path.stem.startswith("__"))
    assert {name: count for name, count in names.items() if count > 1} == {"entry": 2}


def test_no_private_module_of_the_standard_library_is_imported():
    names = {name for item in MODULES.items() for name in imported(*item)}
    assert [name for name in names if name.startswith("_") and not name.startswith("__future__")] == []


def test_the_judge_cannot_reach_the_machine():
    values = [f"base.{name}" for name in ("errors", "findings", "identity", "targets", "versions")]
    values += ["binaries.stamp", "binaries.facts", "command"]
    values += ["pins.model", "pins.kinds.kind", "pins.rule", *(f"judge.{name}" for name in PURE)]
    allowed = ("__future__.", "collections.abc.", "typing.", *(f"pinguard.{name}." for name in values))
    judge = {path: source for path, source in MODULES.items() if path.parts[1] == "judge" and path.stem in PURE}
    assert len(judge) == len(PURE)
    assert [name for item in judge.items() for name in imported(*item) if not f"{name}.".startswith(allowed)] == []
    assert not any(re.search(r"\.(look|observe)\(", source) for source in judge.values())


def test_few_files_single_out_a_tool():
    def does(node):
        name = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "module", None) or ""
        is_named = isinstance(node, ast.Constant) and node.value in ("cann", "ptoas", "driver", "ccec", "bisheng")
        return is_named or re.search("cann|ptoas|driver", name, re.IGNORECASE)

    others = {path: source for path, source in MODULES.items() if "kinds" not in path.parts}
    files = [str(path) for path, source in others.items() if any(map(does, ast.walk(ast.parse(source))))]
    assert len(files) <= 5, files


@pytest.mark.parametrize("head", ["", 'sources = ["k.cpp", "CMakeLists.txt"]'], ids=["", "sources"])
def test_the_probe_and_the_launcher_do_not_import_the_judge(site, head):
    site.pin(head=head)
    site.one_library("""
        pinguard_command(OUTPUT add.cpp COMMAND ${PINGUARD_PTOAS_EXECUTABLE} ${CMAKE_SOURCE_DIR}/add.pto -o add.cpp)
    """)
    folder, log = site.configure(), site.top / "imports"
    folder.build()  # the first probe after a configure reads what CMake has listed
    next(folder.path.rglob("k.cpp.o")).unlink()
    script = folder.path / "CMakeFiles/pinguard/run"
    write(script, script.read_text().replace(" -IS ", f" 2>>{log}-$1 -IS -X importtime "), executable=True)
    folder.build()
    for verb in ("probe", "compile"):
        names = {line.split("|")[-1].strip() for line in log.with_name(f"imports-{verb}").read_text().splitlines()}
        assert "pinguard.freshness.check" in names, verb
        of_the_judge = {name for name in names if name.startswith(("pinguard.judge", "pinguard.pins."))}
        assert of_the_judge == {"pinguard.pins.baseline"}, verb


def test_a_build_step_and_the_commit_hook_import_neither_gitpython_nor_packaging(site):
    site.rule(f'require-ancestor = {{ pin = "pto-isa", commit = "{site.old}" }}')
    for args in (["check"], ["wrap", "--platform", "a5", "--", *site.ccec()]):
        lines = run(sys.executable, "-X", "importtime", "-m", "pinguard", *args).stderr.splitlines()
        names = {line.split("|")[-1].strip() for line in lines}
        assert "pinguard.base.git" in names and names.isdisjoint({"git", "packaging"})


def test_every_module_imports():
    names = (".".join(path.with_suffix("").parts) for path in MODULES if path.name != "__main__.py")
    assert run(sys.executable, "-c", f"import {', '.join(names)}").text == ""


def test_the_public_names_load_on_first_use():
    code = "import pinguard as p; print(p.build.sync.__name__, *(getattr(p, name).__name__ for name in p.__all__))"
    names = ["sync", "Finding", "Guard", "PinguardError", "PinsError", "Rejected", "Report", "read_stamps"]
    assert run(sys.executable, "-c", code).stdout.split() == names
