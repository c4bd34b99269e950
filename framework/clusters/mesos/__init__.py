"""A Mesos cluster: one driver, over our own HTTP link or over pymesos."""
