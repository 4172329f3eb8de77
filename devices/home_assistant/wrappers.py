"""Switches that Home Assistant shows as something else ("Show as"), such as a relay shown as a lock.

The switch stays beside its wrapper as an entity, and only the entity registry tells that they are one thing.
"""

import msgspec

_ON_AND_OFF = {"lock": ("unlocked", "locked"), "cover": ("open", "closed"), "valve": ("open", "closed")}


class Wrapper(msgspec.Struct, frozen=True):
    name: str
    switch: str
    inverted: bool

    @property
    def shut_by(self) -> str:
        """The service of the switch that locks or closes it."""
        return "turn_on" if self.inverted else "turn_off"

    def word_for(self, switch_state: str) -> str | None:
        """Home Assistant's own word takes a switch whose state is unknown for one that is off."""
        on, off = _ON_AND_OFF.get(self.name.partition(".")[0], ("on", "off"))
        if self.inverted:
            on, off = off, on
        return {"on": on, "off": off, "unknown": "unknown"}.get(switch_state)
