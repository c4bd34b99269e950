"""Where a job may run and where it would rather, alike for `pack`, the engine and `why`."""
