"""Reads the job and host files that people have."""
