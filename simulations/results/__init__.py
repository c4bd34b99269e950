"""What a simulation leaves: the run, its figures and its files."""
