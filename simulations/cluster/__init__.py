"""A pretend cluster: a virtual clock, a model of a Mesos master, and recorded supply."""
