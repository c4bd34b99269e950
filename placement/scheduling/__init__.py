"""The cycle and its rules: the window, backfill and lookahead."""
