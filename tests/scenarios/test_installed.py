"""pinguard as users get it: installed outside the checkout, and inside their own wheel's build."""

import os
import shutil
import sys

import pytest

import standin
from support import ROOT, Folder, cli, copy_checkout, exhaustive, python_headers, run, write


def environment(path, *requirements):
    run(sys.executable, "-m", "venv", "--without-pip", path)
    run(sys.executable, "-m", "pip", "--python", path / "bin/python", "install", "--quiet", *requirements)
    return path / "bin"


@pytest.mark.parametrize(("source", "generator"), [("wheel", "Ninja"), exhaustive("git", "Unix Makefiles")])
def test_the_story_runs_from_an_install(wheel, tmp_path, monkeypatch, source, generator):
    monkeypatch.setenv("CMAKE_GENERATOR", generator)
    standin.commit(copy_checkout(tmp_path / "repo"))
    tools = environment(tmp_path / "env", wheel if source == "wheel" else f"git+file://{tmp_path}/repo")
    shutil.rmtree(tmp_path / "repo")
    assert run(tools / "pinguard", "cmake-dir").stdout.startswith(str(tmp_path / "env"))
    text = run(tools / "python", shutil.copytree(ROOT / "examples", tmp_path / "examples") / "demo.py").stdout
    assert text.count("STALE") == 4 and text.count("   ok\n") == 11


def test_cmake_finds_the_interpreter_that_owns_the_hooks(wheel, site, tmp_path):
    tools = environment(tmp_path / "env", wheel)
    hooks = run(tools / "pinguard", "cmake-dir").stdout.strip()
    folder = site.built(f"-DPinguard_DIR={hooks}")
    assert folder.cache("_PINGUARD_LAST_PYTHON").startswith(str(tools))
    shutil.rmtree(tmp_path / "env")
    assert "is gone; run cmake" in folder.build(status="fail").text
    assert site.configure().rebuilt() == set()


@pytest.mark.parametrize("is_editable", [False, exhaustive(True)])
def test_cmake_finds_pinguard_through_path(wheel, site, tmp_path, every_cmake, is_editable):
    site.one_library()
    tools = environment(tmp_path / "env", *(("-e", copy_checkout(tmp_path / "repo")) if is_editable else (wheel,)))
    folder = Folder(site.top / "build", every_cmake)
    env = {**os.environ, "PATH": f"{os.defpath}:{tools}"}
    run(every_cmake.cmake, "-S", site.project, "-B", folder.path, env=env)
    assert folder.cache("Pinguard_DIR") == run(tools / "pinguard", "cmake-dir").stdout.strip()
    assert folder.cache("_PINGUARD_LAST_PYTHON").startswith(str(tools))
    site.move_isa()
    folder.build()
    assert folder.value() == 48


def test_a_build_folder_whose_pinguard_is_gone_says_so_in_one_line(wheel, site, tmp_path):
    """As after pip has removed the environment of an isolated build."""
    site.one_library()
    tools = environment(tmp_path / "env", wheel)
    folder = site.built(f"-DPINGUARD_PYTHON={tools / 'python'}")
    shutil.rmtree(next(tools.parent.glob("lib/*/site-packages/pinguard")))
    site.move_isa()
    assert "is gone; run cmake" in folder.build(status="fail").text
    assert site.built("-UPINGUARD_PYTHON").value() == 48


def test_a_users_wheel_ships_its_pins_and_checks_itself_at_import(wheel, site, tmp_path):
    python_headers()
    source = shutil.copytree(ROOT / "examples/wheel", tmp_path / "source")
    write(source / "pto_isa.pin", site.old)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path / "dist", source)
    [built] = (tmp_path / "dist").glob("*.whl")
    summary = cli("verify", built, "--pins", source / "pins.toml").stdout  # CANN 9.0.0 cannot build a5
    targets = ("a2a3 runtime", "a2a3+a2a3sim+a5+a5sim bindings", "a5sim runtime")
    assert sorted(summary.splitlines()) == [f"{target}: 1 ok, 0 rejected" for target in targets]

    tools = environment(tmp_path / "env", wheel, built)
    shutil.rmtree(source)
    shutil.rmtree(site.isa)

    env = {"ASCEND_HOME_PATH": os.environ["ASCEND_HOME_PATH"], "PATH": ""}

    def use(platform):
        code = "try:\n import tiles; print(tiles.tile_size(), tiles.tiles_for(81))\nexcept Exception as e:\n print(e)"
        return run(tools / "python", "-c", code, env={**env, "TILES_PLATFORM": platform}, cwd=tmp_path).stdout

    def doctor(status):
        return run(tools / "pinguard", "doctor", "--package", "tiles", env=env, cwd=tmp_path, status=status).stdout

    assert use("a2a3") == use("a5sim") == "40 3\n" and doctor(0).endswith("Nothing is wrong.\n")
    site.link_cann("9.1.0")
    assert use("a2a3") == "40 3\n" and "built without a5" in use("a5")
    standin.make_cann(site.top / "cann-9.2.0", "9.2.0", 1)
    site.link_cann("9.2.0")
    assert "off-pin" in use("a2a3") and use("a5sim") == "40 3\n" and "pins.toml requires >=9.0,<9.2" in doctor(1)
