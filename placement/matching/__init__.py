"""Where a job may run, and where it would rather: constraints, groups and plugins."""
