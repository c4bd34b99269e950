"""Where tasks run: a Mesos cluster through either driver, or this machine."""
