"""An exhaustive search of the device machine: every interleaving within small bounds."""
