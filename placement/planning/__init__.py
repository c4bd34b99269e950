"""Decides who starts and who makes way. It returns a `Plan`, and changes nothing that lasts."""
