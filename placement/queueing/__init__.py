"""Which jobs are in the queue, and in what order."""
