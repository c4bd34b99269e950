"""What a server spends on each task of a large, busy Mesos cluster."""
