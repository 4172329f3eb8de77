"""The floor: paho, and one synced commit before each command. It verifies nothing and recovers nothing."""

import socket
import sqlite3
import sys

from paho.mqtt import client as paho

port, path = sys.argv[1:]
db = sqlite3.connect(path, isolation_level=None)
db.execute("PRAGMA journal_mode = WAL")
db.execute("PRAGMA synchronous = FULL")
db.execute("CREATE TABLE IF NOT EXISTS intent (device, state)")


def relay(client, _, message):
    device, state = message.topic.split("/")[1], message.payload.decode()
    db.execute("INSERT INTO intent VALUES (?, ?)", (device, state))
    client.publish(f"house/{device}/set", f'{{"state":"{state}"}}')


client = paho.Client(paho.CallbackAPIVersion.VERSION2)
client.on_message = relay
client.connect("127.0.0.1", int(port))
client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
client.subscribe("in/+", qos=1)
client.loop_forever()
