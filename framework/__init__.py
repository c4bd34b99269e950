"""Acts: drivers, the store, the broker, the HTTP API, the dashboard and the command line."""
