"""The fixtures that every folder of tests shares. See harness/__init__.py."""

import resource
from typing import Any, Generator, Iterator

import pytest

from harness import Cluster, needs_other_users
from harness.crowd import Crowd

SKIPPED_STATUS = 77


@pytest.fixture
def cluster() -> Iterator[Cluster]:
    made = Cluster()
    yield made
    made.close()


@pytest.fixture
def crowd() -> Crowd:
    """The clients of a user who makes a heavy load."""
    needs_other_users()
    return Crowd(1234)


def pytest_configure() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384), most))


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.when == "call" and report.failed and "cluster" in getattr(item, "funcargs", {}):
        report.sections.append(("what the programs printed", item.funcargs["cluster"].transcript()))


def pytest_sessionfinish(session: Any, exitstatus: int) -> None:
    """CTest hides the output of a test that passes, so a skip must show in the status."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == 0 and reporter.stats.get("skipped"):
        session.exitstatus = SKIPPED_STATUS
