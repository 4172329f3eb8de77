"""How long ago entities last reported, measured on Home Assistant's clock alone.

A repeated value moves only `last_reported`. The event socket leaves that out, and REST serves it from a
cache that a repeat does not clear, so a template is the one way to read it. Even there,
`last_reported_timestamp` is cached.
"""

import time

from devices.home_assistant.websocket import WebSocket

PAGE = 2000  # entities; a template's output is limited to 256 KiB
MAX_PAGES = 50

_ONE = "{{ now().timestamp() - states[name].last_reported.timestamp() if states[name] else none }}"
_REPEATERS = """
{ "now": {{ now().timestamp() }}, "more": {{ states | count > end }}, "reported": {
{%- for each in (states | list)[start:end] if each.last_reported > each.last_updated -%}
"{{ each.entity_id }}": {{ each.last_reported.timestamp() | round(1) }},
{%- endfor -%} } }
"""


class Ages:
    """Dates a snapshot. Where Home Assistant renders no template, no age is known."""

    def __init__(self) -> None:
        self._reported: dict[str, float] = {}  # of those that have repeated themselves since their last change
        self._ahead: float | None = None  # its clock, less our monotonic one

    async def read(self, socket: WebSocket) -> None:
        for start in range(0, PAGE * MAX_PAGES, PAGE):
            if not isinstance(page := await socket.render(_REPEATERS, start=start, end=start + PAGE), dict):
                self._ahead = None  # by its last change alone, a steady sensor would pass for a dead one
                return
            self._reported |= page["reported"]
            self._ahead = page["now"] - time.monotonic()
            if not page["more"]:
                return

    def of(self, name: str, updated_at: float) -> float | None:
        reported_at = max(updated_at, self._reported.get(name, 0))
        return None if self._ahead is None else max(0, time.monotonic() + self._ahead - reported_at)


async def of_entity(socket: WebSocket, name: str) -> float | None:
    age = await socket.render(_ONE, name=name)
    return max(0, age) if isinstance(age, int | float) else None
