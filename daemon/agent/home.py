"""The house as a tool sees it. `local` reaches it in the daemon's process, and `remote` over HTTP."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Literal, NamedTuple, Protocol

import msgspec
from msgspec import Struct

from daemon.views.house import Catalog, DeviceView
from daemon.views.runs import RunView
from devices.contract import Json, Kind, State

NAMES_OFFERED = 20


class ToolError(Exception):
    """A failure that goes back to the model as a result."""

    def __init__(self, code: str, message: str, available: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.code, self.available = code, list(available)[:NAMES_OFFERED]

    def result(self) -> dict[str, Json]:
        return {"error": self.code, "message": str(self), "available": self.available}


class Listed(NamedTuple):
    name: str
    kind: Kind
    observed: State | None


class Order(Struct, frozen=True):
    """A body for `POST /v1/runs` in its one spelling, and what a repeat of it would do."""

    request: dict[str, Json]
    nature: Literal["state", "repeatable", "once"]


class Control(Struct, frozen=True):
    """A request about one of the caller's own runs."""

    verb: Literal["cancel", "resume", "undo"]
    run: str


class Started(NamedTuple):
    run: RunView
    is_new: bool


class Home(Protocol):
    """Shows only what its caller may use. Every method raises `ToolError`."""

    async def catalog(self) -> Catalog: ...

    async def devices(self) -> list[Listed]: ...

    async def device(self, name: str) -> DeviceView | None: ...

    async def start(self, request: dict[str, Json], key: str | None) -> Started: ...

    async def control(self, control: Control) -> RunView:
        """That run or, for an undo, the one that takes it back."""

    async def run(self, id: str, wait: float = 0) -> RunView: ...

    async def runs(self, limit: int) -> list[RunView]: ...


def digest(*values: Json) -> str:
    return sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:24]
