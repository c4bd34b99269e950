"""The JSON of Mesos, Kubernetes and extenders, to events and from actions."""
