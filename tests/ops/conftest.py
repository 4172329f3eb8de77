import pytest

from tests.support.shop import Shop


@pytest.fixture
def shop():
    with Shop() as server:
        yield server


@pytest.fixture
def order(shop):
    """Gives the config of an action `order` at the shop, with these lines added."""
    return lambda *lines: "\n".join([
        "[actions.order]", 'driver = "http"', 'method = "POST"', f'url = "{shop.url}/orders"',
        'json = { reference = "{{ id }}", at = "{{ now() }}" }', 'success = "response.json.ok"', *lines, "",
    ])  # fmt: skip


@pytest.fixture
def house(broker, peer):
    """The config of a `valve` and a `door` that both do as they are told."""
    words = {"LOCK": "LOCKED", "UNLOCK": "UNLOCKED"}

    def obey(topic, command):
        state = words.get(command["state"], command["state"])
        peer.publish(topic.removesuffix("/set"), {"state": state}, retain=True)

    peer.on("house/+/set", obey)
    obey("house/valve/set", {"state": "OFF"})
    obey("house/door/set", {"state": "LOCK"})
    return f'[mqtt]\nurl = "{broker.url}"\n' + "".join(
        f'[devices.{name}]\ndriver = "mqtt"\nkind = "{kind}"\n'
        f'state_topic = "house/{name}"\ncommand_topic = "house/{name}/set"\n'
        for name, kind in (("valve", "switch"), ("door", "lock"))
    )
