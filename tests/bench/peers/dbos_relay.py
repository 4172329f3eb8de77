"""The job as DBOS workflows on SQLite."""

import socket
import sqlite3
import sys
from contextlib import closing
from queue import SimpleQueue

from dbos import DBOS
from paho.mqtt import client as paho

port, path, valve_s = sys.argv[1:]
with closing(sqlite3.connect(path)) as db:
    db.execute("PRAGMA journal_mode = WAL")  # DBOS does not ask for it, and is several times slower without
DBOS(config={"name": "relay", "system_database_url": f"sqlite:///{path}", "log_level": "WARNING"})


@DBOS.step()
def send(device, state):
    client.publish(f"house/{device}/set", f'{{"state":"{state}"}}')


@DBOS.workflow()
def relay(device, state):
    send(device, state)


@DBOS.workflow()
def water():
    send("valve", "ON")
    DBOS.sleep(float(valve_s))
    send("valve", "OFF")


messages = SimpleQueue()
client = paho.Client(paho.CallbackAPIVersion.VERSION2)
client.on_message = lambda _client, _, message: messages.put(message)
client.connect("127.0.0.1", int(port))
client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
client.loop_start()
DBOS.launch()
client.subscribe([("in/+", 1), ("garden/water", 1)])
while message := messages.get():
    if message.topic == "garden/water":
        DBOS.start_workflow(water)
    else:  # one at a time, since threads would only contend for SQLite's lock
        relay(message.topic.split("/")[1], message.payload.decode())
