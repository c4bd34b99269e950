"""Asking outside services where a job may run, in the wire format of Kubernetes."""
