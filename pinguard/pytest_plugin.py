"""The marker `pytest.mark.pinguard`, for a test that needs a platform and some features.

pytest imports this module at each start, in every project of the environment. So the rest of pinguard is imported only
when a marked test is about to run.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import pytest

import pinguard  # this is cheap: the public names load on first use

_MARKER = (
    "pinguard(platform=None, features=(), artifact='runtime'): skip the test where a rule forbids this target,"
    " and fail it where the machine is off its pins"
)
_FAILED = ("pinguard", "failed")  # marks a test that this plugin has failed, in its `user_properties`


def pytest_addoption(parser: pytest.Parser) -> None:
    help = "the platform of each `pinguard` marker that names none"
    parser.getgroup("pinguard").addoption("--pinguard-platform", metavar="NAME", help=help)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)
    _of_the_machine.cache_clear()  # a process may run pytest again


@cache
def _of_the_machine(
    folder: str, platforms: tuple[str, ...], features: tuple[str, ...], artifact: str
) -> pinguard.Report:
    from pinguard.base.folders import nearest
    from pinguard.judge.checker import with_nothing_to_build
    from pinguard.judge.scope import Scope
    from pinguard.pins import load
    from pinguard.pins.toolchain import Toolchain

    home = nearest(folder, load.NAME)
    scope = Scope(load.load(f"{home}/{load.NAME}" if home else load.find()), platforms, frozenset(features)).checked()
    return scope.report(with_nothing_to_build(scope.pins, Toolchain({}, waits=False), scope.targets(artifact)))


def _report(item: pytest.Item, marks: Iterable[pytest.Mark]) -> pinguard.Report:
    """The report on the machine for a test's markers. Their features add up, and otherwise the nearest marker wins."""
    from pinguard.judge.scope import names

    asked = {"platform": item.config.getoption("--pinguard-platform"), "artifact": "runtime"}
    features: list[str] = []
    for mark in marks:
        if mark.args or not set(mark.kwargs) <= {"platform", "features", "artifact"}:
            raise pinguard.PinguardError("the marker takes only the keywords platform, features and artifact")
        asked.update({key: value for key, value in mark.kwargs.items() if value})
        features += names(mark.kwargs.get("features"))
    if not asked["platform"]:
        raise pinguard.PinguardError(
            "the marker names no platform; give it platform=, or run pytest with --pinguard-platform"
        )
    return _of_the_machine(str(item.path.parent), names(asked["platform"]), names(features), asked["artifact"])


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Runs before the test's fixtures, which may open the device."""
    marks = list(item.iter_markers("pinguard"))
    if not marks:
        return
    from pinguard.judge.scope import warn_of_waivers

    try:
        report = _report(item, reversed(marks))
    except pinguard.PinguardError as error:
        raise pytest.fail.Exception(f"pinguard: {error}", pytrace=False) from None
    warn_of_waivers(report)
    findings = [one for one in report.findings if not one.waived]
    if any(one.code != "rule" for one in findings):  # a skip would hide that the machine is broken
        item.user_properties.append(_FAILED)
        pytest.fail(str(pinguard.Report(findings)), pytrace=False)
    if findings:
        reason = "; ".join(dict.fromkeys(one.detail() for one in findings))
        raise pytest.skip.Exception(reason, _use_item_location=True)  # or the summary would name this file


def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    """Reports a test that this plugin stopped as failed. pytest would call it an error, as if the test were broken."""
    is_ours = report.when == "setup" and report.failed and _FAILED in report.user_properties
    return ("failed", "F", "FAILED") if is_ours else None
