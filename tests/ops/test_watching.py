"""`settled report` and /metrics, against a day whose every event is known."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from daemon.journal import rows
from tests.support.daemon import ANA, Daemon
from tests.support.servers import wait_for

CLIENT = "client-token-0123456789"
MORE = f"""
[clients.assistant]
token = "{CLIENT}"

[actions.once]
driver = "command"
argv = ["false"]
confirm = false

[rules.maybe]
steps = [{{ set = "valve", to = "on", if = "false" }}]
"""


def scrape(daemon):
    families = text_string_to_metric_families(daemon.http.get("/metrics").raise_for_status().text)
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([it.name.removeprefix("settled_"), *it.labels.values()]): it.value for it in samples}


def test_the_report_and_the_metrics_count_what_happened(tmp_path, house, broker, shop, order):
    with Daemon(tmp_path, house + order('contract = "keyed"', "confirm = false") + MORE) as daemon:
        daemon.until(daemon.ask({"set": "valve", "to": "on"}), "done")
        unlock = daemon.until(daemon.ask({"set": "door", "to": "unlocked"}), "held")
        daemon.answer(daemon.question(), "approve")
        daemon.until(unlock, "done")
        shop.script("lost_after", None, "401")
        daemon.until(daemon.ask({"do": "order"}), "done")
        daemon.until(daemon.ask({"do": "order"}), "failed")
        daemon.ask({"do": "once"})
        daemon.question()
        daemon.call("POST", "/v1/runs", {"rule": "maybe"}, wait=10)

        counted = {
            "healthy": 0, "connection_up mqtt": 1, "devices": 2, "questions_open": 1, "steps_in_doubt": 1,
            "runs_total": 6, "attempts_total": 6, "retries_total": 1,
            "steps_total done": 3, "steps_total failed": 1, "steps_total held": 1, "steps_total expired": 0,
        }  # fmt: skip
        metrics = scrape(daemon)
        assert {name: metrics[name] for name in counted} == counted
        assert metrics["process_resident_memory_bytes"] > 0
        assert not [word for word in ("valve", "door", "order", "ana", ANA) if word in " ".join(metrics)]

        daemon.kill()
        daemon.start()
        report = json.loads(daemon.cli("report", "--json").stdout)
        expected = {
            "runs": 6, "completed": 3, "verified": 3, "evidence": {"observed": 2, "receipt": 1}, "in_doubt": 1,
            "retried": 1, "skipped": 1, "failed": 1, "questions_asked": 2, "questions": {"permission": 1, "outcome": 1},
            "correct": 3, "sends_per_correct": 2.0, "questions_per_correct": 0.67, "duplicates": 0,
        }  # fmt: skip
        assert {name: report[name] for name in expected} == expected
        assert [report[name]["count"] for name in ("time_to_recover", "time_to_answer", "outages")] == [1, 1, 1]
        assert "2 observed" in daemon.cli("report").stdout
        assert daemon.get("/v1/report", since="2d", until="1d")["runs"] == 0
        assert daemon.call("GET", "/v1/report", since="1d", until="2d").status_code == 422
        assert daemon.call("GET", "/v1/report", token=CLIENT).status_code == 403

        broker.stop()
        wait_for(lambda: scrape(daemon)["connection_up mqtt"] == 0)
        assert [scrape(daemon)[name] for name in ("healthy", "steps_in_doubt", "attempts_total")] == [0, 1, 0]


def test_a_long_report_keeps_to_its_period_and_lets_other_calls_through(tmp_path, house):
    copies, hour = 60_000, 3600
    with Daemon(tmp_path, house) as daemon:
        daemon.until(daemon.ask({"set": "valve", "to": "on"}), "done")
        daemon.stop()
        with closing(sqlite3.connect(daemon.state_dir / "journal.db")) as db, db:
            entry, batch = rows.History(db).entry(1), rows.Batch()
            for number in range(1, copies + 1):
                at = entry.run.at - (48 * hour if number <= 250 else hour)
                batch.runs[number] = replace(entry.run, number=number, at=at, open=False)
                batch.intents[number * rows.INTENTS_PER_RUN] = replace(entry.intents[0], run=number, active=False)
            rows.apply(db, batch)
        daemon.start()

        with ThreadPoolExecutor() as pool:
            calls = [pool.submit(daemon.call, "GET", "/v1/report", since="1d") for _ in range(2)]
            done, turned_away = sorted((call.result() for call in calls), key=lambda reply: reply.status_code)
        assert turned_away.status_code == 503  # so it was served while the other was being made
        assert done.json()["verified"] == copies - 250
        assert daemon.get("/v1/report", since="3d", until="1d")["verified"] == 250

        with ThreadPoolExecutor() as pool:
            calls = as_completed([pool.submit(daemon.call, "GET", "/v1/report") for _ in range(2)])
            next(calls)  # turned away, so the other is being made
            daemon.reload()
            assert "ask for the report again" in next(calls).result().text


def test_prometheus_is_loaded_by_the_first_scrape(tmp_path):
    with Daemon(tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}) as daemon:
        assert "prometheus_client" not in daemon.log
        scrape(daemon)
        assert "prometheus_client" in daemon.log
