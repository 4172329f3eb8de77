"""HTTP: the API and the page, on the owner's Unix socket and, with `[http]`, on a port."""
