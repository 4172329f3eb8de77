import os
import sys

import pytest
from hypothesis import settings

from tests.support.peer import Peer
from tests.support.servers import mosquitto
from tests.support.zigbee import Radio, Zigbee2Mqtt

# Hundreds of processes are started, and each would compile the daemon afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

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


@pytest.fixture(scope="session")
def radio(tmp_path_factory):
    with Radio(tmp_path_factory.mktemp("zigbee2mqtt")) as process:
        yield process


@pytest.fixture
def bridge(radio, broker, peer):
    with Zigbee2Mqtt(radio, broker, peer) as house:
        yield house


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr}"
    return report
