"""An action that calls one of Home Assistant's services."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from devices import payloads, templates
from devices.contract import CannotTell, Contract, Device, Finding, Hub, Json, Outcome, Reach, Refused, Request
from devices.home_assistant import changes, reach
from devices.home_assistant.names import DOTTED, DottedName
from devices.replies import names_in
from devices.settings import Duration, Settings, Templated

if TYPE_CHECKING:
    from devices.home_assistant.link import HomeAssistant

_ONE_SHOTS = {"scene": "turn_on", "script": "turn_on", "button": "press", "input_button": "press"}

TargetKey = Literal["entity_id", "device_id", "area_id", "floor_id", "label_id"]


class ServiceSettings(Settings):
    service: DottedName
    data: dict[str, Templated] = Field(default_factory=dict)
    target: dict[TargetKey, Templated] = Field(default_factory=dict)
    timeout: Duration = Field(default=30.0, gt=0)
    response: bool = False


def one_shot(entity_id: str) -> ServiceSettings | None:
    """The call that sets off a scene, script or button. A script gets the parameters as its variables."""
    domain = entity_id.partition(".")[0]
    if domain not in _ONE_SHOTS or not DOTTED.fullmatch(entity_id):
        return None
    data = {"variables": "{{ params }}"} if domain == "script" else {}
    return ServiceSettings(service=f"{domain}.{_ONE_SHOTS[domain]}", target={"entity_id": entity_id}, data=data)


class ServiceCall:
    """A request's address is the service."""

    Settings = ServiceSettings

    def __init__(self, name: str, settings: ServiceSettings, hub: Hub) -> None:
        self.timeout = settings.timeout
        self._settings = settings
        self._home: HomeAssistant = hub.section("home_assistant")
        written = [*settings.data.items(), *settings.target.items()]
        self._chosen_keys = [key for key, value in written if changes.is_aim(key) and names_in(value)]

    def prepare(self, id: str, contract: Contract, variables: Mapping[str, Json]) -> Request:
        service, home = self._settings.service, self._home
        data = templates.fill({**self._settings.data, **self._settings.target}, variables)
        if mistake := home.misspelt(reach.targets(data)) or home.own_control(service, data):
            raise Refused(mistake)
        risk = reach.of_call(service, data, home.entities if home.has_inventory else None)
        return Request(
            service,
            {"data": data, "response": self._settings.response},
            summary=f"call {service}" + (f" with {payloads.encode(data)}" if data else ""),
            risk=risk,
            brief=risk is not None,
        )

    def reach(self, request: Request, devices: Mapping[str, Device]) -> Reach:
        service, data, home = request.address, request.data["data"], self._home
        known = home.entities, home.registry
        picked = {key: data[key] for key in self._chosen_keys if key in data}
        return Reach(
            changes.of_call(service, changes.aimed_at(service, data, *known), *known),
            tuple(changes.aimed_at(service, picked, *known)) if self._chosen_keys else None,
            reach.of_call(service, data, home.entities) if home.has_inventory else None,  # nothing is sent before
            needs=home.name,
        )

    async def send(self, request: Request) -> Outcome:
        data, response = request.data["data"], request.data["response"]
        return await self._home.call(request.address, data, self.timeout, response)

    async def look(self, request: Request, reference: str | None) -> Finding:
        return CannotTell("Home Assistant keeps no record of service calls", lasting=True)
