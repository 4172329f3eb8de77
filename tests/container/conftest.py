import os

import pytest

from tests.ops.conftest import house  # noqa: F401
from tests.page.conftest import browser  # noqa: F401
from tests.support import containers
from tests.support.network import Network


@pytest.fixture(scope="session")
def image():
    if os.geteuid():
        pytest.skip("the containers and their networks need root")
    return containers.image()


@pytest.fixture
def network(image):
    with Network() as network:
        yield network
