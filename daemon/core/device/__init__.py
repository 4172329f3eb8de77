"""Who has a device and what to send it, as a pure machine for each axis. `machine.advance` is the way in."""
