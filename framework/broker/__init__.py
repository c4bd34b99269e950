"""Background work: a heap for each kind, with priorities, leases and retries."""
