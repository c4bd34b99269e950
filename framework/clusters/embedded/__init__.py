"""This machine as a cluster of one agent, with the same offers and events as Mesos."""
