import re
import sys

import pytest

from support import run, write

TESTS = """
    import pytest
    guarded = pytest.mark.pinguard

    @pytest.fixture
    def device(): open("opened", "a").close()

    def test_plain(): pass

    @guarded(platform="a5", features=["sdma"])
    def test_sdma(device): pass

    @guarded(features=["sdma"])
    class TestInAClass:
        @guarded(platform="a5")
        def test_both_markers(self): pass

    @guarded(features="sdma")
    def test_default_platform(): pass

    @guarded(platform="a5sim")
    def test_simulator(): pass

    @guarded(platform="a5")
    @pytest.mark.skip
    def test_skipped_anyway(): pass
"""
ON_A5 = ("sdma", "both_markers")


def run_pytest(site, *args):
    site.env.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = (sys.executable, "-m", "pytest", "-p", "pinguard.pytest_plugin", "--strict-markers", "-v", "-rs", *args)
    text = run(*command, status=None).stdout
    return dict(re.findall(r"::test_(\w+) ([A-Z]+)", text)), text


@pytest.fixture
def project(site):
    site.pin(head='features = ["sdma"]')
    site.rule('deny = { pin = "cann", version = "9.1.0" }', when='platform = "a5", feature = "sdma"')
    write("tests/test_it.py", TESTS)
    return site


def expected(**changed):
    passing = dict.fromkeys(("plain", "default_platform", "simulator", *ON_A5), "PASSED")
    return {**passing, "skipped_anyway": "SKIPPED", **changed}


def test_a_test_is_skipped_with_the_reason_where_a_rule_forbids_its_target(project):
    project.env.delenv("PTO_ISA_ROOT")  # a machine that only runs tests needs no checkout
    assert run_pytest(project, "--pinguard-platform", "a5")[0] == expected()
    project.link_cann("9.1.0")
    project.env.chdir(project.top)  # the pins are those above the test
    outcomes, text = run_pytest(project, "--pinguard-platform", "a2a3", "project/tests")
    assert outcomes == expected(**dict.fromkeys(ON_A5, "SKIPPED")) and "lesson  cann 9.1.0: because" in text
    assert re.search(r"SKIPPED \[1\] \S*test_it.py:\d+: lesson", text)


@pytest.mark.parametrize("code", ["off-pin", "unverified"])
def test_it_fails_before_its_fixtures_where_the_machine_is_off_its_pins_or_unknown(project, code):
    project.pin(cann="9.0.0")
    project.link_cann("9.1.0" if code == "off-pin" else "gone")
    outcomes, text = run_pytest(project, "--pinguard-platform", "a5sim")
    assert outcomes == expected(**dict.fromkeys(ON_A5, "FAILED"))
    assert f"{code} for a5" in text and "fix: " in text and not (project.project / "opened").exists()


def test_a_checkout_that_is_off_its_pin_fails_too_unless_it_is_waived(project):
    project.pin(pto_isa=project.new)
    assert run_pytest(project, "-k", "simulator")[0] == {"simulator": "FAILED"}
    project.env.setenv("PINGUARD_WAIVE", "pto-isa")
    assert run_pytest(project, "-k", "simulator")[0] == {"simulator": "PASSED"}


def test_a_mistake_in_a_marker_is_named(project):
    mistakes = {
        "": "--pinguard-platform",
        "'a5'": "takes only the keywords",
        "platform='a5', feature='sdma'": "takes only the keywords",
        "platform=5": "unknown platform '5'",
        "platform='a5', features=['sdam']": "did you mean 'sdma'?",
    }
    tests = (f"@pytest.mark.pinguard({given})\ndef test_{number}(): pass\n" for number, given in enumerate(mistakes))
    write("tests/test_it.py", "import pytest\n" + "".join(tests))
    outcomes, text = run_pytest(project)
    assert list(outcomes.values()) == ["ERROR"] * len(mistakes) and all(said in text for said in mistakes.values())


def test_it_imports_nothing_until_a_marked_test_runs(site):
    write(
        "test_it.py",
        """
        import sys
        def test_imports():
            assert [name for name in sys.modules if name.startswith("pinguard.")] == ["pinguard.pytest_plugin"]
        """,
    )
    assert run_pytest(site)[0] == {"imports": "PASSED"}


def test_an_installed_pinguard_brings_the_plugin(wheel, monkeypatch, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", "installed", wheel)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    assert "@pytest.mark.pinguard(" in run(sys.executable, "-m", "pytest", "--markers").stdout
