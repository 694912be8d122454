"""The miniature's device linker, stub writer, packer and second link."""

import subprocess
import sys
import tempfile
from pathlib import Path

STUB = """#include <string.h>
__attribute__((section(".ascend.kernel"), aligned(8))) char image[%d] = "<kernel>";
static int marked(int n) { return ((const int *)memmem(image, sizeof image, "KRAM", 4))[n]; }
extern "C" int image_isa() { return marked(1); }
extern "C" int image_ccec() { return marked(2); }
"""


def for_machine(data, machine):
    return data[:18] + machine + data[20:]


def link(*words):
    """The host's linker merges the objects, and is not told that they are for AICore."""
    output, host = Path(words[words.index("-o") + 1]), Path(sys.executable).read_bytes()[18:20]
    output.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for index, name in enumerate(word for word in words if word.endswith(".o") and Path(word) != output):
            Path(folder, f"{index}.o").write_bytes(for_machine(Path(name).read_bytes(), host))
        subprocess.run(["ld", "-r", *sorted(Path(folder).iterdir()), "-o", output], check=True)
    output.write_bytes(for_machine(output.read_bytes(), b"\x29\x10"))


def stub(image, source):
    Path(source).parent.mkdir(exist_ok=True)
    Path(source).write_text(STUB % Path(image).stat().st_size)


def pack(image, holder):
    data, kernel = bytearray(Path(holder).read_bytes()), Path(image).read_bytes()
    at = max(data.find(b"<kernel>"), data.find(b"\x7fELF", 1))
    data[at : at + len(kernel)] = kernel
    Path(holder).write_bytes(data)


def replay(commands, folder):
    objects = " ".join(map(str, sorted(Path(folder).rglob("*.o"))))
    for line in Path(commands).read_text().splitlines():
        subprocess.run(line.replace("host_stub.cpp.o", f"host_stub.cpp.o {objects}", 1).split(), check=True)


globals()[sys.argv[1]](*sys.argv[2:])
