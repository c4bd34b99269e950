"""Names under which a job keeps what the engine does not read. They are part of the format."""

COMMAND = "command"
"""As it was sent, if the job's own has been wrapped."""
CHDIR = "chdir"
NOTIFY = "notify"
AFTER, AFTER_ANY = "after", "after_any"
"""As they were sent, between spaces, if they named a group."""
