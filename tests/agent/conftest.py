import pytest

from tests.agent.scene import scene
from tests.support.daemon import toml
from tests.support.radicale import Radicale


@pytest.fixture(scope="session")
def shared_scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent")
    with Radicale(folder) as radicale:
        calendar = radicale.calendar()
        more = toml("calendars.family", {"driver": "caldav"} | calendar.table)
        with scene(folder, more, api_key="sk-model-secret") as shared:
            shared.calendar = calendar
            yield shared


@pytest.fixture
def home(shared_scene):
    shared_scene.tidy()
    return shared_scene
