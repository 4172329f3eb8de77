"""Home Assistant: its entities as devices, its services as actions, its calendars and its phones."""
