"""The real ntfy server, and a phone that uses it as the app does."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress

import httpx

from tests.support.servers import Server, free_port, program

ANA = "ana-7c1f0b9e4d2a86f3"


class NtfyServer(Server):
    """Keywords are keys of server.yml. With no `cache_file`, a restart empties the cache."""

    def __init__(self, folder, **settings):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._config = folder / f"ntfy-{port}.yml"
        settings = {"listen_http": f"127.0.0.1:{port}", "visitor_request_limit_burst": 100_000} | settings
        self._config.write_text(json.dumps({key.replace("_", "-"): value for key, value in settings.items()}))
        super().__init__([program("ntfy"), "serve", "-c", self._config], port, self._config.with_suffix(".log"))

    def add_user(self, name, grants):
        """Needs `auth_file`. `grants` is {topic: access}. Returns a token; the password is NAME-password."""
        self.manage("user", "add", name, NTFY_PASSWORD=f"{name}-password")
        for topic, access in grants.items():
            self.manage("access", name, topic, access)
        return next(word for word in self.manage("token", "add", name).split() if word.startswith("tk_"))

    def manage(self, command, *words, **environment):
        argv = [self.argv[0], command, "-c", self._config, *words]
        done = subprocess.run(argv, env=environment, capture_output=True, text=True, check=True)
        return done.stdout + done.stderr


class Phone:
    def __init__(self, url, topic=ANA, token=None):
        self._url = f"{url}/{topic}/json?poll=1"
        self._login = {"Authorization": f"Bearer {token}"} if token else {}

    def messages(self):
        """All that the server holds for the topic, oldest first."""
        lines = httpx.get(self._url, headers=self._login, trust_env=False).raise_for_status().content
        return [json.loads(line) for line in lines.splitlines()]

    def texts(self, containing=""):
        return [each["message"] for each in self.messages() if containing in each["message"]]

    @contextmanager
    def listening(self):
        """A list that grows as messages come. Unlike polling, this takes just one of the server's rationed requests."""
        heard, url = [], self._url.removesuffix("?poll=1")
        with httpx.stream("GET", url, headers=self._login, trust_env=False, timeout=None) as stream:

            def listen():
                with suppress(httpx.HTTPError):
                    for event in map(json.loads, stream.iter_lines()):
                        heard.extend([event["message"]] if event["event"] == "message" else [])

            threading.Thread(target=listen, daemon=True).start()
            yield heard

    def notifications(self):
        """What is on the screen: a message replaces the earlier ones of its sequence."""
        return list({each.get("sequence_id", each["id"]): each for each in self.messages()}.values())

    def tap(self, label, message=None):
        """Tap the newest such button, or the one in `message`. The app adds no login of its own."""
        messages = [message] if message else self.notifications()
        *_, button = (b for each in messages for b in each.get("actions", ()) if b["label"] == label)
        assert button["action"] == "http"
        return httpx.request(
            button.get("method", "POST"),
            button["url"],
            headers=button.get("headers"),
            content=button.get("body", ""),
            trust_env=False,
        ).raise_for_status()
