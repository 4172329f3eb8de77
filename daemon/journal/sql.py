"""Compiled from schema.py by `make sql`. Do not edit."""

CREATE = (
    'CREATE TABLE run ( number INTEGER NOT NULL, at FLOAT NOT NULL, open BOOLEAN NOT NULL, listed BOOLEAN NOT NULL, client VARCHAR, delivery VARCHAR, body BLOB NOT NULL, PRIMARY KEY (number) )',
    'CREATE INDEX run_client ON run (client) WHERE client IS NOT NULL',
    'CREATE INDEX run_open ON run (number) WHERE open',
    'CREATE TABLE "key" ( "key" VARCHAR NOT NULL, run INTEGER NOT NULL, PRIMARY KEY ("key") )',
    'CREATE INDEX ix_key_run ON "key" (run)',
    'CREATE TABLE intent ( place INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (place) )',
    'CREATE TABLE question ( run INTEGER NOT NULL, id VARCHAR NOT NULL, body BLOB NOT NULL, PRIMARY KEY (run, id) )',
    'CREATE TABLE mark ( kind VARCHAR NOT NULL, "key" VARCHAR NOT NULL, body BLOB NOT NULL, PRIMARY KEY (kind, "key") )',
)

PUT_RUN = 'INSERT OR REPLACE INTO run (number, at, open, listed, client, delivery, body) VALUES (?, ?, ?, ?, ?, ?, ?)'
PUT_KEY = 'INSERT OR REPLACE INTO "key" ("key", run) VALUES (?, ?)'
PUT_INTENT = 'INSERT OR REPLACE INTO intent (place, body) VALUES (?, ?)'
PUT_QUESTION = 'INSERT OR REPLACE INTO question (run, id, body) VALUES (?, ?, ?)'
PUT_MARK = 'INSERT OR REPLACE INTO mark (kind, "key", body) VALUES (?, ?, ?)'
DROP_RUN = 'DELETE FROM run WHERE run.number = ?'
DROP_KEYS = 'DELETE FROM "key" WHERE "key".run = ?'
DROP_INTENTS = 'DELETE FROM intent WHERE intent.place BETWEEN ? AND ?'
DROP_QUESTIONS = 'DELETE FROM question WHERE question.run = ?'
DROP_MARK = 'DELETE FROM mark WHERE mark.kind = ? AND mark."key" = ?'
ALL_MARKS = 'SELECT mark.kind, mark.body FROM mark'
OPEN_RUNS = 'SELECT run.body FROM run WHERE open ORDER BY run.number'
LAST_NUMBER = 'SELECT max(run.number) AS max_1 FROM run'
ONE_RUN = 'SELECT run.body FROM run WHERE run.number = ?'
INTENTS = 'SELECT intent.body FROM intent WHERE intent.place BETWEEN ? AND ? ORDER BY intent.place'
QUESTIONS = 'SELECT question.body FROM question WHERE question.run BETWEEN ? AND ?'
BY_KEY = 'SELECT "key".run FROM "key" WHERE "key"."key" = ?'
PAGE = 'SELECT run.body FROM run WHERE run.number < ? AND run.listed >= ? ORDER BY run.number DESC LIMIT ?'
CLIENT_PAGE = 'SELECT run.body FROM run WHERE run.number < ? AND run.client = ? ORDER BY run.number DESC LIMIT ?'
DELIVERIES = 'SELECT run.at, run.delivery FROM run ORDER BY run.number DESC LIMIT ?'
RECENT = 'SELECT run.number, run.at, run.listed FROM run WHERE run.number < ? ORDER BY run.number DESC LIMIT ?'
OLDEST = 'SELECT run.number, run.at FROM run WHERE NOT open ORDER BY run.number LIMIT ?'
