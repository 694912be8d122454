"""Each recipe of the manual, as it stands there."""

import re
import sys
from pathlib import Path

import pybind11

import standin
from support import HOLDER, KERNEL, MARKED, ROOT, Tools, cli, python_headers, run, variants, write

_SECTIONS = re.split(r"^#+ ", (ROOT / "docs/recipes.md").read_text(), flags=re.MULTILINE)[1:]
RECIPES = {text.partition("\n")[0]: re.search(r"```(\w+)\n(.*?)```", text, re.DOTALL).groups() for text in _SECTIONS}
HEAD = RECIPES.pop("Recipes")[1]
SLOW = ("A pybind11 or nanobind module", "ascendc_library", "An embedded kernel")


def built(site, title):
    language, code = RECIPES[title]
    if language == "cmake":
        if not (site.top / "build").exists():
            write("CMakeLists.txt", HEAD + code)
            found = (f"-Dpybind11_DIR={pybind11.get_cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}")
            site.configure(*found, tools=Tools("cmake", "make"))
        run("cmake", "--build", site.top / "build")
        return next((site.top / "build").glob("*ops*.so"))
    if title == "A JIT":
        return Path(run(sys.executable, "-c", code + "print(ops._name)").stdout.strip())
    if language == "make":
        run("make", "-f", standin.write(Path("Makefile").absolute(), code))
    else:
        run(sys.executable, standin.write(Path("setup.py").absolute(), code), "build_ext", "--inplace")
    return next(Path().absolute().glob("*ops*.so"))


@variants("title", quick=[title for title in RECIPES if title not in SLOW], every=RECIPES)
def test_a_recipe_follows_a_move(site, title):
    if "pybind11" in title:
        python_headers()
    is_device = title in ("ascendc_library", "An embedded kernel")
    write("kernel.cpp", MARKED if is_device else KERNEL)
    write("kernel.asc", KERNEL)
    write("holder.cpp", HOLDER)
    exported = KERNEL.replace('"C"', '"C" [[gnu::visibility("default")]]')
    write("module.cpp", exported + "#include <pybind11/detail/common.h>")  # all of pybind11 takes seconds to compile
    for commit, value in ((site.old, 40), (site.new, 48)):
        site.move_isa(commit)
        library = built(site, title)
        assert standin.call(library, "image_isa" if is_device else "pto_isa") == [value]
        cli("verify", "--strict", library)
