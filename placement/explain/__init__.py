"""Read-only answers about the engine: snapshots, and why a job waits."""
