"""Which entries of CMake's cache a move or a start drops, and which are the user's."""

import os
import re

import pytest

from pinguard.base.disk import Watch
from pinguard.base.identity import Identity, Observation
from pinguard.cmake import cmake_cache, invocation, user_settings
from pinguard.cmake.cmake_cache import CacheEntry
from pinguard.cmake.declared import Declared
from pinguard.cmake.invocation import Invocation
from pinguard.cmake.start_over import Configure
from pinguard.freshness.reasons import Why, because
from pinguard.pins.baseline import Baseline

from support import write

COMMAND_LINE = "No help, variable specified on the command line."
GONE = None


def calls(script):
    """The command and the arguments of each call."""
    argument = r"\[(?P<level>=+)\[\n(.*?)\](?P=level)\]"
    for command, arguments in re.findall(r"(\w+)\((\[=.*?=\])\)\n", script, re.DOTALL):
        yield command, [text for _, text in re.findall(argument, arguments, re.DOTALL)]


class Cache:
    """A cache, and what the start of a configure does to it. A value may hold {old} and {new}, for the two CANNs."""

    def __init__(self, top):
        self.build, self.homes = top / "build", {"old": top / "cann-9.0.0", "new": top / "cann-9.1.0"}
        self.entries, self.last, self.variables, self.failure = {}, {}, {}, ""
        self.cann = Observation("cann")
        self.use("old", Identity("9.0.0"))
        (self.build / "CMakeFiles/pinguard").mkdir(parents=True)
        for home in self.homes.values():
            write(home / "aarch64-linux/ascend_toolkit_install.info", f"version={home.name[5:]}\n")
            for name in ("bin/bisheng", "tools/hcc/bin/cross-g++"):
                write(home / name, "", executable=True)

    def use(self, home, identity):
        root = str(self.homes[home])
        self.cann = Observation("cann", root, identity=identity, root=root, folders=(root,))

    def set(self, line, help="the project's"):
        name, kind, value = re.fullmatch(r"(\w+):(\w+)=(.*)", line.format(**self.homes)).groups()
        self.entries[name] = CacheEntry(name, kind, help, value)

    def value(self, name):
        if name not in self.entries:
            return GONE
        return (
            self.entries[name].value.replace(str(self.homes["old"]), "{old}").replace(str(self.homes["new"]), "{new}")
        )

    def begin(self, is_late=False, starts_over=False, line=None):
        """With a `line`, the configure is the user's own."""
        declared = Declared(str(self.build), str(self.build.with_name("project")), "", {}, [], {}, cache=self.last)
        run = Invocation(["cmake", *(["--regenerate-during-build"] if line is None else line)], dict(os.environ))
        configure = Configure(
            list(self.entries.values()), declared, [Baseline("cann", {}, self.cann, Watch())], run, is_late
        )
        script = configure.begin(lambda _: because(Why.NO_RECORD) if starts_over or not self.last else None).script
        self.failure = ""
        for command, words in calls(script):
            if command == "unset":
                self.entries.pop(words[0], None)
            elif command == "set_property":
                self.entries[words[1]] = self.entries[words[1]]._replace(value=words[-1])
            elif command == "_pinguard_set_variable":
                self.variables[words[0]] = words[1]
            elif command == "set":
                self.entries[words[0]] = CacheEntry(words[0], words[3], words[4], words[1])
            elif words[0] == "FATAL_ERROR":
                self.failure = words[1]

    def save(self):
        lines = (f"//{one.help}\n{one.name}:{one.type}={one.value}\n" for one in self.entries.values())
        (self.build / "CMakeCache.txt").write_text("".join(lines))

    def configure(self, *lines, line=("-C", "script")):
        """One of the user's that ends well, and in which the project sets these entries."""
        self.begin(line=line)
        for entry in lines:
            self.set(entry)
        self.last = {name: one.value for name, one in self.entries.items()}
        kept = user_settings.kept_in(list(self.entries.values()))
        [(_, words)] = calls(kept._replace(cache_digest=cmake_cache.digest_of(self.last)).script())
        self.entries[user_settings.ENTRY] = self.entries[user_settings.ENTRY]._replace(value=words[1])
        self.save()

    def move(self, **options):
        self.use("new", Identity("9.1.0"))
        self.begin(**options)

    def checked(self, compiler):
        """Leaves what CMake keeps of its check of a compiler."""
        write(self.build / "CMakeFiles/3.25/CMakeCXXCompiler.cmake", f'set(CMAKE_CXX_COMPILER "{compiler}")\n')
        return write(self.build / "CMakeFiles/3.25/CMakeSystem.cmake", "")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    for name in invocation.precious(os.environ, ()).keys() - {"PATH"}:
        monkeypatch.delenv(name)
    return Cache(tmp_path)


def name_of(line):
    return line.partition(":")[0]


@pytest.mark.parametrize(
    ("line", "after_a_late_move", "after_a_start"),
    [
        ("ASCENDCL:FILEPATH={old}/lib64/libascendcl.so", GONE, GONE),
        ("ZLIB:FILEPATH=/usr/lib/libz.so", GONE, GONE),
        ("MISSING:PATH=MISSING-NOTFOUND", GONE, GONE),
        ("HAS_NEW_API:INTERNAL=", GONE, GONE),
        ("FAST:BOOL=OFF", GONE, GONE),
        ("TILE:STRING=1", GONE, GONE),
        ("p_SOURCE_DIR:STATIC=/project", "/project", "/project"),
        ("Pinguard_DIR:PATH=/hooks", "/hooks", "/hooks"),
        ("PINGUARD_PYTHON:FILEPATH=/python", "/python", "/python"),
        ("CMAKE_HOME_DIRECTORY:INTERNAL=/project", "/project", "/project"),
        ("CMAKE_MAKE_PROGRAM:FILEPATH=/tools/ninja", "/tools/ninja", "/tools/ninja"),
        ("CMAKE_AR:FILEPATH=/usr/bin/ar", "/usr/bin/ar", GONE),
        ("CMAKE_AR:FILEPATH={old}/bin/ar", GONE, GONE),
        ("CMAKE_AR:FILEPATH={old}-tools/ar", "{old}-tools/ar", GONE),
        ("CMAKE_CXX_FLAGS:STRING=-O2", "-O2", GONE),
        ("CMAKE_CXX_FLAGS:STRING=-O2 -I{old}/include", GONE, GONE),
        ("CMAKE_CXX_FLAGS:STRING=-isystem{old}/include", GONE, GONE),
        ("CMAKE_CXX_COMPILER:STRING=/usr/bin/c++", "/usr/bin/c++", GONE),
    ],
)
@pytest.mark.parametrize("event", ["move", "start"])
def test_what_the_project_or_cmake_has_set(cache, event, line, after_a_late_move, after_a_start):
    cache.configure(line)
    cache.configure()
    assert cache.value(name_of(line)) == line.partition("=")[2]
    cache.move(is_late=True) if event == "move" else cache.begin(starts_over=True)
    assert (cache.value(name_of(line)), cache.failure) == (after_a_late_move if event == "move" else after_a_start, "")


def with_the_first_configure(cache):
    cache.set("MINE:UNINITIALIZED=mine", COMMAND_LINE)
    cache.configure("MINE:STRING=mine")  # as option() does, it overwrites the help


def with_a_later_one(cache):
    cache.configure("MINE:STRING=mine")
    cache.configure(line=["-D", "MINE:STRING=mine"])


def in_an_editor(cache):
    cache.configure("MINE:STRING=default")
    cache.set("MINE:STRING=mine")
    cache.save()


def by_an_initial_cache(cache):
    cache.configure()
    cache.set("MINE:STRING=mine")


def by_an_initial_cache_with_force(cache):
    cache.configure("MINE:STRING=default")
    cache.set("MINE:STRING=mine")


def by_an_initial_cache_as_a_checks_result(cache):
    cache.configure()
    cache.set("MINE:INTERNAL=mine")


def before_pinguard(cache):
    cache.set("MINE:STRING=mine")
    cache.save()


@pytest.mark.parametrize(
    "give",
    [
        with_the_first_configure,
        with_a_later_one,
        in_an_editor,
        by_an_initial_cache,
        by_an_initial_cache_with_force,
        by_an_initial_cache_as_a_checks_result,
        before_pinguard,
    ],
)
@pytest.mark.parametrize("starts_over", [False, True])
def test_what_the_user_has_set_stays(cache, give, starts_over):
    give(cache)
    cache.configure("LOOKUP:INTERNAL=1")
    cache.move(starts_over=starts_over)
    assert (cache.value("MINE"), cache.value("LOOKUP")) == ("mine", GONE)


@pytest.mark.parametrize(
    ("home", "identity", "has_moved"),
    [
        ("old", Identity("9.0.0"), False),
        ("old", None, False),
        ("old", Identity("9.0.1"), True),
        ("old", Identity("9.0.0", timestamp="2"), True),
        ("new", Identity("9.0.0"), True),
    ],
    ids=["the same", "not found", "upgraded in place", "another build", "another folder"],
)
def test_what_counts_as_a_move(cache, home, identity, has_moved):
    cache.configure("LOOKUP:INTERNAL=1")
    check = cache.checked("/usr/bin/c++")
    cache.use(home, identity)
    cache.begin()
    assert (cache.value("LOOKUP") is GONE, not check.exists()) == (has_moved, has_moved)


@pytest.mark.parametrize(
    "value", ["{old}/lib64/libascendcl.so", "{old}", "/usr;{old}/lib64", "-O2 -L{old}/lib64", "-Wl,-rpath,{old}/lib64"]
)
def test_a_users_value_that_points_into_the_old_toolkit_is_refused_until_it_is_changed(cache, value):
    cache.set(f"MINE:STRING={value}", COMMAND_LINE)
    cache.configure("LOOKUP:INTERNAL=1")
    for _ in range(2):
        cache.move()
        cache.save()
        assert "MINE still points into" in cache.failure and "-UMINE" in cache.failure and cache.value("MINE") == value
    cache.set(f"MINE:STRING={value.replace('old', 'new')}", COMMAND_LINE)
    cache.move()
    assert (cache.failure, cache.value("LOOKUP")) == ("", GONE)


@pytest.mark.parametrize(
    ("line", "after"),
    [
        ("CMAKE_CXX_COMPILER:FILEPATH={old}/bin/bisheng", "{new}/bin/bisheng"),
        ("CMAKE_CXX_COMPILER:UNINITIALIZED=bisheng", "{new}/bin/bisheng"),
        ("CMAKE_ASC_COMPILER:FILEPATH=/removed/bin/bisheng", "{new}/bin/bisheng"),
        ("CMAKE_CXX_COMPILER_ARG1:STRING= {old}/bin/bisheng -m64", " {new}/bin/bisheng -m64"),
        ("CMAKE_CXX_COMPILER:FILEPATH={old}/tools/hcc/bin/cross-g++", "{new}/tools/hcc/bin/cross-g++"),
    ],
)
@pytest.mark.parametrize("is_given", [False, True])
def test_a_compiler_follows_its_toolkit(cache, line, after, is_given):
    if is_given:
        cache.set(line, COMMAND_LINE)
    cache.configure(line)
    cache.move()
    assert (cache.value(name_of(line)), cache.failure) == (after, "")


def test_one_that_a_toolchain_file_names_follows_through_path(cache):
    cache.configure()
    cache.checked(cache.homes["old"] / "bin/bisheng")
    cache.move()
    assert cache.variables["PATH"] == f"{cache.homes['new']}/bin:{os.environ['PATH']}"


@pytest.mark.parametrize(("program", "is_late"), [("tools/lost-g++", False), ("bin/bisheng", True)])
def test_a_compiler_that_cannot_follow_is_refused_and_never_dropped(cache, program, is_late):
    cache.configure(f"CMAKE_CXX_COMPILER:FILEPATH={{old}}/{program}")
    cache.move(is_late=is_late)
    assert "-DCMAKE_CXX_COMPILER=" in cache.failure and "-UCMAKE" not in cache.failure
    assert cache.value("CMAKE_CXX_COMPILER") == f"{{old}}/{program}"


@pytest.mark.parametrize(
    ("line", "stays"),
    [
        ("ASCENDCL:FILEPATH={old}/lib64/libascendcl.so", False),
        ("ASCENDCL:FILEPATH={new}/lib64/libascendcl.so", True),
        ("TOOL:FILEPATH=/bin/cat", True),
        ("FAST:BOOL=ON", True),
        ("HAS_NEW_API:INTERNAL=", False),
    ],
)
def test_a_cache_that_is_older_than_pinguard(cache, line, stays):
    cache.set(line)
    cache.save()
    cache.move()
    assert (name_of(line) in cache.entries, cache.failure) == (stays, "")


def test_a_path_from_before_pinguard_outlives_a_later_move_unless_it_lies_in_a_pin(cache):
    cache.set("TOOL:FILEPATH=/bin/cat")
    cache.set("ASCENDCL:FILEPATH={old}/lib64/libascendcl.so")
    cache.save()
    cache.configure()
    cache.move()
    assert (cache.value("TOOL"), cache.value("ASCENDCL"), cache.failure) == ("/bin/cat", GONE, "")


def test_the_lookups_of_a_failed_configure_go(cache):
    cache.configure()
    cache.begin()
    cache.set("LOOKUP:INTERNAL=1")
    cache.save()
    cache.begin()
    assert cache.value("LOOKUP") is GONE


@pytest.mark.parametrize(
    ("line", "stays"),
    [
        (["-DPINGUARD_EXACT=ON"], False),
        (["-D", "PINGUARD_EXACT:BOOL=1", "-DOTHER=-DMINE=1"], False),
        (["-DPINGUARD_EXACT=ON", "-DMINE=1"], True),
        (["-DPINGUARD_EXACT=OFF"], True),
        ([], True),
        (None, True),
    ],
    ids=str,
)
def test_what_an_exact_line_drops(cache, line, stays):
    for entry in ("MINE:STRING=1", "SCRIPTED:STRING=1", "PINGUARD_EXACT:BOOL=ON"):
        cache.set(entry)
    cache.configure(line=["-DMINE=1", "-DPINGUARD_EXACT=ON", "-Cscript"])
    cache.set(f"PINGUARD_EXACT:BOOL={'OFF' if line == ['-DPINGUARD_EXACT=OFF'] else 'ON'}")
    cache.begin(line=line, starts_over=True)
    assert ("MINE" in cache.entries, cache.value("SCRIPTED")) == (stays, "1")


def test_a_start_takes_back_what_the_project_forced_into_an_entry_of_the_users(cache):
    cache.set("CMAKE_CXX_FLAGS:UNINITIALIZED=-O2", COMMAND_LINE)
    cache.configure("CMAKE_CXX_FLAGS:STRING=-O2 -DFORCED")
    cache.configure()
    cache.begin(starts_over=True)
    assert cache.value("CMAKE_CXX_FLAGS") == "-O2"


def test_a_start_after_project_leaves_cmakes_settings(cache):
    cache.configure("CMAKE_CXX_FLAGS:STRING=-O2", "TILE:STRING=1")
    cache.begin(is_late=True, starts_over=True)
    assert (cache.value("CMAKE_CXX_FLAGS"), cache.value("TILE")) == ("-O2", GONE)


@pytest.mark.parametrize(
    ("first", "now", "restored"),
    [
        ({"CXXFLAGS": "-O2"}, {}, {"CXXFLAGS": "-O2"}),
        ({"CXXFLAGS": "-O2"}, {"CXXFLAGS": "-O0"}, {"CXXFLAGS": "-O2"}),
        ({}, {"LDFLAGS": "-s"}, {"LDFLAGS": ""}),
        ({"CMAKE_BUILD_TYPE": "Debug"}, {}, {"CMAKE_BUILD_TYPE": "Debug"}),
        ({"MAKEFLAGS": "-j2"}, {}, {}),
        ({"CMAKE_TOKEN": "x", "CMAKE_URL": "https://me:x@host"}, {"CMAKE_API_KEY": "y"}, {}),
        ({"CMAKE_SSHPASS": "x", "CMAKE_AUTHORIZATION": "x", "CMAKE_URL": "https://host/?sig=x"}, {}, {}),
        ({"CXXFLAGS": "-I{old}/include"}, {}, {}),
        ({"CXXFLAGS": "-O2 -isystem {old}/include -g"}, {}, {"CXXFLAGS": "-O2 -g"}),
        ({"CMAKE_PREFIX_PATH": "/sdk:{old}"}, {}, {"CMAKE_PREFIX_PATH": "/sdk"}),
        ({"CMAKE_PREFIX_PATH": "{old}"}, {"CMAKE_PREFIX_PATH": "{new}"}, {}),
        ({"PATH": "/conda:{old}/bin"}, {"PATH": "/tools"}, {"PATH": "/conda:/tools"}),
    ],
    ids=str,
)
def test_a_start_has_the_variables_of_the_users_configure(cache, monkeypatch, first, now, restored):
    for variables, work in ((first, cache.configure), (now, lambda: cache.move(starts_over=True))):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value.format(**cache.homes))
            work()
    assert cache.variables == restored


TEXT = """# This is the CMakeCache file.
//Two lines
// of help
A:STRING='x '
//ADVANCED property for variable: A
A-ADVANCED:INTERNAL=1

"B:C":BOOL=a=b:c
AB:PATH=
"""


def test_the_file_is_read_and_loses_only_what_is_dropped(tmp_path):
    path = write(tmp_path / "CMakeCache.txt", TEXT)
    first, *rest = entries = cmake_cache.saved(tmp_path)
    assert entries == [("A", "STRING", "Two lines of help", "x "), ("B:C", "BOOL", "", "a=b:c"), ("AB", "PATH", "", "")]
    cmake_cache.drop_entries(tmp_path, [first.name])
    assert path.read_text() == '# This is the CMakeCache file.\n\n"B:C":BOOL=a=b:c\nAB:PATH=\n'
    write(path, TEXT)
    cmake_cache.drop_entries(tmp_path, [one.name for one in rest])
    assert cmake_cache.saved(tmp_path) == [first]
