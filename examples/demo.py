"""Moves each pin under examples/runtime, built with and without pinguard, and runs the results."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pinguard
import pinguard.build

import standin

HERE = Path(__file__).resolve().parent
PLATFORMS = ("a2a3", "a5")
LOAD = "import pinguard, sys; pinguard.Guard(sys.argv[1], platform=sys.argv[2]).load(sys.argv[3])"


def run(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout + result.stderr


def pin(commit: str, cann: str, ptoas: str) -> None:
    Path("project/pins.toml").write_text(
        f'schema = 1\n[pins]\npto-isa = "{commit}"\ncann = {cann}\nptoas = "{ptoas}"\n'
    )


def values(build: str) -> str:
    runtime = standin.call(Path(build, "libhost_runtime.so").resolve(), "pto_isa", "cann_library")
    kernel = standin.call(Path(build, "add.elf").resolve(), "pto_isa", "ccec", "ptoas")
    return "runtime: pto-isa {}, CANN {}   kernel: pto-isa {}, ccec {}, ptoas {}".format(*runtime, *kernel)


def build_all(expected: str, explains: bool = False) -> None:
    for name in ("unguarded", *PLATFORMS):
        output = run("cmake", "--build", name)
        found = values(name)
        print(f"  {name:<10}{found}   {'ok' if found == expected else 'STALE'}")
        if name in PLATFORMS:
            run(sys.executable, "-c", LOAD, "project/pins.toml", name, f"{name}/libhost_runtime.so")
            pinguard.Guard("project/pins.toml", platform=name).require(Path(name, "add.elf").read_bytes())
            if found != expected:
                sys.exit(f"expected {expected}")
    if explains:
        print("  Only what read the changed header was compiled. With PINGUARD_EXPLAIN=1, the build says:")
        for line in sorted(line for line in output.splitlines() if line.startswith("pinguard: ") and ".o: " in line):
            print(f"  | {line}")


def after(move: str, isa: int, cann: int, ptoas: int, explains: bool = False) -> None:
    print(f"\n{move}")
    for platform in PLATFORMS:
        guard = pinguard.Guard("project/pins.toml", platform=platform)
        report = guard.verify(f"{platform}/libhost_runtime.so", f"{platform}/add.elf")
        if report.ok:
            sys.exit(f"{platform} should have been rejected")
    print(textwrap.indent(str(report), "  | "))
    print("  After one `cmake --build`:")
    build_all(expectation(isa, cann, ptoas), explains)


def expectation(isa: int, cann: int, ptoas: int) -> str:
    return f"runtime: pto-isa {isa}, CANN {cann}   kernel: pto-isa {isa}, ccec {cann}, ptoas {ptoas}"


def a_lesson(top: Path) -> None:
    print('\n5. The project takes the rules that pinguard ships, with rules-from = ["pinguard:pto"].')
    del os.environ["PINGUARD_EXPLAIN"]
    pins = Path("project/pins.toml")
    pins.write_text(pins.read_text().replace("[pins]", 'rules-from = ["pinguard:pto"]\n[pins]'))
    guard = pinguard.Guard(pins, platform="a5")
    command = [top / "cann/bin/ccec", "-c", "--cce-aicore-only", "--cce-aicore-arch=dav-c310-vec"]
    command += [f"-I{top}/pto-isa/include", "a5/add.cpp", "-o", "add.o"]
    try:
        pinguard.build.wrap(guard, command, check=True)
        sys.exit("the a5 kernel should have been refused")
    except pinguard.Rejected as error:
        print(textwrap.indent(str(error), "  | "))
    pinguard.build.wrap(guard, [*command, "-mllvm", "-cce-vf-aa-between-iters=true"], check=True)
    guard.require("add.o")
    print("  With that flag, the kernel builds and passes.")


def main(top: Path) -> None:
    os.chdir(top)
    shutil.copytree(HERE / "runtime", "project")
    old, new = standin.make_pto_isa(top / "pto-isa")
    for version, value in (("9.0.0", 900), ("9.1.0", 910), ("9.1.1", 911)):
        standin.make_cann(top / f"cann-{version}", version, value)
    standin.relink(top / "cann", "cann-9.0.0")
    standin.make_ptoas(top / "ptoas", "0.56")
    places = {"PTO_ISA_ROOT": "pto-isa", "ASCEND_HOME_PATH": "cann", "PTOAS_ROOT": "ptoas", "XDG_CACHE_HOME": "cache"}
    os.environ.update({name: str(top / folder) for name, folder in places.items()}, PINGUARD_WAIVE="")
    os.environ["PINGUARD_EXPLAIN"] = "1"
    pin(old, '"9.0.0"', "0.56")

    print("One project, built without pinguard, and with it for a2a3 and a5. What the binaries return:")
    run("cmake", "-S", "project", "-B", "unguarded", f"-DPinguard_DIR={HERE / 'unguarded'}")
    for platform in PLATFORMS:
        hooks = (f"-DPinguard_DIR={pinguard.build.cmake_dir()}", f"-DPINGUARD_PYTHON={sys.executable}")
        run("cmake", "-S", "project", "-B", platform, f"-DPLATFORM={platform}", *hooks)
    build_all(expectation(40, 900, 56))

    pin(new, '"9.0.0"', "0.56")
    standin.check_out(top / "pto-isa", new)
    after("1. The pto-isa pin moves, and the new headers have old dates.", 48, 900, 56, explains=True)

    pin(new, '["9.1.0", "9.1.1"]', "0.56")
    standin.relink(top / "cann", "cann-9.1.0")
    after("2. The CANN pin moves.", 48, 910, 56)

    standin.relink(top / "cann", "cann-9.1.1")
    after("3. Only the CANN link is retargeted, to another accepted release.", 48, 911, 56)

    pin(new, '["9.1.0", "9.1.1"]', "0.57")
    standin.make_ptoas(top / "ptoas", "0.57")
    after("4. The ptoas pin moves, which concerns kernels alone.", 48, 911, 57)

    a_lesson(top)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="pinguard-demo-") as folder:
        main(Path(folder).resolve())
