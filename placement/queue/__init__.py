"""Who waits, in what order, and what wakes them: the only owner of a job's status."""
