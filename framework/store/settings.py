"""The settings under `store`."""

from pydantic import Field

from placement.settings import Period, Section


class StoreSettings(Section):
    keep_finished: Period = 30 * 86400
    """How long an ended job is kept."""
    prune_interval: Period = Field(60, le=86400)
    timeout: Period = Field(15, le=3600)
    """How long a request waits for the store."""
    lease: Period = Field(8, ge=1, le=3600)
    """On PostgreSQL, how long a silent leader keeps the lead."""
