"""The README's first example and the walk-through for a compiler project, as they stand, and the manual's links."""

import os
import re
import sys

import pytest

import standin
from support import KERNEL, ROOT, cli, codes, run, write

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_first_example():
    lines = blocks("README.md", "console")[0].splitlines(keepends=True)
    commands = "".join(line[2:] for line in lines if line.startswith("$ "))
    printed = "".join(line for line in lines if not line.startswith("$ "))
    assert run("sh", "-e", input=commands, status=1).stdout.startswith(printed)
    assert standin.call("./libk.so", "answer") == [41]


def test_the_compiler_project_follows_each_move(site):
    page = "docs/compiler-project.md"
    write("pins.toml", blocks(page, "toml")[0])
    write("add.pto", 'extern "C" int ptoas() { return PTOAS_VALUE; }\n' + KERNEL.partition("\n")[2])
    write("runtime/pins.toml", f'schema = 1\n[pins]\npto-isa = "{site.old}"\n')
    write("toolchain/versions.env", "PTOAS_VERSION=v0.57\n")

    def compiled(name):
        kernel = run(sys.executable, "-c", "".join(blocks(page, "python")) + "print(kernel)").stdout.strip()
        run("c++", "-shared", kernel, "-o", name)
        return kernel, standin.call(f"./{name}", "ptoas", "pto_isa")

    first, values = compiled("first.so")
    assert values == [57, 40]

    standin.make_ptoas(site.ptoas, "0.58")
    cli("bump", "ptoas", "0.58")
    assert ("stale", "ptoas") in codes(site.guard("a5").verify(first))
    assert compiled("second.so")[1] == [58, 40]

    generated = os.stat("out/add.cpp").st_ino
    standin.check_out(site.isa, site.new)
    write("runtime/pins.toml", f'schema = 1\n[pins]\npto-isa = "{site.new}"\n')
    assert compiled("third.so")[1] == [58, 48] and os.stat("out/add.cpp").st_ino == generated


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
