import re
import subprocess

import jsonschema

from tests.support.daemon import ANA, Daemon
from tests.support.servers import ROOT, program

# Whether a well-formed request is accepted depends on the names in the config, which no schema can list.
# Its many wrong tokens would rightly be throttled, so a test below covers the tokens.
NOT_CHECKED = "positive_data_acceptance,ignored_auth"


def test_schemathesis_finds_nothing(tmp_path, house):
    with Daemon(tmp_path, house) as daemon:
        daemon.until(daemon.ask({"set": "valve", "to": "on", "for": "1h"}), "done")
        daemon.ask({"set": "door", "to": "unlocked"})
        argv = [
            program("schemathesis"), "run", f"{daemon.url}/openapi.json", "--header", f"Authorization: Bearer {ANA}",
            "--checks", "all", "--exclude-checks", NOT_CHECKED, "--phases", "coverage,fuzzing",
            "--seed", "7", "--max-examples", "8", "--generation-database", "none", "--suppress-health-check", "all",
        ]  # fmt: skip
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_real_runs_and_questions_fit_the_document(tmp_path, house):
    """Random ids only ever meet a 404."""
    with Daemon(tmp_path, house) as daemon:
        document = daemon.get("/openapi.json")
        run = daemon.until(daemon.ask({"set": "valve", "to": "on", "for": "1h"}), "done")["id"]
        daemon.ask({"set": "door", "to": "unlocked"})
        for method, path, id, body in [
            ("post", "/v1/runs", "", {"steps": [{"set": "valve", "to": "on"}, {"wait": "1h"}]}),
            ("get", "/v1/runs/{id}", run, None),
            ("get", "/v1/runs/{id}/explain", run, None),
            ("get", "/v1/devices/{id}", "valve", None),
            ("post", "/v1/runs/{id}/cancel", run, None),
            ("post", "/v1/pause", "", {"name": "valve", "for": "1h"}),
            ("post", "/v1/questions/{id}/answer", daemon.question()["id"], {"answer": "deny"}),
        ]:
            reply = daemon.call(method, path.format(id=id), body).raise_for_status()
            operation = document["paths"][path][method]
            pairs = [
                (reply.json(), operation["responses"][str(reply.status_code)]),
                (body, operation.get("requestBody")),
            ]
            for value, described in pairs[: 2 if body else 1]:
                schema = described["content"]["application/json"]["schema"]
                jsonschema.validate(value, schema | {"components": document["components"]})


def test_the_manual_lists_every_call_and_each_needs_a_token_unless_it_says_so(tmp_path):
    with Daemon(tmp_path) as daemon:
        paths = daemon.get("/openapi.json")["paths"]
        for path, methods in paths.items():
            for method, operation in methods.items():
                expected = 200 if operation.get("security") == [] else 401
                assert daemon.http.request(method, path.format(id=1)).status_code == expected, path
    listed = set(re.findall(r"`((?:GET|POST) /[^`?]*)`", (ROOT / "docs/api.md").read_text()))
    assert listed == {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
