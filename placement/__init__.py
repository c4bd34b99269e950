"""Decides: no I/O, clock, thread or unseeded randomness."""
