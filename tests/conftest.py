import os

import pytest
from hypothesis import settings

from tests.support.peer import Peer
from tests.support.servers import mosquitto

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def broker(tmp_path):
    with mosquitto(tmp_path) as server:
        yield server


@pytest.fixture
def peer(broker):
    with Peer(broker.port) as client:
        yield client


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr}"
    return report
