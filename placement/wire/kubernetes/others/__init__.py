"""Pods that others create, and that name us as their scheduler."""
