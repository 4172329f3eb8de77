"""From a TOML file to a `House`: checked tables, and the drivers built from them."""
