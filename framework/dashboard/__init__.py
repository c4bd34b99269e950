"""The web dashboard: static pages that poll the HTTP API."""
