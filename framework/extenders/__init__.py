"""Calls to extenders over HTTP."""
