import io
import os
import pty
import shutil
import subprocess
import sys
import zipfile

import pytest

from pinguard import Guard, PinsError, build
from pinguard.cli import VERBS, main, verbs

from support import cli, cli_json, run, write


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help_and_refuses_an_unknown_option(verb):
    assert "--json" in cli(verb, "--help").stdout
    assert cli(verb, "--nonsense", status=2).stderr.count("\n") == 1


@pytest.mark.parametrize("verb", VERBS)
def test_every_verbs_help_ends_with_an_example_that_it_takes(verb):
    example = f"pinguard {verb} {VERBS[verb][1]}".rstrip()
    assert example in verbs.Parser(verb).format_help().splitlines()[-1]
    words, _, rest = VERBS[verb][1].partition(" -- ")
    assert verbs.parse(verb, words.split(), rest.split()).json is False


def test_help_takes_a_verb():
    assert cli("help", "bump").stdout == cli("bump", "--help").stdout
    assert cli("help").stdout == cli("--help").stdout


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["verfy"], "did you mean 'verify'?"),
        (["help", "verfy"], "did you mean 'verify'?"),
        (["verify", "--platfrom", "a5", "k.o"], "unknown option --platfrom; did you mean '--platform'?"),
        (["bump", "--dryrun"], "did you mean '--dry-run'?"),
        (["key", "--featur=sdma"], "did you mean '--feature'?"),
        (["--json", "verify"], "options follow the verb"),
        (["key"], "needs a platform"),
        (["key", "--platform", "a55"], "did you mean 'a5'?"),
        (["key", "--root", "cann"], "NAME=DIR"),
        (["key", "--root", "can=/x"], "did you mean 'cann'?"),
        (["wrap", "--platform", "a5"], "after --"),
        (["wrap", "--platform", "a5", "ccec", "--cce-aicore-only", "-c", "k.cpp"], "after --"),
        (["verify", "x", "--pins", "gone.toml"], "cannot read gone.toml"),
    ],
)
def test_bad_usage_is_status_2_with_one_line(site, args, cause):
    text = cli(*args, status=2).stderr
    assert cause in text and text.count("\n") == 1


def test_an_error_is_one_object_under_json():
    answer = cli_json("show", status=2)
    assert answer["ok"] is False and "pinguard init" in answer["error"]


def test_an_internal_error_is_status_70_and_names_the_file_with_its_traceback(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("pinguard.cli.cmake_dir.hooks_folder", lambda: 1 / 0)
    monkeypatch.setattr("warnings.showwarning", None)
    assert main(["cmake-dir"]) == 70
    [line] = capsys.readouterr().err.splitlines()
    [log] = tmp_path.glob("*.log")
    assert "internal error" in line and line.endswith(str(log)) and "cmake_dir.py" in log.read_text()


def test_exit_statuses_and_the_nearest_pins_file(site):
    site.kernel()
    write("sub/plain", "text")
    assert cli("verify", "../k.o", cwd="sub").stdout == "a2a3 kernel: 1 ok, 0 rejected\n"
    cli("verify", "sub/plain", status=3)
    cli("show", "sub/plain", status=3)
    site.pin(pto_isa=site.new)
    report = cli_json("verify", "sub/plain", "--platform", "a2a3", "k.o", status=1)
    assert [finding["code"] for finding in report["findings"]] == ["unstamped", "stale"]
    waived = {**os.environ, "PINGUARD_WAIVE": "stale"}
    assert "(waived)" in cli("verify", "k.o", env=waived).stderr
    cli("verify", "k.o", "--strict", env=waived, status=1)
    assert site.old in cli("show", "k.o").stdout


@pytest.fixture(params=["folder", "wheel"])
def packed(request, site):
    for platform in ("a2a3", "a5"):
        os.makedirs(f"out/{platform}")
        site.library(f"out/{platform}/lib.so", platform=platform, artifact="runtime")
    build.derive(site.guard(), "out/a2a3/k.bin", b"text", inputs=[site.kernel()])
    write("out/readme.txt", "no binary")
    os.makedirs("out/pkg.libs")
    shutil.copy(site.cann / "lib64/libascendcl.so", "out/pkg.libs/libthird.so")

    def pack():
        if request.param == "folder":
            return "out"
        os.replace(shutil.make_archive("out", "zip", "out"), "out.whl")
        return "out.whl"

    return pack


def test_folders_and_wheels(packed):
    [finding] = cli_json("verify", packed(), status=3)["findings"]
    assert finding["code"] == "unstamped" and finding["file"].endswith("pkg.libs/libthird.so")
    for glob in ("pkg.libs", "*.libs/*", "libthird*", "**/libthird.so"):
        assert cli("verify", packed(), "--exclude", glob).stdout.splitlines() == [
            f"{label}: 1 ok, 0 rejected" for label in ("a2a3 kernel", "a2a3 runtime", "a5 runtime")
        ]
    assert len(cli_json("show", packed(), "--exclude", "pkg.libs")["files"]) == 3
    findings = cli_json("verify", packed(), "--platform", "a5", "--exclude", "pkg.libs", status=1)["findings"]
    assert [(f["code"], f["file"][-11:]) for f in findings] == [
        ("wrong-target", n) for n in (findings[0]["file"][-11:], "a2a3/lib.so")
    ]
    assert "no binary" in cli("verify", packed(), "--exclude", "*", status=3).stdout


def test_damage_in_a_folder_or_wheel_is_not_passed_over(packed):
    os.remove("out/a2a3/k.bin")
    write("out/a5/lib.so", "")
    report = cli_json("verify", packed(), "--exclude", "pkg.libs", status=3)
    assert report["summary"]["unreadable"] == {"files": 2, "rejected": 2}


def test_a_large_member_and_a_broken_wheel(site):
    write("k.cpp", "extern const char big[9 << 20] = {1};")
    site.rule('forbid-needed = "libshmem*"')
    with zipfile.ZipFile("big.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(site.library(), "k.so")
    cli("verify", "big.whl")
    write("bad.whl", "not a zip")
    os.mkfifo("fifo.whl")
    assert cli("verify", "bad.whl", "fifo.whl", status=3).stdout.count("not a readable wheel") == 2


def test_a_long_run_shows_progress_on_a_terminal(site, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    site.kernel()
    monkeypatch.setattr("pinguard.base.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr("warnings.showwarning", None)
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["verify", "."]) == 0 and "#] 1/1" in sys.stderr.getvalue()


def test_a_files_name_cannot_start_a_line_or_an_annotation(site):
    name = "a,b\n::error::\x1b[2J%.so"
    write(name, "text")
    text = cli("verify", name, env={**os.environ, "GITHUB_ACTIONS": "true"}, status=3).stdout
    assert [line.split("::")[1] for line in text.split("\n") if line.startswith("::")] == [
        "error file=a%2Cb%0A%3A%3Aerror%3A%3A\\x1b[2J%25.so,title=pinguard%3A unstamped"
    ]


def test_a_finding_that_holds_for_several_platforms_is_printed_once(site):
    site.pin(pto_isa=site.new)
    command = ("key", "--platform", "a2a3", "--platform", "a5")
    text = cli(*command, env={**os.environ, "GITHUB_ACTIONS": "true"}, status=1).stderr
    assert text.startswith("off-pin for a2a3, a5\n") and text.count("  fix: ") == text.count("::error") == 1
    assert [one["platform"] for one in cli_json(*command, status=1)["findings"]] == ["a2a3", "a5"]


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_findings_have_colour_on_a_terminal(site, variables, coloured):
    command, (master, terminal) = [sys.executable, "-m", "pinguard", "verify", "gone.so"], pty.openpty()
    subprocess.run(command, stdout=terminal, env={**os.environ, "TERM": "xterm", **variables})
    assert os.read(master, 1 << 16).startswith(b"\033[1;31mgone.so: unreadable\033[0m") is coloured
    assert "\033" not in run(*command, status=3).text


def test_the_console_script(site):
    assert run("pinguard", "cmake-dir").stdout.strip() == build.cmake_dir()


@pytest.mark.parametrize(
    ("args", "status"),
    [(["-h"], 0), (["bump", "-h"], 0), (["export", "--format", "toml"], 0), (["show", "--json", "--pins", "gone"], 2)],
)
def test_a_reader_that_goes_away_changes_nothing(site, args, status):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([sys.executable, "-m", "pinguard", *args], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, result.stderr) == (status, cli(*args, status=status).stderr)


def test_the_summary_agrees_with_the_status(site):
    site.kernel()
    write("empty/notes.txt", "")
    assert cli("verify", "k.o", "empty", status=3).stdout.endswith("1 ok, 0 rejected\nno binary: 0 ok, 1 rejected\n")
    site.rule('require-symbol = { pin = "cann", library = "lib64/libascendcl.so", name = "aclNoSuch" }')
    assert cli("verify", "k.o", status=1).stdout.endswith("a2a3 kernel: 0 ok, 1 rejected\n")
    site.env.setenv("PINGUARD_WAIVE", "lesson")
    assert cli("verify", "k.o").stdout == "a2a3 kernel: 1 ok, 0 rejected\n"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("args", ["-h", "export", "export -h", "key --json --platform a5 --root cann=/gone"])
def test_output_to_a_full_disk_is_one_error(site, args):
    said = run("sh", "-c", f'"$0" -m pinguard {args} > /dev/full', sys.executable, status=2).stderr
    assert said.count("\n") == 1 and "No space left" in said


def test_a_guard_with_no_pins_file_names_no_option_of_the_command_line():
    with pytest.raises(PinsError, match="give the path of one, or run `pinguard init`"):
        Guard()
