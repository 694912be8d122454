"""A configure that has changed nothing leaves the next build with nothing to review."""

import pytest

import standin
from support import codes, write

SOURCES = 'sources = ["*.cpp", "*.h", "CMakeLists.txt", "tools"]'


class ProbeLog:
    """The files of pinguard's that the probes of a build open."""

    def __init__(self, site, folder):
        self.folder, self.log = folder, site.top / "opened"
        hook = f"""
            import sys
            log = open({str(self.log)!r}, "a", buffering=1)
            sys.addaudithook(lambda event, args: event == "open" and print(args[0], file=log))
        """
        self.hook = write(site.top / "hook.py", hook)

    def build(self):
        """The number of records read, and whether the sources were looked at anew."""
        ours = self.folder.path / "CMakeFiles/pinguard"
        script, self.log = (ours / "run").read_text(), write(self.log, "")
        with_hook = script.replace("-c '", f"""-c 'exec(open("{self.hook}").read(), {{}}); """)
        write(ours / "run", with_hook, executable=True)
        assert self.folder.rebuilt() == set()
        write(ours / "run", script, executable=True)
        opened = self.log.read_text().splitlines()
        records = {str(path) for path in (ours / "records").glob("[0-9a-f]*")}
        return len(records.intersection(opened)), str(ours / "snapshot") in opened


@pytest.mark.parametrize("head", ["", SOURCES], ids=["", "sources"])
def test_the_probe_reads_no_record_after_a_configure_that_changed_nothing(site, head):
    site.pin(head=head)
    write("tools/generator.py", "")
    site.one_library()
    standin.commit(site.project)
    folder = site.built()
    probes = ProbeLog(site, folder)
    assert probes.build()[0] == 2  # the object's and the library's, which are new
    site.configure()  # this one answers anew
    assert probes.build()[0] == 0
    site.configure()
    folder.build()
    site.configure()  # and this one repeats its answers
    assert probes.build() == (0, False)


def test_a_configure_file_in_a_searched_folder_makes_the_probe_read_no_record_unless_it_is_new(site):
    site.one_library("""
        configure_file(CMakeLists.txt generated/unread.h @ONLY)
        target_include_directories(host_runtime BEFORE PRIVATE ${CMAKE_BINARY_DIR}/generated)
    """)
    folder = site.built()
    folder.build()
    site.configure()
    assert ProbeLog(site, folder).build()[0] == 0
    write(folder.path / "generated/new.h", "")
    assert ProbeLog(site, folder).build()[0] == 1


def test_a_file_that_a_repeated_configure_writes_is_the_configures(site):
    """No step had read it, so that build's probe had nothing else to do."""
    site.pin(head=SOURCES)
    write("tools/unread.h", "")
    site.one_library("""
        file(WRITE ${CMAKE_BINARY_DIR}/written.cpp "int written;")
        add_library(later SHARED EXCLUDE_FROM_ALL ${CMAKE_BINARY_DIR}/written.cpp)
        pinguard_target(later)
    """)
    folder = site.built()
    for _ in range(3):
        site.configure()
        folder.build()
    folder.build("--target", "later")
    write("tools/unread.h", "// would count if a command had generated written.cpp\n")
    assert codes(site.guard().verify(folder.path / "liblater.so")) == set()


def test_a_repeated_configure_that_has_read_another_file_takes_a_probe(site):
    site.pin(head='sources = ["k.cpp", "CMakeLists.txt", "cmake"]')
    site.one_library("include(cmake/$ENV{CHOICE}.tmp OPTIONAL)")
    write("cmake/other.tmp", "# a name that counts only once CMake has read it\n")
    folder = site.built()
    for _ in range(2):
        site.configure()
        folder.build()
    site.env.setenv("CHOICE", "other")
    site.configure()
    _, has_looked_at_the_sources = ProbeLog(site, folder).build()
    assert has_looked_at_the_sources
