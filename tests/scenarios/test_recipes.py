"""Each recipe of the manual, as it stands there."""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import pybind11

import standin
from support import HOLDER, KERNEL, MARKED, ROOT, Tools, cli, python_headers, run, variants, write

MANUAL = (ROOT / "docs/recipes.md").read_text()
_SECTIONS = re.split(r"^#+ ", MANUAL, flags=re.MULTILINE)[1:]
RECIPES = {text.partition("\n")[0]: re.search(r"```(\w+)\n(.*?)```", text, re.DOTALL).groups() for text in _SECTIONS}
HEAD = RECIPES.pop("Recipes")[1]
_, SWITCH = RECIPES.pop("A feature that is switched on at run time")
INSTALLED = "A library for C++ users"
SLOW = (INSTALLED, "A pybind11 or nanobind module", "ascendc_library", "An embedded kernel")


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
    elif language == "sh":
        run("sh", write("build.sh", code))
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


def test_an_installed_library_is_judged_by_the_pins_that_came_with_it(site):
    site.pin(head='rules-from = ["pinguard:ascend"]')
    write("kernel.cpp", KERNEL)
    built(site, INSTALLED)
    run("cmake", "--install", site.top / "build", "--prefix", site.top / "prefix")
    shutil.rmtree(site.project)
    site.env.chdir(site.top / "prefix")
    [command] = re.findall(r"^pinguard (verify .*)", MANUAL, re.MULTILINE)
    cli(*command.split())
    assert "devlib-rpath" in Path("share/ops/pins.toml").read_text()
    site.link_cann("9.1.0")
    assert "fix: rebuild it (install the build of ops for your CANN)" in cli(*command.split(), status=1).stdout


def test_a_feature_is_switched_on_only_where_the_rules_allow_it(site):
    site.pin(head='rules-from = ["pinguard:ascend"]\nfeatures = ["sdma"]')
    write("k.cpp", '#include <stdio.h>\nextern "C" void enable_sdma() { puts("SDMA is on"); }')
    site.library("libops.so", platform="a5", artifact="runtime")
    assert "came with CANN 9.0" in run(sys.executable, "-c", SWITCH).stdout
    standin.shared_library(site.cann / "lib64/libopapi.so", "void aclnnShmemSdmaStarsQuery(void) {}")
    assert run(sys.executable, "-c", SWITCH).stdout == "SDMA is on\n"


def test_the_setuptools_command_of_the_manual_puts_the_pins_into_the_wheel(site):
    command = re.search(r"```python\n(.*?)```", (ROOT / "docs/wheels.md").read_text(), re.DOTALL)[1]
    setup = RECIPES["setup.py"][1].replace("cmdclass={", 'packages=["tiles"], cmdclass={"build_py": WithPins, ')
    write("setup.py", command + setup)
    write("tiles/__init__.py", "")
    write("kernel.cpp", KERNEL)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", "dist", ".")
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        assert site.old.encode() in wheel.read("tiles/pins.toml")
