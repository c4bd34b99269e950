"""The settings under `files`."""

from pydantic import Field

from placement.settings import Megabytes, Period, Section


class FilesSettings(Section):
    url: str | None = Field(None, min_length=1)
    """A folder, or any address that fsspec can open. By default, `files` in the state folder."""
    max_upload: Megabytes = Field(1024, gt=0)
    max_uploads: Megabytes = Field(102400, gt=0)
    """A user whose stored uploads have reached this can send no more."""
    max_output: Megabytes = Field(51200, gt=0)
    """All the outputs of one task."""
    patience: Period = Field(600, le=86400)
    """How long a copy that fails is tried again, and a pod that was stopped waits for one."""
