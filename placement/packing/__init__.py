"""The bin packer: hosts and jobs in, assignments and reasons out."""
