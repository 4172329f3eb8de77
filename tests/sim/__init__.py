"""The world of `daemon.sim` with a broker, devices and a shop for the real drivers, and the judges of what happens."""
