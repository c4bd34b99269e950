"""The `offerpack` command."""
