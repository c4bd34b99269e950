"""The read-only web dashboard: static pages that poll the HTTP API."""
