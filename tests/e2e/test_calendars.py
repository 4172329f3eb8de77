"""The real daemon with a published calendar."""

from datetime import UTC, datetime, timedelta

from tests.support.daemon import Daemon, toml
from tests.support.feeds import SECRET, Publisher, event, feed
from tests.support.servers import wait_for

RULE = '[rules.remind]\nwhen = { calendar = "bins" }\nsteps = [{ wait = "0.001s" }]\n'


class JustInTime(Publisher):
    """Its collections are due as soon as it is first asked."""

    def answer(self, *request):
        start = f"DTSTART:{datetime.now(UTC) + timedelta(seconds=1):%Y%m%dT%H%M%SZ}"
        self.body = self.body or feed(event("Paper", start, uid="1"), event("Bio", start, uid="1"))
        return super().answer(*request)


def test_two_collections_with_one_uid_are_two_runs_and_nothing_can_be_added(tmp_path):
    with JustInTime() as site, Daemon(tmp_path, (calendar := toml("calendars.bins", site.table)) + RULE) as daemon:
        runs = wait_for(lambda: len(runs := daemon.get("/v1/runs")) == 2 and runs)
        assert sorted(run["cause"].split("'")[1] for run in runs) == ["Bio", "Paper"]
        step = {"add_event": "Glass", "calendar": "bins", "start": "2027-03-01"}
        refused = daemon.call("POST", "/v1/runs", {"steps": [step]})
        assert refused.status_code == 422 and "can only be read" in refused.text
        daemon.configure(calendar + toml("rules.add", {"steps": [step]}))
        daemon.reload()
        wait_for(lambda: "bins can only be read" in daemon.log)
    kept = b"".join(path.read_bytes() for path in daemon.state_dir.glob("journal.db*"))
    assert b"Paper" in kept and SECRET.encode() not in kept + daemon.log.encode()
