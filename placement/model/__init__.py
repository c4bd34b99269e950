"""The nouns: resources, hosts, offers, jobs and their states."""
