"""Kubernetes's JSON: nodes and pods as hosts and updates, and tasks as pods."""
