"""Between settled's words for a state and a device's own, as the config lists them."""

from collections.abc import Mapping, Sequence

from devices.contract import Json, Kind, Refused
from devices.mqtt.fields import COMMAND_WORDS, as_number

Word = str | bool | int | float

UNKNOWN = "unknown"
_OPEN_ENDED = ("sensor", "number", "select")  # any value may be their state


class Words:
    def __init__(self, kind: Kind, states: Mapping[str, Sequence[Word]], commands: Mapping[str, Word]) -> None:
        usual = COMMAND_WORDS.get(kind, {})
        own = {ours: theirs[0] for ours, theirs in states.items() if theirs and ours != UNKNOWN} | dict(commands)
        # A valve's table may say on and off where we say open and closed.
        self.sent: dict[str, Json] = {ours: own.get(word.lower(), word) for ours, word in usual.items()} | own
        self._heard = {_spelling(word): ours for ours, theirs in states.items() for word in theirs}
        has_both_sides = all(ours in states or word.lower() in states for ours, word in usual.items())
        has_numbers = any(isinstance(word, float) for word in self._heard)
        self._has_codes = has_both_sides and has_numbers and kind not in _OPEN_ENDED

    def ours(self, reported: Json) -> Json:
        """A code that the table lacks is unknown: the 1 of such a device need not mean on."""
        if not self._heard:
            return reported
        if (word := self._heard.get(spelt := _spelling(reported))) is not None:
            return None if word == UNKNOWN else word
        return None if self._has_codes and isinstance(spelt, float) else reported


def _spelling(word: Json) -> str | float:
    """1, 1.0 and "1" are one word, and so are true and "True"."""
    text = str(word).strip().lower()
    try:
        return as_number(text)
    except Refused:
        return text
