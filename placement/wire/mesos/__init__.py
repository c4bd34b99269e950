"""Mesos's JSON, read and written with no I/O, for the drivers and the simulator alike."""
