"""Hosts, devices and offers: the only owner of what is free."""
