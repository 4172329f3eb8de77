"""The real daemon with a valve, a main, and two adults whose phones are on real ntfy. Ana is the maintainer."""

from contextlib import contextmanager
from types import SimpleNamespace

from tests.support import ntfy
from tests.support.daemon import Daemon, toml
from tests.support.firmware import Plain
from tests.support.peer import Peer
from tests.support.servers import mosquitto

BEN = "ben-5d0e8a1c73b94f26"


@contextmanager
def household(folder, config="", **options):
    """The daemon is not started."""
    with (
        mosquitto(folder) as broker, Peer(broker.port) as peer, ntfy.NtfyServer(folder) as push,
        Plain(peer, "house/valve") as valve, Plain(peer, "house/main") as main,
    ):  # fmt: skip
        tables = {
            "mqtt": {"url": broker.url}, "channels.phones": {"driver": "ntfy", "url": push.url},
            "people.ben": {"reach": {"phones": BEN}}, "devices.valve": valve.table, "devices.main": main.table,
        }  # fmt: skip
        text = "".join(map(toml, tables, tables.values())) + config
        reach = f'reach = {{ phones = "{ntfy.ANA}" }}'
        daemon = Daemon(folder, text, home='alerts = ["ana", "ben"]', ana=reach, **options)
        try:
            yield SimpleNamespace(
                daemon=daemon, broker=broker, peer=peer, valve=valve, main=main,
                ana=ntfy.Phone(push.url), ben=ntfy.Phone(push.url, BEN),
            )  # fmt: skip
        finally:
            daemon.__exit__()
