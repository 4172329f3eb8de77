import pytest

from tests.sim.sim import Sim


@pytest.fixture
def sim():
    with Sim() as simulation:
        yield simulation
