"""What a simulated device becomes."""

from daemon.core import criteria
from devices.contract import State


def changed(state: State | None, fields: State | None) -> State | None:
    """A word and a position stay in step."""
    if fields is None:
        return None
    state = state or {}
    if criteria.is_number(fields.get("position")) and state.get("state", "open") in ("open", "closed"):
        fields = {"state": "open" if fields["position"] else "closed"} | fields
    elif fields.get("state") in ("open", "closed") and "position" in state:
        fields = fields | {"position": 100 * (fields["state"] == "open")}
    return state | fields | ({"members_differ": False} if "members_differ" in state else {})
