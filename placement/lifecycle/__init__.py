"""What each event does: commits plans, and follows attempts to their end."""
