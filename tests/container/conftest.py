import pytest

from tests.ops.conftest import house  # noqa: F401
from tests.page.conftest import browser  # noqa: F401
from tests.support import containers
from tests.support.network import Network


@pytest.fixture(scope="session")
def image():
    return containers.image()


@pytest.fixture
def network(image):
    with Network() as network:
        yield network
