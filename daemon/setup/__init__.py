"""Getting a house going: the first config, the service, and the checks of both."""
