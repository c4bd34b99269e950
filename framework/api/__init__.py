"""The HTTP API under /v1, and the access rules that every route shares."""
