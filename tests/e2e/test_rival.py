"""A restored copy beside its original, on real processes."""

import shutil

import pytest

from tests.support.daemon import Daemon, toml
from tests.support.ntfy import ANA, NtfyServer, Phone
from tests.support.servers import wait_for

RIVAL = "same client id"
HOUSE = """
    [devices.leak]
    driver = "mqtt"
    kind = "sensor"
    state_topic = "leak"

    [rules.leak]
    when = { state = "leak", to = "on" }
    steps = [{ notify = "ana", text = "Leak!" }]
"""


def daemon_in(folder, broker, protocol, push, topic):
    folder.mkdir()
    config = toml("mqtt", {"url": broker.url, "protocol": protocol})
    config += toml("channels.phones", {"driver": "ntfy", "url": push.url})
    return Daemon(folder, config + HOUSE, ana=f'reach = {{ phones = "{topic}" }}')


def connections(daemon):
    return daemon.log.count("mqtt is connected")


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_second_daemon_is_told_of_but_a_restart_of_the_broker_is_only_logged(tmp_path, broker, protocol):
    with NtfyServer(tmp_path) as push, daemon_in(tmp_path / "first", broker, protocol, push, ANA) as first:
        first.reload()
        wait_for(lambda: connections(first) == 2)
        broker.kill()
        broker.start()
        wait_for(lambda: connections(first) == 3)
        assert [first.log.count(f"lost our session for {it}") for it in ("triggers", "readings")] == [1, 1]
        first.stop()
        assert RIVAL not in first.log

        copy = daemon_in(tmp_path / "copy", broker, protocol, push, f"{ANA}-copy")
        shutil.copytree(first.state_dir, copy.state_dir)
        first.start()
        phones = Phone(push.url), Phone(push.url, f"{ANA}-copy")
        try:
            copy.launch()
            for phone in phones:
                [told] = wait_for(phone.messages, 60)
                assert "A second settled" in told["message"]
        finally:
            copy.kill()
