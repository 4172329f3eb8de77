import subprocess

import pytest

from devices.contract import Executed, LinkError, Message, NotExecuted, Presence, Reading, Refused
from tests.support.hub import BareHub
from tests.support.servers import eventually, free_port, mosquitto, program

TOPICS = {"state_topic": "house/lamp", "command_topic": "house/lamp/set"}


@pytest.fixture(params=["5", "3.1.1"])
def hub(broker, request):
    return BareHub(mqtt={"url": broker.url, "protocol": request.param})


async def test_retained_state_is_labelled_as_a_replay(hub, peer):
    peer.publish("house/lamp", {"state": "ON"}, qos=1, retain=True).wait_for_publish()
    hub.build("devices", "mqtt", "lamp", **TOPICS)
    async with hub.connected():
        assert hub.emitted(Reading) == [Reading("lamp", {"state": "ON"}, "retained")]
        peer.publish("house/lamp", "OFF", retain=True)
        await eventually(lambda: Reading("lamp", {"state": "OFF"}, "live") in hub.events)


async def test_fields_and_words_are_mapped_both_ways(hub, peer):
    lamp = hub.build(
        "devices", "mqtt", "lamp", kind="light", availability_topic="house/lamp/lwt", **TOPICS,
        fields={"state": "relay.power", "brightness": {"key": "dim", "max": 31},
                "color_temp": {"key": "ct", "unit": "mired"}},
        states={"on": 1, "off": 0},
    )  # fmt: skip
    peer.on("house/lamp/set", lambda _, payload: peer.publish("house/lamp", payload))
    async with hub.connected():
        lamp.send(lamp.prepare("1", {"state": "on", "brightness": 1, "color_temp": 6500}, None))
        [reading] = await eventually(lambda: hub.emitted(Reading))
        peer.publish("house/lamp/lwt", "Offline")
        await eventually(lambda: Presence("lamp", False) in hub.events)
    assert peer.payloads("house/lamp/set") == [{"relay": {"power": 1}, "dim": 1, "ct": 154}]
    assert {"state": "on", "brightness": 3, "color_temp": 6494}.items() <= reading.state.items()


async def test_what_the_broker_queued_is_backlog_and_what_follows_is_not(hub, peer):
    hub.section("mqtt").listen("in/+")
    async with hub.connected():
        pass
    for number in range(50):
        peer.publish("in/a", number, qos=1).wait_for_publish()
    async with hub.connected():
        peer.publish("in/a", "live", qos=1)
        await eventually(lambda: len(hub.emitted(Message)) == 51)
    assert [message.backlog for message in hub.emitted(Message)] == [True] * 50 + [False]


async def test_a_message_with_properties_arrives_whole(hub, broker):
    hub.section("mqtt").listen("in/+")
    async with hub.connected():
        argv = ["-V", "5", "-p", str(broker.port), "-h", "127.0.0.1", "-t", "in/küche", "-q", "1", "-m", "on"]
        for note in ("short", "long" * 99):
            subprocess.run([program("mosquitto_pub"), *argv, "-D", "publish", "user-property", "a", note], check=True)
        await eventually(lambda: len(hub.emitted(Message)) == 2)
    assert [(message.topic, message.payload) for message in hub.emitted(Message)] == [("in/küche", b"on")] * 2


async def test_overlapping_filters_deliver_once(hub, peer):
    for topic_filter in ("a/+/c", "a/b/+", "a/b/c"):
        hub.section("mqtt").listen(topic_filter)
    async with hub.connected():
        for topic in ("a/b/c", "a/x/y", "a/x/c"):
            peer.publish(topic, "x", qos=1)
        await eventually(lambda: any(message.topic == "a/x/c" for message in hub.emitted(Message)))
    assert [(m.topic, len(m.filters)) for m in hub.emitted(Message)] == [("a/b/c", 3), ("a/x/c", 1)]


async def test_nothing_published_while_disconnected_is_sent_later(hub, peer):
    link = hub.section("mqtt")
    assert isinstance(link.publish("door/set", "early"), NotExecuted)
    assert isinstance(await link.deliver("door/set", "early"), NotExecuted)
    async with hub.connected():
        assert await link.deliver("door/set", "now") == Executed()
        await eventually(lambda: peer.payloads("door/set"))
    assert peer.payloads("door/set") == ["now"]
    await eventually(lambda: peer.payloads("settled/status") == ["online", "offline"])


async def test_a_refused_login_is_a_lasting_fault_and_a_closed_port_is_not(tmp_path):
    with mosquitto(tmp_path, "allow_anonymous false") as broker:
        for url, lasting in ((broker.url, True), (f"mqtt://127.0.0.1:{free_port()}", False)):
            hub = BareHub(mqtt={"url": url, "username": "settled", "password": "hunter2"})
            hub.section("mqtt")
            with pytest.raises(LinkError) as raised:
                await hub.run("mqtt")
            assert raised.value.lasting is lasting
            assert "hunter2" not in str(raised.value)


def test_a_plain_device_takes_one_value():
    lamp = BareHub(mqtt={}).build("devices", "mqtt", "lamp", kind="light", format="plain", **TOPICS)
    assert lamp.prepare("1", {"state": "off"}, None).data == "OFF"
    with pytest.raises(Refused, match="one plain value"):
        lamp.prepare("1", {"state": "on", "brightness": 5}, None)
