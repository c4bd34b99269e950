"""Seeded fault simulation: `python -m simulations.faults --help`."""
