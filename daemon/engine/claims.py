"""The live goals of each device."""

from daemon.core.records import Goal
from daemon.journal.ledger import Ledger


class Claims:
    def __init__(self, ledger: Ledger) -> None:
        self._by_device: dict[str, dict[str, Goal]] = {}
        ledger.follow((Goal,), self._index)

    def __contains__(self, device: str) -> bool:
        return device in self._by_device

    def on(self, device: str) -> list[Goal]:
        goals = self._by_device.get(device)
        return list(goals.values()) if goals else []

    def all(self) -> list[Goal]:
        return [goal for goals in self._by_device.values() for goal in goals.values()]

    def devices(self) -> list[str]:
        """Those with an end come first, because ends go out first."""
        return sorted(self._by_device, key=lambda name: not any(goal.is_owed for goal in self.on(name)))

    def ends(self, device: str) -> list[Goal]:
        """What the device would come back to, if it is only on loan now. The latest is last."""
        return [goal for goal in self.on(device) if goal.role == "end" and goal.active and not goal.presumed]

    def _index(self, goal: Goal) -> None:
        if goal.is_open:
            self._by_device.setdefault(goal.device, {})[goal.id] = goal
        elif (goals := self._by_device.get(goal.device)) and goals.pop(goal.id, None) and not goals:
            del self._by_device[goal.device]
