"""What one Zigbee device has been told and asked. The bridge's messages do not say what they answer."""

from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic
from typing import NamedTuple

from devices.contract import Json

ECHO_WITHIN_S = 30
ANSWER_WITHIN_S = 10
ASK_AGAIN_AFTER_S = 1
PROMPT_S = 0.5
MAX_ECHOES_OWED = 128  # a relay board has up to 24 outputs


class _Owed(NamedTuple):
    values: dict[str, Json]
    ours: bool
    sent_at: float


class Echoes:
    """Commands that were sent to the device, and that no message has shown yet."""

    def __init__(self) -> None:
        self._owed: deque[_Owed] = deque(maxlen=MAX_ECHOES_OWED)

    def expect(self, values: dict[str, Json], ours: bool) -> None:
        if values:
            self._owed.append(_Owed(values, ours, monotonic()))

    def values(self) -> dict[str, Json]:
        return {key: value for owed in self._current() for key, value in owed.values.items()}

    def take(self, payload: dict[str, Json], news: set[str]) -> dict[str, bool]:
        """The properties that this payload may be echoing, and whether it was we who set each.

        A message is the echo of one command, though it repeats the values of the others.
        """
        shown = [
            (owed, keys)
            for owed in self._current()
            if (keys := {key for key, value in owed.values.items() if _resembles(value, payload.get(key))})
        ]
        if not shown:
            return {}
        owed, keys = min(shown, key=lambda it: news.isdisjoint(it[1]))
        self._owed.remove(owed)
        return dict.fromkeys(keys, owed.ours)

    def _current(self) -> deque[_Owed]:
        while self._owed and monotonic() - self._owed[0].sent_at > ECHO_WITHIN_S:
            self._owed.popleft()
        return self._owed


class Questions:
    """Asks for one property at a time: an answer repeats all the others from the cache.

    A radio sends a device one frame at a time, so each question delays every later command. The next one
    waits for a message from the device, or for the bridge or the clock to give the last one up.
    """

    def __init__(self, publish: Callable[[str], object]) -> None:
        self._publish = publish
        self._waiting: dict[str, None] = {}
        self._open: str | None = None
        self._asked_at = 0.0
        self._unanswered: list[tuple[str, float]] = []  # every copy of each question, and when it went out
        self._heard_since = self._told_since = False

    @property
    def open(self) -> str | None:
        return self._open if monotonic() - self._asked_at < ANSWER_WITHIN_S else None

    @property
    def is_fresh(self) -> bool:
        return monotonic() - self._asked_at < PROMPT_S

    def heard(self) -> None:
        self._heard_since = True

    def outdate(self) -> None:
        """A command has gone out behind the open question, whose answer will not show it."""
        self._told_since = True

    def ask(self, keys: Iterable[str]) -> None:
        may_have_missed_it = self._heard_since and monotonic() - self._asked_at > ASK_AGAIN_AFTER_S
        is_free = self.open is None or may_have_missed_it
        self._waiting = dict.fromkeys(k for k in keys if is_free or self._told_since or k != self._open) | self._waiting
        if is_free:
            self.ask_next()

    def ask_next(self) -> None:
        self._open = next(iter(self._waiting), None)
        self.ask_again()

    def ask_again(self) -> None:
        if self._open is not None:
            self._waiting.pop(self._open, None)
            self._asked_at, self._heard_since, self._told_since = monotonic(), False, False
            self._unanswered = [*self._awaited(), (self._open, self._asked_at)]
            self._publish(self._open)

    def take_older(self) -> bool:
        """Whether a message with no news may answer an earlier question, such as one that was asked twice.

        It may as well have answered the open one, which is therefore asked again.
        """
        awaited = self._awaited()
        if not awaited or awaited[0][0] == self.open:
            return False
        self._unanswered = awaited[1:]
        if self.open:
            self.ask_again()
        return True

    def answered(self) -> None:
        """Answers come in order, so nothing that was asked before the open question is still to come."""
        keys = [key for key, _ in self._unanswered]
        del self._unanswered[: keys.index(self._open) + 1 if self._open in keys else 0]
        self.ask_next()

    def failed(self, key: str) -> None:
        if copy := next((it for it in self._unanswered if it[0] == key), None):
            self._unanswered.remove(copy)
        if key == self.open:
            self.ask_next()

    def forget(self) -> None:
        self._waiting, self._open = {}, None

    def _awaited(self) -> list[tuple[str, float]]:
        return [it for it in self._unanswered if monotonic() - it[1] < ANSWER_WITHIN_S]


def _resembles(sent: Json, reported: Json) -> bool:
    """Converters round numbers, add to colours and change the case of words."""
    match sent, reported:
        case dict(), dict():
            return all(_resembles(value, reported.get(key)) for key, value in sent.items())
        case int() | float(), int() | float() if not isinstance(sent, bool):
            return bool(abs(sent - reported) <= (1 if sent >= 1 else 0.01))
    return str(sent).lower() == str(reported).lower()
