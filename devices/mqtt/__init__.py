"""MQTT: one link to the broker, and the devices and actions that use it."""
