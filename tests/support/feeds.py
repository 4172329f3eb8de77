"""Published calendars: their text, and a web server for them."""

from tests.support.stand_in import Answer, StandIn

SECRET = "private-4f9a1c07d2"
CUSTOM = "TZID=Customized Time Zone"


def feed(*parts):
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *parts, "END:VCALENDAR", ""])


def event(summary, *lines, uid=None):
    return "\r\n".join(["BEGIN:VEVENT", f"UID:{uid or summary}", f"SUMMARY:{summary}", *lines, "END:VEVENT"])


def custom_zone(winter, summer=None, name="Customized Time Zone"):
    """As Outlook writes one."""
    summer, lines = summer or winter, ["BEGIN:VTIMEZONE", f"TZID:{name}"]
    for part, before, after, month in ("STANDARD", summer, winter, 10), ("DAYLIGHT", winter, summer, 3):
        lines += [f"BEGIN:{part}", "DTSTART:16010101T020000", f"TZOFFSETFROM:{before}", f"TZOFFSETTO:{after}"]
        lines += [f"RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=-1SU;BYMONTH={month}", f"END:{part}"]
    return "\r\n".join([*lines, "END:VTIMEZONE"])


class Publisher(StandIn):
    """Serves `body` at any address, and only if it has changed. `statuses` are those of its answers."""

    def __init__(self, body=""):
        super().__init__()
        self.body, self.content_type, self.statuses = body, "text/calendar", []
        self.table = {"driver": "ics", "url": f"{self.url}/{SECRET}/basic.ics"}

    def answer(self, method, arguments, path, headers):
        tag = f'"{hash(self.body)}"'
        self.statuses.append(304 if headers.get("If-None-Match") == tag else 200)
        body = self.body.encode() if isinstance(self.body, str) else self.body
        return Answer(
            self.statuses[-1], body * (self.statuses[-1] == 200), {"ETag": tag, "Content-Type": self.content_type}
        )
