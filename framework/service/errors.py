"""Why the service turns a request down, besides `InputError`. Each message is one line."""


class NotFoundError(LookupError):
    """No such job or token."""


class ConflictError(Exception):
    """The request clashes with what is stored: an id in use, or a job in the wrong state."""


class UnavailableError(Exception):
    """Not now: this server is starting or a standby, or its store is failing. Try again."""
