"""The simulated phones and calendar, as drivers that a config can name."""

from pydantic import BaseModel, ConfigDict

from daemon.sim import services


class Driver:
    sim = None

    class Settings(BaseModel):
        model_config = ConfigDict(extra="allow")


class Channel(Driver, services.Channel):
    def __init__(self, name, settings, hub):
        super().__init__(name, self.sim.phones)
        if not any(link.startswith("channels.") for link in hub.links):
            hub.connect(f"channels.{name}", self)


class Calendar(Driver, services.Calendar):
    def __init__(self, name, settings, hub):
        super().__init__(self.sim.diary, hub)
