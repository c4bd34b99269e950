"""The errors that are the caller's to fix."""


class InputError(ValueError):
    """A bad file, flag, setting or request. The message is one line: the place, then the cause."""


class RefusedError(InputError):
    """A job that can never be taken as it was submitted."""

    def __init__(self, job_id: str, field: str, reason: str) -> None:
        super().__init__(f"job {job_id}: {field}: {reason}")
        self.job_id = job_id
        self.field = field
        self.reason = reason
