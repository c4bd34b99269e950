"""Cook's REST API, as a translation onto the same service, so that its clients work unchanged."""
