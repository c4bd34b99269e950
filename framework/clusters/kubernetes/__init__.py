"""The driver for Kubernetes: nodes become offers, and attempts become pods."""
